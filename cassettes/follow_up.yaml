loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: 'Where is ORD-88213?', cache_control: {type: ephemeral}}]}]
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
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01rkftmD0prc2h6kkY46RaZ2
      content: &content-1
      - type: tool_use
        id: toolu_01Olwapkbp9gNGGPRDfZn2GJ
        name: get_order_status
        input: {order_id: ORD-88213}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {input_tokens: 4, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, cache_creation_input_tokens: 606, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 606, ephemeral_1h_input_tokens: 0}, output_tokens: 43}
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
    headers: {request-id: req_01TaQPGb7bzhylsTcDqizCQO}
    body:
      <<: *every_body-1
      id: msg_01cD9MKpCUQ8F9w0R79Sm97y
      content: [{type: text, text: It has shipped.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, cache_creation_input_tokens: 72, cache_read_input_tokens: 606, cache_creation: &cache_creation-2 {ephemeral_5m_input_tokens: 72, ephemeral_1h_input_tokens: 0}, output_tokens: 5}
- turn: 3
  protocol: anthropic-messages
  after: null
  request:
    extends: 2
    set: {'messages[0:1]': [{role: user, content: [{type: text, text: 'Where is ORD-88213?'}]}]}
    append:
      messages:
      - {role: assistant, content: [{text: It has shipped., type: text}]}
      - {role: user, content: [{type: text, text: 'And the order after that one?', cache_control: {type: ephemeral}}]}
  response:
    headers: {request-id: req_01OVtDlklfchYnc1J7CfPYc3}
    body:
      <<: *every_body-1
      id: msg_01R0YCIcgFYdCelN2R8GH5UT
      content: &content-3
      - type: tool_use
        id: toolu_017fLGwO8OEehSqotKKnRyvp
        name: get_order_status
        input: {order_id: ORD-88214}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, cache_creation_input_tokens: 21, cache_read_input_tokens: 678, cache_creation: {ephemeral_5m_input_tokens: 21, ephemeral_1h_input_tokens: 0}, output_tokens: 43}
- tool: get_order_status
  args: {order_id: ORD-88214}
  returns: packing
- turn: 4
  protocol: anthropic-messages
  request:
    extends: 3
    remove: ['messages[2].content[0].cache_control']
    append:
      messages:
      - role: assistant
        content: *content-3
      - role: user
        content:
        - {type: tool_result, tool_use_id: toolu_017fLGwO8OEehSqotKKnRyvp, content: packing, cache_control: {type: ephemeral}}
  response:
    headers: {request-id: req_01Bg2Yrz7kp697hDkXjEZ4nU}
    body:
      <<: *every_body-1
      id: msg_01OhpCZPmRuMlLhT8TDtuX3z
      content: [{type: text, text: That one is still being packed.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, cache_creation_input_tokens: 72, cache_read_input_tokens: 699, cache_creation: *cache_creation-2, output_tokens: 10}
complete: true
