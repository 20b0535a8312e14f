loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: Delete ORD-88217., cache_control: {type: ephemeral}}]}]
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
    headers: {request-id: req_01ULLTg5dM90beRq7DeKtyaU}
    body:
      id: msg_01JfNb8NKS9yDPhh1VapzJek
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01AAEbWtLwCa2vftTR1Ftkdp
        name: delete_order
        input: {order_id: ORD-88217}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 605, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 605, ephemeral_1h_input_tokens: 0}, output_tokens: 41, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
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
          tool_use_id: toolu_01AAEbWtLwCa2vftTR1Ftkdp
          content: Deleted ORD-88217.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01cg8PuZlJ7fbOTi4Mvhnws2}
    body:
      id: msg_01ogTbkclXui0qhwxFlL4TKi
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: ORD-88217 is deleted.}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 74, cache_read_input_tokens: 605, cache_creation: {ephemeral_5m_input_tokens: 74, ephemeral_1h_input_tokens: 0}, output_tokens: 7, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
