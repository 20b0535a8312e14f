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
        content: [{type: text, text: 'Roll 3d20, then put that many cookies in the jar.', cache_control: {type: ephemeral}}]
      model: claude-sonnet-5-5
      system:
      - {type: text, text: You keep the cookie jar. Roll real dice rather than make a number up., cache_control: {type: ephemeral}}
      tools:
      - name: cookiejar__roll_dice
        description: Roll dice and give their total.
        input_schema:
          type: object
          properties: {sides: {type: integer}, times: {default: 1, type: integer}}
          required: [sides]
      - name: cookiejar__cookie_jar
        description: Add cookies to the jar, or take some out.
        input_schema:
          type: object
          properties: {action: {enum: [add, take], type: string}, count: {type: integer}}
          required: [action, count]
  response:
    headers: {request-id: req_01yIRJWDsk2OzSCv3RDnXNEQ}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01Ne8TbMK3Wy8cX1mLDdRmiG
      content: &content-1
      - type: tool_use
        id: toolu_01h7EY3YCnNBUt0GKSgzJwup
        name: cookiejar__roll_dice
        input: {sides: 20, times: 3}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 5, cache_creation_input_tokens: 578, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 578, ephemeral_1h_input_tokens: 0}, output_tokens: 44}
- tool: cookiejar__roll_dice
  args: {sides: 20, times: 3}
  returns: '49'
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content: *content-1
      - role: user
        content: [{type: tool_result, tool_use_id: toolu_01h7EY3YCnNBUt0GKSgzJwup, content: '49', cache_control: {type: ephemeral}}]
  response:
    headers: {request-id: req_014BwoTdLH01zYTj7BoLvS8l}
    body:
      <<: *every_body-1
      id: msg_01tSmouj8Aw4IdKRXb4QgsZV
      content: &content-2
      - type: tool_use
        id: toolu_01lHgvIiSOR3nCxqQGE5m3qb
        name: cookiejar__cookie_jar
        input: {action: add, count: 49}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, input_tokens: 4, cache_creation_input_tokens: 72, cache_read_input_tokens: 578, cache_creation: {ephemeral_5m_input_tokens: 72, ephemeral_1h_input_tokens: 0}, output_tokens: 46}
- tool: cookiejar__cookie_jar
  args: {action: add, count: 49}
  returns: The jar holds 49 cookies.
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    remove: ['messages[0].content[0].cache_control']
    append:
      messages:
      - role: assistant
        content: *content-2
      - role: user
        content:
        - type: tool_result
          tool_use_id: toolu_01lHgvIiSOR3nCxqQGE5m3qb
          content: The jar holds 49 cookies.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01i64CqSgSs4PYWoaD3T8tap}
    body:
      <<: *every_body-1
      id: msg_01easiMUB0UadlevoI11EV6K
      content: [{type: text, text: The jar holds 49 cookies.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 5, cache_creation_input_tokens: 79, cache_read_input_tokens: 650, cache_creation: {ephemeral_5m_input_tokens: 79, ephemeral_1h_input_tokens: 0}, output_tokens: 8}
complete: true
