loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages:
      - role: user
        content: [{type: text, text: 'Where are ORD-88213 and ORD-88214?', cache_control: {type: ephemeral}}]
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
    headers: {request-id: req_01WGQmH06LTb4ajwcehEyMQz}
    body:
      id: msg_01b2FosPqMn99nRgiG57Gf5X
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - {type: text, text: I will look up both.}
      - type: tool_use
        id: toolu_01xWwUay7YpP7wMAb4dkhgCo
        name: get_order_status
        input: {order_id: ORD-88213}
        caller: {type: direct}
      - type: tool_use
        id: toolu_01KS856Abo65o7XGVQypuQLg
        name: get_order_status
        input: {order_id: ORD-88214}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 610, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 610, ephemeral_1h_input_tokens: 0}, output_tokens: 92, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- tool: get_order_status
  args: {order_id: ORD-88213}
  returns: shipped
- tool: get_order_status
  args: {order_id: ORD-88214}
  returns: packing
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
        - {type: tool_result, tool_use_id: toolu_01xWwUay7YpP7wMAb4dkhgCo, content: shipped}
        - {type: tool_result, tool_use_id: toolu_01KS856Abo65o7XGVQypuQLg, content: packing, cache_control: {type: ephemeral}}
  response:
    headers: {request-id: req_01WJeORwEMPbGlzkfohsaPHl}
    body:
      id: msg_01FdBj2z5N8lZELzbZ6kdYq2
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: They are shipped and packing.}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 142, cache_read_input_tokens: 610, cache_creation: {ephemeral_5m_input_tokens: 142, ephemeral_1h_input_tokens: 0}, output_tokens: 9, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
