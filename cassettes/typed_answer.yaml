loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages:
      - {role: user, content: [{type: text, text: 'Which city brought in the most?', cache_control: {type: ephemeral}}]}
      model: claude-sonnet-5-5
      system:
      - type: text
        text: You answer questions about a shop's orders with SQL. Amounts are in cents.
        cache_control: {type: ephemeral}
      tools:
      - name: run_sql
        description: Run one read-only SQLite query on the table orders(id, city, status, cents).
        input_schema: {additionalProperties: false, properties: {query: {title: Query, type: string}}, required: [query], type: object}
      - name: final_answer
        description: Give your answer and end the task. Call this last, and by itself.
        input_schema:
          $defs:
            BestCity:
              properties: {city: {title: City, type: string}, cents: {title: Cents, type: integer}}
              required: [city, cents]
              title: BestCity
              type: object
          additionalProperties: false
          properties: {answer: {$ref: '#/$defs/BestCity'}}
          required: [answer]
          type: object
  response:
    headers: {request-id: req_010Dtx3SnY0EEDdmJuQE85dK}
    body:
      id: msg_01Dc4b0s3QuNGEN7tGPW1rGO
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01ZSOP4dDfK6WgH7eINUhF2w
        name: run_sql
        input: {query: 'SELECT city, SUM(cents) AS cents FROM orders WHERE status != ''cancelled'' GROUP BY city ORDER BY cents DESC LIMIT 1'}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 639, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 639, ephemeral_1h_input_tokens: 0}, output_tokens: 70, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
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
          tool_use_id: toolu_01ZSOP4dDfK6WgH7eINUhF2w
          content: '[{"city":"Lisbon","cents":14100}]'
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01eg60AeNn0FP8KMKxGIIVtZ}
    body:
      id: msg_01r23JomUOSQ75wEoPXEDfmv
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content:
      - type: tool_use
        id: toolu_01idUTYAaJhuKyNcpasR3uFS
        name: final_answer
        input: {answer: {city: Lisbon, cents: 14100}}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 4, cache_creation_input_tokens: 108, cache_read_input_tokens: 639, cache_creation: {ephemeral_5m_input_tokens: 108, ephemeral_1h_input_tokens: 0}, output_tokens: 48, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
