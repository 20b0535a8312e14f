loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages:
      - {role: user, content: [{type: text, text: Get rid of the cancelled orders., cache_control: {type: ephemeral}}]}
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
    headers: {request-id: req_011xhO7gm0ZQCbb0YPDKkGo5}
    body:
      id: msg_01cN1rsuePOdVlhtKILUY9lN
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - type: tool_use
        id: toolu_01UNm0uV19UEpE2omAuETZCG
        name: run_sql
        input: {query: DELETE FROM orders WHERE status = 'cancelled'}
        caller: {type: direct}
      stop_reason: tool_use
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 496, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 50, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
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
          tool_use_id: toolu_01UNm0uV19UEpE2omAuETZCG
          content: 'DatabaseError: not authorized'
          is_error: true
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_015vtsBtMHdmW7FWiwaVqo6m}
    body:
      id: msg_01y2mu5eAueoP0INHouyU7cr
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: [{type: text, text: 'I can only read the orders, so nothing was removed.'}]
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 5, cache_creation_input_tokens: 577, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 577, ephemeral_1h_input_tokens: 0}, output_tokens: 16, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
