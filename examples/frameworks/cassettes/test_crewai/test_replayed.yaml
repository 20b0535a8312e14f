loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages/count_tokens
    body:
      messages: &messages-1
      - &messages-1-2
        role: user
        content:
        - type: text
          text: |2-

            Current Task: Where is order A-17?

            This is the expected criteria for your final answer: A reply.
            you MUST return the actual complete content as the final answer, not a summary.
          cache_control: {type: ephemeral}
      model: claude-sonnet-4-6
      system: &system-1
      - type: text
        text: |-
          You are Support. You answer questions about orders, and refund the lost ones.
          Your personal goal is: Help the customer.
        cache_control: {type: ephemeral}
      tools: &tools-1
      - name: order_status
        description: Look an order up.
        input_schema: {properties: {order_id: {type: string}}, required: [order_id], type: object, additionalProperties: false}
        strict: true
      - name: refund
        description: Pay an amount back to the customer.
        input_schema:
          properties: {order_id: {type: string}, amount: {type: integer}}
          required: [order_id, amount]
          type: object
          additionalProperties: false
        strict: true
  response:
    headers: {request-id: req_01K6G74nh2mFhpkV7fs0ZTuc}
    body: {input_tokens: 707}
- turn: 2
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 128000
      messages: *messages-1
      model: claude-sonnet-4-6
      stop_sequences:
      - |2-

        Observation:
      stream: false
      system: *system-1
      tools: *tools-1
  response:
    headers: {request-id: req_01OPkYUpcsbMcj90Rax2i2Gw}
    body:
      <<: &every_body-2 {model: claude-sonnet-4-6, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01IJh6PbxB5hzdo95QehdSQx
      content:
      - {type: tool_use, id: toolu_01OKOlNJP7JR61b5b7fHGT1v, name: order_status, input: {order_id: A-17}, caller: {type: direct}}
      stop_reason: tool_use
      usage: {<<: &every_usage-2 {cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 707, output_tokens: 38}
- tool: order_status
  args: {order_id: A-17}
  returns: lost, with a total of 25
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 1
    remove: [system, tools]
    set: {messages: [{role: user, content: 'lost, with a total of 25'}]}
  response:
    headers: {request-id: req_01L3gxDGtvvDPmPs5fn3bQPc}
    body: {input_tokens: 13}
- turn: 4
  protocol: anthropic-messages
  request:
    extends: 3
    set:
      messages:
      - *messages-1-2
      - &messages-4
        role: assistant
        content: [{type: tool_use, id: toolu_01OKOlNJP7JR61b5b7fHGT1v, name: order_status, input: {order_id: A-17}}]
      - &messages-4-2
        role: user
        content: [{type: tool_result, tool_use_id: toolu_01OKOlNJP7JR61b5b7fHGT1v, content: 'lost, with a total of 25'}]
      system: *system-1
      tools: *tools-1
  response:
    headers: {request-id: req_01vvOlFQX7HEvO0tzjPTz8xC}
    body: {input_tokens: 777}
- turn: 5
  protocol: anthropic-messages
  request:
    extends: 2
    append:
      messages:
      - *messages-4
      - *messages-4-2
  response:
    headers: {request-id: req_01pErGaf6UQ46J9MSIV2g4ZY}
    body:
      <<: *every_body-2
      id: msg_014TCA4r55JAqUFH9q3SWazx
      content: [{type: text, text: It is lost.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-2, input_tokens: 777, output_tokens: 3}
- turn: 6
  protocol: anthropic-messages
  after: null
  request:
    extends: 4
    set: &set-6
      messages:
      - &messages-6
        role: user
        content:
        - type: text
          text: |2-

            Current Task: Then refund it, please.

            This is the expected criteria for your final answer: A reply.
            you MUST return the actual complete content as the final answer, not a summary.

            This is the context you're working with:
            It is lost.
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01CKvbaQIID8QzS7rr9Ig1DR}
    body: {input_tokens: 720}
- turn: 7
  protocol: anthropic-messages
  request:
    extends: 5
    set: *set-6
  response:
    headers: {request-id: req_013Q8wD0jaQsau5hmU5RZuRc}
    body:
      <<: *every_body-2
      id: msg_014LRN7FBYBGjdBhQB9818od
      content:
      - type: tool_use
        id: toolu_01TzzSDX8kEh87rV1uwsbJmq
        name: refund
        input: {order_id: A-17, amount: 25}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-2, input_tokens: 720, output_tokens: 39}
- tool: refund
  args: {order_id: A-17, amount: 25}
  returns: Refunded 25 for A-17.
- turn: 8
  protocol: anthropic-messages
  request:
    extends: 6
    remove: [system, tools]
    set: {messages: [{role: user, content: Refunded 25 for A-17.}]}
  response:
    headers: {request-id: req_01DoxwZFl9aaM58h183s0B9b}
    body: {input_tokens: 13}
- turn: 9
  protocol: anthropic-messages
  request:
    extends: 8
    set:
      messages:
      - *messages-6
      - &messages-9
        role: assistant
        content: [{type: tool_use, id: toolu_01TzzSDX8kEh87rV1uwsbJmq, name: refund, input: {order_id: A-17, amount: 25}}]
      - &messages-9-2
        role: user
        content: [{type: tool_result, tool_use_id: toolu_01TzzSDX8kEh87rV1uwsbJmq, content: Refunded 25 for A-17.}]
      system: *system-1
      tools: *tools-1
  response:
    headers: {request-id: req_01cQvimmcAIKbaRf4gqEphPP}
    body: {input_tokens: 790}
- turn: 10
  protocol: anthropic-messages
  request:
    extends: 7
    append:
      messages:
      - *messages-9
      - *messages-9-2
  response:
    headers: {request-id: req_01FTvrPSNpaAsICw5MgzUXdG}
    body:
      <<: *every_body-2
      id: msg_01Rr7NDZLFUpjmh3DgseNi6R
      content: [{type: text, text: Refunded 25 for A-17.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-2, input_tokens: 790, output_tokens: 5}
complete: true
