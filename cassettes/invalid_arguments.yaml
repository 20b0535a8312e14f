loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: 'Where is order 88215?', cache_control: {type: ephemeral}}]}]
      model: claude-sonnet-5-5
      system:
      - type: text
        text: You answer a shop's customers. Be brief, and never guess the status of an order.
        cache_control: {type: ephemeral}
      tools:
      - name: get_order_status
        description: Look up the status of one order.
        input_schema: &input_schema-1
          additionalProperties: false
          properties: {order_id: {description: Such as ORD-88213., pattern: ^ORD-\d+$, title: Order Id, type: string}}
          required: [order_id]
          type: object
      - name: delete_order
        description: Delete an order. This cannot be undone.
        input_schema: *input_schema-1
  response:
    headers: {request-id: req_01CWycxtKdN0Ho8Es7aHPsom}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01VI2erQupJejSmHgEYX5Nqr
      content: &content-1
      - type: tool_use
        id: toolu_01WF0i3OF2czppg8pIaLf2ud
        name: get_order_status
        input: {order_id: '88215'}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 5, cache_creation_input_tokens: 606, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 606, ephemeral_1h_input_tokens: 0}, output_tokens: 41}
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content: *content-1
      - role: user
        content:
        - type: tool_result
          tool_use_id: toolu_01WF0i3OF2czppg8pIaLf2ud
          content: 'Invalid arguments, so get_order_status did not run. order_id: String should match pattern ''^ORD-\d+$'''
          is_error: true
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01LOfFTPq1HQaiMzWE1Zoh96}
    body:
      <<: *every_body-1
      id: msg_010li1TlqX6Sv9mfmE7HAUVM
      content: &content-2
      - type: tool_use
        id: toolu_01n0CXe3SUXoQvI88m86hbvy
        name: get_order_status
        input: {order_id: ORD-88215}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 99, cache_read_input_tokens: 606, cache_creation: {ephemeral_5m_input_tokens: 99, ephemeral_1h_input_tokens: 0}, output_tokens: 43}
- tool: get_order_status
  args: {order_id: ORD-88215}
  returns: delivered
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    set: {'messages[0:1]': [{role: user, content: [{type: text, text: 'Where is order 88215?'}]}]}
    append:
      messages:
      - role: assistant
        content: *content-2
      - role: user
        content:
        - {type: tool_result, tool_use_id: toolu_01n0CXe3SUXoQvI88m86hbvy, content: delivered, cache_control: {type: ephemeral}}
  response:
    headers: {request-id: req_010OvdmYROW09eefPffH24QR}
    body:
      <<: *every_body-1
      id: msg_01YIMXZ9oBmzOAfmygbBgQCW
      content: [{type: text, text: It was delivered.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 4, cache_creation_input_tokens: 73, cache_read_input_tokens: 705, cache_creation: {ephemeral_5m_input_tokens: 73, ephemeral_1h_input_tokens: 0}, output_tokens: 6}
complete: true
