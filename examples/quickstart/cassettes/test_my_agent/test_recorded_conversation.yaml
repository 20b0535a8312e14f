loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 1024
      messages: [{role: user, content: 'Where is order ORD-88213?'}]
      model: claude-sonnet-4-6
      tools:
      - name: roll_dice
        description: Roll dice and add them up.
        input_schema: {type: object, properties: {sides: {type: integer}, times: {type: integer}}, required: [sides]}
      - name: cookie_jar
        description: Add or take cookies.
        input_schema: {type: object, properties: {action: {type: string}, count: {type: integer}}, required: [action]}
      - name: get_order_status
        description: Look an order up.
        input_schema: {type: object, properties: {order_id: {type: string}}, required: [order_id]}
  response:
    headers: {request-id: req_01pOKfHYJgjqYtN7sz23f1Vz}
    body:
      id: msg_01rkftmD0prc2h6kkY46RaZ2
      model: claude-sonnet-4-6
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
      usage: {input_tokens: 696, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: &cache_creation-1 {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 40, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- tool: get_order_status
  args: {order_id: ORD-88213}
  returns: {order_id: ORD-88213, status: shipped}
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content: *content-1
      - role: user
        content: [{type: tool_result, tool_use_id: toolu_01Olwapkbp9gNGGPRDfZn2GJ, content: '{"order_id": "ORD-88213", "status": "shipped"}'}]
  response:
    headers: {request-id: req_01KSay1d2E0RaJOmdb1cuhsO}
    body:
      id: msg_01CPpXsr9hWOIWjEhEUd4aKV
      model: claude-sonnet-4-6
      type: message
      role: assistant
      content: [{type: text, text: Order ORD-88213 has shipped.}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 773, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: *cache_creation-1, output_tokens: 7, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
