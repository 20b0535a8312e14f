loopreplay: 1
entries:
- turn: 1
  protocol: anthropic-messages
  request:
    route: POST /v1/messages
    body:
      max_tokens: 8192
      messages:
      - {role: user, content: [{type: text, text: Track the parcel of ORD-88218., cache_control: {type: ephemeral}}]}
      model: claude-sonnet-5-5
      system:
      - type: text
        text: You answer a shop's customers. Be brief, and never guess the status of an order.
        cache_control: {type: ephemeral}
      tools:
      - name: get_order_status
        description: Look up the status of one order.
        input_schema: &input_schema-1
          additionalProperties: false
          properties: {order_id: {description: Such as ORD-88213., pattern: ^ORD-\d+$, title: Order Id, type: string}}
          required: [order_id]
          type: object
      - name: delete_order
        description: Delete an order. This cannot be undone.
        input_schema: *input_schema-1
  response:
    headers: {request-id: req_01G9fq74SKNnl34BwBcjNEWc}
    body:
      <<: &every_body-1 {model: claude-sonnet-5-5, type: message, role: assistant, stop_sequence: null, stop_details: null}
      id: msg_01iPbpW99NGmuORGlaZswwbt
      content: &content-1
      - type: tool_use
        id: toolu_01FKrKD1jhIYwRmxZnWBLlNQ
        name: track_parcel
        input: {order_id: ORD-88218}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: &every_usage-1 {input_tokens: 5, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}, cache_creation_input_tokens: 609, cache_read_input_tokens: 0, cache_creation: {ephemeral_5m_input_tokens: 609, ephemeral_1h_input_tokens: 0}, output_tokens: 41}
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
          tool_use_id: toolu_01FKrKD1jhIYwRmxZnWBLlNQ
          content: 'There is no tool ''track_parcel''. The tools are: get_order_status, delete_order.'
          is_error: true
          cache_control: {type: ephemeral}
  response:
    headers: {request-id: req_01otdkjXEsq1thgOLfdr4V3e}
    body:
      <<: *every_body-1
      id: msg_01oQ5f8EYwHaV0sqBlxjwSzY
      content: &content-2
      - type: tool_use
        id: toolu_01HZcWVurWZs8pcJtiuNTRiJ
        name: get_order_status
        input: {order_id: ORD-88218}
        caller: {type: direct}
      stop_reason: tool_use
      usage: {<<: *every_usage-1, cache_creation_input_tokens: 92, cache_read_input_tokens: 609, cache_creation: {ephemeral_5m_input_tokens: 92, ephemeral_1h_input_tokens: 0}, output_tokens: 43}
- tool: get_order_status
  args: {order_id: ORD-88218}
  returns: shipped
- turn: 3
  protocol: anthropic-messages
  request:
    extends: 2
    set: {'messages[0:1]': [{role: user, content: [{type: text, text: Track the parcel of ORD-88218.}]}]}
    append:
      messages:
      - role: assistant
        content: *content-2
      - role: user
        content:
        - {type: tool_result, tool_use_id: toolu_01HZcWVurWZs8pcJtiuNTRiJ, content: shipped, cache_control: {type: ephemeral}}
  response:
    headers: {request-id: req_01h33pysLAZJkum63ttid0cY}
    body:
      <<: *every_body-1
      id: msg_0140bMomS3g7YXSchwDdncVD
      content: [{type: text, text: Your parcel has shipped.}]
      stop_reason: end_turn
      usage: {<<: *every_usage-1, cache_creation_input_tokens: 72, cache_read_input_tokens: 701, cache_creation: {ephemeral_5m_input_tokens: 72, ephemeral_1h_input_tokens: 0}, output_tokens: 8}
complete: true
