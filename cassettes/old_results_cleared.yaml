loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{type: text, text: Describe the orders., cache_control: {type: ephemeral}}]}]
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
    headers: {request-id: req_01qBmXYbEUWbkEQqN9WaWqTQ}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_011BVt1ulbt1df9VE6G3HIR9
      content: &content-1
      - type: thinking
        thinking: First, everything.
        signature: EqQBCkYIlOopReplfhF3tGRobxCwUu9ZzDGBBighJJWN9xcibdgGlP7wQnO3w+8a2XlmzWWUrxcneBOGO8uaA6Jmjum7l3KbjxHYskuX64JH7EMsjqQ+RYvibOAk5LZj0FT2Q/TUacTUNxfgS42tex6p2IC7kHL+TDaq92f4KBBYBBKZJiARPTOIZuiKQwbZ
      - type: tool_use
        id: toolu_01HFhjymk2Y5dh2WX0uD2E58
        name: run_sql
        input: {query: 'SELECT * FROM orders, orders AS other'}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {input_tokens: 492, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 53, output_tokens_details: {thinking_tokens: 6}, service_tier: standard, inference_geo: global}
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
          tool_use_id: toolu_01HFhjymk2Y5dh2WX0uD2E58
          content: |-
            [{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88213","city":"Lisbon","status":"shipped","cents":4200},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88214","city":"Oslo","status":"packing","cents":1850},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88215","city":"Lisbon","status":"delivered","cents":9900},{"id":"ORD-88216","city":"Kyōto","status":"delivered","cents":3100},{"id":"ORD-88216","city":"Kyōto","status":"delivered","cents":3100},{"id":"ORD-88216","city":"Kyōto","status":"delivered","cents":3100},{"id":"ORD-88216","city":"Kyōto","status":"delivered","cents":3100},{"id":"ORD-88216","ci
            [Cut: these are the first 1,500 of 2,407 characters.]
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01THfvReI69mUv2w9hBeTQPP}
    body:
      <<: *every_body-1
      id: msg_01NQsYbarllPNg5QFLtHtf3g
      content: &content-2
      - type: tool_use
        id: toolu_015Kozaceqe9dlbJTQNKPkkg
        name: run_sql
        input: {query: SELECT COUNT(*) AS orders FROM orders}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {input_tokens: 5, cache_creation_input_tokens: 1029, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 1029, ephemeral_1h_input_tokens: 0}, output_tokens: 47, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    set: {'messages[0:1]': [{role: user, content: [{type: text, text: Describe the orders.}]}]}
    append:
      messages:
      - role: assistant
        content: *content-2
      - role: user
        content:
        - type: tool_result
          tool_use_id: toolu_015Kozaceqe9dlbJTQNKPkkg
          content: '[{"orders":6}]'
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01ToUB1I3P2ge5tIVxThU5lT}
    body:
      <<: *every_body-1
      id: msg_01ktcDNXgKNpf3Wc3tvJOmSc
      content: &content-3
      - type: tool_use
        id: toolu_01cb9ouqC4EFwhLuvi9z4WvW
        name: run_sql
        input: {query: SELECT MAX(cents) AS cents FROM orders}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {input_tokens: 5, cache_creation_input_tokens: 79, cache_read_input_tokens: 1029, cache_creation: {ephemeral_5m_input_tokens: 79, ephemeral_1h_input_tokens: 0}, output_tokens: 48, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- turn: 4
  protocol: anthropic-messages
  request:
    extends: 3
    remove: ['messages[1].content[0:1]']
    set:
      messages[2:3]:
      - role: user
        content: [{type: tool_result, tool_use_id: toolu_01HFhjymk2Y5dh2WX0uD2E58, content: '[This result was cleared to save room.]'}]
    append:
      messages:
      - role: assistant
        content: *content-3
      - role: user
        content: [{type: tool_result, tool_use_id: toolu_01cb9ouqC4EFwhLuvi9z4WvW, content: '[{"cents":9900}]'}]
      - role: user
        content: [{type: text, text: Old tool results were cleared to save room. Go on with the task., cache_control: {type: ephemeral}}]
  response:
    headers: {request-id: req_01DcExCkPXOAFAjSSpzzfJ8u}
    body:
      <<: *every_body-1
      id: msg_01d8b6G4rd78z6EywTYHBJNL
      content: [{type: text, text: 'There are 6 orders, and the largest is 99.00.'}]
      stop_reason: end_turn
      usage: {input_tokens: 4, cache_creation_input_tokens: 756, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 756, ephemeral_1h_input_tokens: 0}, output_tokens: 14, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
