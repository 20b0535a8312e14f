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
      system: [{type: text, text: You keep the cookie jar. Roll real dice rather than make a number up., cache_control: {type: ephemeral}}]
      tools:
      - name: cookiejar__roll_dice
        description: Roll dice and give their total.
        input_schema: {type: object, properties: {sides: {type: integer}, times: {default: 1, type: integer}}, required: [sides]}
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
      content:
      - type: tool_use
        id: toolu_01h7EY3YCnNBUt0GKSgzJwup
        name: cookiejar__roll_dice
        input: {sides: 20, times: 3}
        caller: {type: direct}
      stop_reason: tool_use
      usage:
        <<: &every_usage-1 {output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
        input_tokens: 5
        cache_creation_input_tokens: 578
        cache_read_input_tokens: 0
        cache_creation: {ephemeral_5m_input_tokens: 578, ephemeral_1h_input_tokens: 0}
        output_tokens: 44
- tool: cookiejar__roll_dice
  args: {sides: 20, times: 3}
  returns: '39'
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content:
        - id: toolu_01h7EY3YCnNBUt0GKSgzJwup
          caller: {type: direct}
          input: {sides: 20, times: 3}
          name: cookiejar__roll_dice
          type: tool_use
      - role: user
        content: [{type: tool_result, tool_use_id: toolu_01h7EY3YCnNBUt0GKSgzJwup, content: '39', cache_control: {type: ephemeral}}]
  response:
    headers: {request-id: req_01E9Pj68UpcSRKtWYf7d2pD4}
    body:
      <<: *every_body-1
      id: msg_01Bfuu3VPBUBeGWUJA75nCWB
      content:
      - type: tool_use
        id: toolu_013KVnVOCEL8IqfawIdicG4M
        name: cookiejar__cookie_jar
        input: {action: add, count: 39}
        caller: {type: direct}
      stop_reason: tool_use
      usage:
        <<: *every_usage-1
        input_tokens: 4
        cache_creation_input_tokens: 72
        cache_read_input_tokens: 578
        cache_creation: {ephemeral_5m_input_tokens: 72, ephemeral_1h_input_tokens: 0}
        output_tokens: 46
- tool: cookiejar__cookie_jar
  args: {action: add, count: 39}
  returns: The jar holds 39 cookies.
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    remove: ['messages[0].content[0].cache_control']
    append:
      messages:
      - role: assistant
        content:
        - id: toolu_013KVnVOCEL8IqfawIdicG4M
          caller: {type: direct}
          input: {action: add, count: 39}
          name: cookiejar__cookie_jar
          type: tool_use
      - role: user
        content:
        - type: tool_result
          tool_use_id: toolu_013KVnVOCEL8IqfawIdicG4M
          content: The jar holds 39 cookies.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01YT7c9SSTwDvi85CflU8TH9}
    body:
      <<: *every_body-1
      id: msg_01dPxVVnF588qTe8hhU8wJtc
      content: [{type: text, text: The jar holds 39 cookies.}]
      stop_reason: end_turn
      usage:
        <<: *every_usage-1
        input_tokens: 5
        cache_creation_input_tokens: 79
        cache_read_input_tokens: 650
        cache_creation: {ephemeral_5m_input_tokens: 79, ephemeral_1h_input_tokens: 0}
        output_tokens: 8
complete: true
