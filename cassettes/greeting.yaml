loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: Hello!, cache_control: {type: ephemeral}}]}]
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
    headers: {request-id: req_016eZ2Qgth6zKu7Gfvy3YyV4}
    body:
      id: msg_01AhrZXaUUpYa2HRoZZRgSHX
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: Hello! Give me an order number and I will look it up.}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 602, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 602, ephemeral_1h_input_tokens: 0}, output_tokens: 16, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
