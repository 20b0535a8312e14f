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
        content: [{type: text, text: Write one line about our best city., cache_control: {type: ephemeral}}]
      model: claude-sonnet-5-5
      system:
      - {type: text, text: You write a shop's weekly note. Get every figure from the analyst., cache_control: {type: ephemeral}}
      tools:
      - name: ask_analyst
        description: Ask a question about the orders.
        input_schema: {additionalProperties: false, properties: {task: {title: Task, type: string}}, required: [task], type: object}
  response:
    headers: {request-id: req_01KYj50E8Kyu3yHsEllnHYkU}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01lg7cyjMgpYy3KKyOtMzHZ1
      content: &content-1
      - type: tool_use
        id: toolu_0143ojXtFgY2J7VT8L4p3ylJ
        name: ask_analyst
        input: {task: 'Which city brought in the most?'}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {cache_read_input_tokens: 0, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 482, cache_creation_input_tokens: 0, cache_creation: &cache_creation-1 {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 47}
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    set:
      messages:
      - {role: user, content: [{type: text, text: 'Which city brought in the most?', cache_control: {type: ephemeral}}]}
      system[0].text: You answer questions about a shop's orders with SQL. Amounts are in cents.
      tools:
      - name: run_sql
        description: Run one read-only SQLite query on the table orders(id, city, status, cents).
        input_schema: {additionalProperties: false, properties: {query: {title: Query, type: string}}, required: [query], type: object}
  response:
    headers: {request-id: req_010Dtx3SnY0EEDdmJuQE85dK}
    body:
      <<: *every_body-1
      id: msg_01Dc4b0s3QuNGEN7tGPW1rGO
      content: &content-2
      - type: tool_use
        id: toolu_01ZSOP4dDfK6WgH7eINUhF2w
        name: run_sql
        input: {query: 'SELECT city, SUM(cents) AS cents FROM orders WHERE status != ''cancelled'' GROUP BY city ORDER BY cents DESC LIMIT 1'}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, input_tokens: 496, cache_creation_input_tokens: 0, cache_creation: *cache_creation-1, output_tokens: 70}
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
          tool_use_id: toolu_01ZSOP4dDfK6WgH7eINUhF2w
          content: '[{"city":"Lisbon","cents":14100}]'
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01CWxbPYttxMwAhRNWhE9paI}
    body:
      <<: *every_body-1
      id: msg_01rrdnZAIO9JKEzjh9orSNTj
      content: [{type: text, text: 'Lisbon, with 14100 cents.'}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 598, cache_creation: {ephemeral_5m_input_tokens: 598, ephemeral_1h_input_tokens: 0}, output_tokens: 8}
- turn: 4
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
          tool_use_id: toolu_0143ojXtFgY2J7VT8L4p3ylJ
          content: Lisbon, with 14100 cents.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01KMUxb18Q0I1qAZsYQq3ieX}
    body:
      <<: *every_body-1
      id: msg_015QvUKgbwqYW8Y7oc6C5OXK
      content: [{type: text, text: 'This week''s best city: Lisbon, with 14100 cents.'}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 558, cache_creation: {ephemeral_5m_input_tokens: 558, ephemeral_1h_input_tokens: 0}, output_tokens: 15}
complete: true
