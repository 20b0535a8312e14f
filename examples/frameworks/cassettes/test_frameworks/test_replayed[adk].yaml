loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages: [{role: user, content: [{text: 'Where is order A-17?', type: text}]}]
      model: claude-sonnet-4-6
      system: |-
        You answer questions about orders, and refund the lost ones.

        You are an agent. Your internal name is "support".
      tool_choice: {type: auto}
      tools:
      - name: order_status
        description: Look an order up.
        input_schema:
          properties: {order_id: {title: Order Id, type: string}}
          required: [order_id]
          title: order_statusParams
          type: object
      - name: refund
        description: Pay an amount back to the customer.
        input_schema:
          properties: {order_id: {title: Order Id, type: string}, amount: {title: Amount, type: integer}}
          required: [order_id, amount]
          title: refundParams
          type: object
  response:
    headers: {request-id: req_01OPkYUpcsbMcj90Rax2i2Gw}
    body:
      <<: &every_body-1 {model: claude-sonnet-4-6, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01IJh6PbxB5hzdo95QehdSQx
      content:
      - {type: tool_use, id: toolu_01OKOlNJP7JR61b5b7fHGT1v, name: order_status, input: {order_id: A-17}, caller: {type: direct}}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, input_tokens: 682, output_tokens: 38}
- tool: order_status
  args: {order_id: A-17}
  returns: lost, with a total of 25
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content: [{id: toolu_01OKOlNJP7JR61b5b7fHGT1v, name: order_status, input: {order_id: A-17}, type: tool_use}]
      - role: user
        content: [{tool_use_id: toolu_01OKOlNJP7JR61b5b7fHGT1v, type: tool_result, content: 'lost, with a total of 25', is_error: false}]
  response:
    headers: {request-id: req_01pErGaf6UQ46J9MSIV2g4ZY}
    body:
      <<: *every_body-1
      id: msg_014TCA4r55JAqUFH9q3SWazx
      content: [{type: text, text: It is lost.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 752, output_tokens: 3}
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    append:
      messages:
      - {role: assistant, content: [{text: It is lost., type: text}]}
      - {role: user, content: [{text: 'Then refund it, please.', type: text}]}
  response:
    headers: {request-id: req_01XdBQhDTe34y2tYpvduGELK}
    body:
      <<: *every_body-1
      id: msg_01a31PRNGAuGgh4ufBVEVAFG
      content:
      - type: tool_use
        id: toolu_0137R4mBfTUSp6aOD6rDhW5Q
        name: refund
        input: {order_id: A-17, amount: 25}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, input_tokens: 767, output_tokens: 39}
- tool: refund
  args: {order_id: A-17, amount: 25}
  returns: Refunded 25 for A-17.
- turn: 4
  protocol: anthropic-messages
  request:
    extends: 3
    append:
      messages:
      - role: assistant
        content: [{id: toolu_0137R4mBfTUSp6aOD6rDhW5Q, name: refund, input: {order_id: A-17, amount: 25}, type: tool_use}]
      - role: user
        content: [{tool_use_id: toolu_0137R4mBfTUSp6aOD6rDhW5Q, type: tool_result, content: Refunded 25 for A-17., is_error: false}]
  response:
    headers: {request-id: req_01SXqA1FpSxEYQ9G7Sf3V7v4}
    body:
      <<: *every_body-1
      id: msg_016gAA6BEgofLEwTKqLW0IBx
      content: [{type: text, text: Refunded 25 for A-17.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, input_tokens: 838, output_tokens: 5}
complete: true
