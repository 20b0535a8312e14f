loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: 'Where is ORD-1?', cache_control: {type: ephemeral}}]}]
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
    headers: {request-id: req_014LrlMmfKvhcFiKOaabybP0}
    body:
      id: msg_01cihfE63Rc5AAPhKw5lllLW
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01qFLc99FJPi6h3m7NVmMyJF
        name: get_order_status
        input: {order_id: ORD-1}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 605, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 605, ephemeral_1h_input_tokens: 0}, output_tokens: 41, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- tool: get_order_status
  args: {order_id: ORD-1}
  raises: {type: LookupError, args: [There is no order ORD-1.]}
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
          tool_use_id: toolu_01qFLc99FJPi6h3m7NVmMyJF
          content: 'LookupError: There is no order ORD-1.'
          is_error: true
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01DdMyqNtahVo09iORKXvtzD}
    body:
      id: msg_01ho6AHajT7gomoXfHBNkIWU
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: 'I cannot find ORD-1. Could you check the number?'}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 79, cache_read_input_tokens: 605, cache_creation: {ephemeral_5m_input_tokens: 79, ephemeral_1h_input_tokens: 0}, output_tokens: 15, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
