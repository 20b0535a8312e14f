loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: 'What did each city bring in?', cache_control: {type: ephemeral}}]}]
      model: claude-sonnet-5-5
      system:
      - type: text
        text: You answer questions about a shop's orders with SQL. Amounts are in cents.
        cache_control: {type: ephemeral}
      tools:
      - name: run_sql
        description: Run one read-only SQLite query on the table orders(id, city, status, cents).
        input_schema: {additionalProperties: false, properties: {query: {title: Query, type: string}}, required: [query], type: object}
  response:
    headers: {request-id: req_01061TxDZCNGKxDtMfgoxezs}
    body:
      id: msg_01HiAIdqN0eSJ2flcx8lacc2
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01wXuoWslC6RC55NeIYPusGn
        name: run_sql
        input: {query: 'SELECT city, SUM(cents) AS cents FROM orders WHERE status != ''cancelled'' GROUP BY city ORDER BY city'}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 495, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 66, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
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
          tool_use_id: toolu_01wXuoWslC6RC55NeIYPusGn
          content: '[{"city":"Kyōto","cents":8700},{"city":"Lisbon","cents":14100},{"city":"Oslo","cents":1850}]'
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01qAo8CSzWdvTjxl8a8EYnQ5}
    body:
      id: msg_01mPqroVh9GAZVRXRYZmuwMb
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: 'Kyōto brought in 87.00, Lisbon 141.00 and Oslo 18.50.'}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 611, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 611, ephemeral_1h_input_tokens: 0}, output_tokens: 16, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
