loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages:
      - {role: user, content: [{type: text, text: 'How many orders have shipped?', cache_control: {type: ephemeral}}]}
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
    headers: {request-id: req_01Q0Def0wRRBULKW8iAfHLU9}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01Oy6Kmh1KnfzhgHMTbdrmnA
      content: [{type: tool_use, id: toolu_01tspowgjHjWTmticSLzEHDg, name: run_sql, input: {}, caller: {type: direct}}]
      stop_reason: max_tokens
      usage: {<<: &every_usage-1 {output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 495, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 8192}
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    set:
      messages:
      - {role: user, content: [{type: text, text: 'How many orders have shipped?'}]}
      - role: user
        content:
        - type: text
          text: Your reply was too long and was discarded. None of its calls ran. Write a shorter one.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01UqYIymsTGaTYTf0fOywqgz}
    body:
      <<: *every_body-1
      id: msg_01unXcmb3uquaHv336cb8zJC
      content: &content-2
      - type: tool_use
        id: toolu_01meIC1XGIiJMQucyPwqI2wa
        name: run_sql
        input: {query: SELECT COUNT(*) AS orders FROM orders WHERE status = 'shipped'}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 520, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 520, ephemeral_1h_input_tokens: 0}, output_tokens: 55}
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    append:
      messages:
      - role: assistant
        content: *content-2
      - role: user
        content:
        - type: tool_result
          tool_use_id: toolu_01meIC1XGIiJMQucyPwqI2wa
          content: '[{"orders":2}]'
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01msdwigWWsKEZoKyLcRxtJa}
    body:
      <<: *every_body-1
      id: msg_01lJ9bpSGPCQqkbTqrjbfEyA
      content: [{type: text, text: 2 orders have shipped.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 86, cache_read_input_tokens: 520, cache_creation: {ephemeral_5m_input_tokens: 86, ephemeral_1h_input_tokens: 0}, output_tokens: 7}
complete: true
