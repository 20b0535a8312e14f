loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: 'Where is order ORD-88213?', cache_control: {type: ephemeral}}]}]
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
    headers: {request-id: req_01pOKfHYJgjqYtN7sz23f1Vz}
    body:
      id: msg_01rkftmD0prc2h6kkY46RaZ2
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01Olwapkbp9gNGGPRDfZn2GJ
        name: get_order_status
        input: {order_id: ORD-88213}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 608, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 608, ephemeral_1h_input_tokens: 0}, output_tokens: 43, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- tool: get_order_status
  args: {order_id: ORD-88213}
  returns: shipped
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
        - {type: tool_result, tool_use_id: toolu_01Olwapkbp9gNGGPRDfZn2GJ, content: shipped, cache_control: {type: ephemeral}}
  response:
    headers: {request-id: req_01EgNVDFAaBkAyeNFOlGpkIr}
    body:
      id: msg_01SPliJetsSeqCh2zkmbxhyy
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: Order ORD-88213 is shipped.}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 72, cache_read_input_tokens: 608, cache_creation: {ephemeral_5m_input_tokens: 72, ephemeral_1h_input_tokens: 0}, output_tokens: 9, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
