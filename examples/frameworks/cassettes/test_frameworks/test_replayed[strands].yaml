loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 1024
      messages: [{content: [{text: 'Where is order A-17?', type: text}], role: user}]
      model: claude-sonnet-4-6
      system: [{type: text, text: 'You answer questions about orders, and refund the lost ones.'}]
      tools:
      - name: order_status
        description: Look an order up.
        input_schema: {properties: {order_id: {description: Parameter order_id, type: string}}, required: [order_id], type: object}
      - name: refund
        description: Pay an amount back to the customer.
        input_schema:
          properties: {order_id: {description: Parameter order_id, type: string}, amount: {description: Parameter amount, type: integer}}
          required: [order_id, amount]
          type: object
      stream: true
  response:
    headers: {request-id: req_01OPkYUpcsbMcj90Rax2i2Gw}
    message:
      <<: &every_message-1 {model: claude-sonnet-4-6, type: message, role: assistant, stop_reason: null, stop_sequence: null, stop_details: null}
      id: msg_01IJh6PbxB5hzdo95QehdSQx
      content:
      - {type: tool_use, id: toolu_01OKOlNJP7JR61b5b7fHGT1v, name: order_status, input: {order_id: A-17}, caller: {type: direct}}
      usage: {<<: &every_usage-1 {cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 1, service_tier: standard, inference_geo: global}, input_tokens: 669}
    end: {delta: {stop_reason: tool_use, stop_sequence: null, stop_details: null}, usage: {<<: &every_usage-1-2 {cache_creation_input_tokens: 0, cache_read_input_tokens: 0, output_tokens_details: {thinking_tokens: 0}}, input_tokens: 669, output_tokens: 38}}
    chunks: [[0, 1, 10, 5, 4]]
    pings: [2]
- tool: order_status
  args: {order_id: A-17}
  returns: lost, with a total of 25
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - content: [{id: toolu_01OKOlNJP7JR61b5b7fHGT1v, input: {order_id: A-17}, name: order_status, type: tool_use}]
        role: assistant
      - content:
        - content: [{text: 'lost, with a total of 25', type: text}]
          is_error: false
          tool_use_id: toolu_01OKOlNJP7JR61b5b7fHGT1v
          type: tool_result
        role: user
  response:
    headers: {request-id: req_01pErGaf6UQ46J9MSIV2g4ZY}
    message:
      <<: *every_message-1
      id: msg_014TCA4r55JAqUFH9q3SWazx
      content: [{type: text, text: It is lost.}]
      usage: {<<: *every_usage-1, input_tokens: 739}
    end: {delta: {stop_reason: end_turn, stop_sequence: null, stop_details: null}, usage: {<<: *every_usage-1-2, input_tokens: 739, output_tokens: 3}}
    chunks: [[1, 10]]
    pings: [2]
- turn: 3
  protocol: anthropic-messages
  after: null
  request:
    extends: 2
    append:
      messages:
      - {content: [{text: It is lost., type: text}], role: assistant}
      - {content: [{text: 'Then refund it, please.', type: text}], role: user}
  response:
    headers: {request-id: req_01XdBQhDTe34y2tYpvduGELK}
    message:
      <<: *every_message-1
      id: msg_01a31PRNGAuGgh4ufBVEVAFG
      content:
      - type: tool_use
        id: toolu_0137R4mBfTUSp6aOD6rDhW5Q
        name: refund
        input: {order_id: A-17, amount: 25}
        caller: {type: direct}
      usage: {<<: *every_usage-1, input_tokens: 755}
    end: {delta: {stop_reason: tool_use, stop_sequence: null, stop_details: null}, usage: {<<: *every_usage-1-2, input_tokens: 755, output_tokens: 39}}
    chunks: [[0, 6, 12, 2, 11, 3]]
    pings: [2]
- tool: refund
  args: {order_id: A-17, amount: 25}
  returns: Refunded 25 for A-17.
- turn: 4
  protocol: anthropic-messages
  request:
    extends: 3
    append:
      messages:
      - content: [{id: toolu_0137R4mBfTUSp6aOD6rDhW5Q, input: {order_id: A-17, amount: 25}, name: refund, type: tool_use}]
        role: assistant
      - content:
        - content: [{text: Refunded 25 for A-17., type: text}]
          is_error: false
          tool_use_id: toolu_0137R4mBfTUSp6aOD6rDhW5Q
          type: tool_result
        role: user
  response:
    headers: {request-id: req_01SXqA1FpSxEYQ9G7Sf3V7v4}
    message:
      <<: *every_message-1
      id: msg_016gAA6BEgofLEwTKqLW0IBx
      content: [{type: text, text: Refunded 25 for A-17.}]
      usage: {<<: *every_usage-1, input_tokens: 826}
    end: {delta: {stop_reason: end_turn, stop_sequence: null, stop_details: null}, usage: {<<: *every_usage-1-2, input_tokens: 826, output_tokens: 5}}
    chunks: [[11, 10]]
    pings: [2]
complete: true
