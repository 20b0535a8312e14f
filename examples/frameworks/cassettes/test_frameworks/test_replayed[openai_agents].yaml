loopreplay: 1
entries:
- turn: 1
  protocol: openai-responses
  request:
    route: POST /v1/responses
    body:
      model: gpt-5
      include: []
      input: [{role: user, content: 'Where is order A-17?'}]
      instructions: You answer questions about orders, and refund the lost ones.
      prompt_cache_key: agents-sdk:run:a21fd7a4637149f898cd20047d1e1823
      reasoning: {effort: low}
      text: {verbosity: low}
      tools:
      - name: order_status
        parameters:
          properties: {order_id: {title: Order Id, type: string}}
          required: [order_id]
          title: order_status_args
          type: object
          additionalProperties: false
        strict: true
        type: function
        description: Look an order up.
      - name: refund
        parameters:
          properties: {order_id: {title: Order Id, type: string}, amount: {title: Amount, type: integer}}
          required: [order_id, amount]
          title: refund_args
          type: object
          additionalProperties: false
        strict: true
        type: function
        description: Pay an amount back to the customer.
  response:
    headers: {x-request-id: req_7f48fffd8ab6bbc3d849535a695d0f36}
    body:
      <<: &every_body-1
        object: response
        created_at: 1767225600
        completed_at: 1767225600
        status: completed
        error: null
        incomplete_details: null
        model: gpt-5
        service_tier: default
        background: false
        instructions: You answer questions about orders, and refund the lost ones.
        max_output_tokens: null
        max_tool_calls: null
        metadata: {}
        parallel_tool_calls: true
        previous_response_id: null
        safety_identifier: null
        store: true
        temperature: 1.0
        tool_choice: auto
        top_logprobs: 0
        top_p: 1.0
        truncation: disabled
        user: null
        reasoning: {effort: low, summary: null}
        text: {format: {type: text}, verbosity: low}
        tools:
        - description: Look an order up.
          parameters:
            properties: {order_id: {title: Order Id, type: string}}
            required: [order_id]
            title: order_status_args
            type: object
            additionalProperties: false
          strict: true
          name: order_status
          type: function
        - description: Pay an amount back to the customer.
          parameters:
            properties: {order_id: {title: Order Id, type: string}, amount: {title: Amount, type: integer}}
            required: [order_id, amount]
            title: refund_args
            type: object
            additionalProperties: false
          strict: true
          name: refund
          type: function
      id: resp_3d3abe6efd2b9f6b726f8a820734f07d2ad44534f9f6b7e7da
      output:
      - &output-1
        id: fc_3950c0db857cba5c4d27c42cdbf2dbe5c0d4c8d48f39ac8a4c
        type: function_call
        arguments: '{"order_id": "A-17"}'
        status: completed
        call_id: call_y4Xrxfb261CaCNX6NezMxUoc
        name: order_status
      usage: {input_tokens: 170, output_tokens: 8, total_tokens: 178, input_tokens_details: {cached_tokens: 0, cache_write_tokens: 0}, output_tokens_details: {reasoning_tokens: 0}}
      prompt_cache_key: agents-sdk:run:a21fd7a4637149f898cd20047d1e1823
- tool: order_status
  args: {order_id: A-17}
  returns: lost, with a total of 25
- turn: 2
  protocol: openai-responses
  request:
    extends: 1
    append:
      input:
      - *output-1
      - {call_id: call_y4Xrxfb261CaCNX6NezMxUoc, output: 'lost, with a total of 25', type: function_call_output}
  response:
    headers: {x-request-id: req_fbecd24ba17210db501b6ac9fe4f14b2}
    body:
      <<: *every_body-1
      id: resp_d5161059de1963cddd5a437f0ed118d33c21650d707e7838ee
      output:
      - &output-2
        id: msg_142cd6e9e6864f12689fa9c38484bce508b60353892f8ef1ed
        type: message
        status: completed
        content: [{type: output_text, annotations: [], logprobs: [], text: It is lost.}]
        role: assistant
      usage: {input_tokens: 202, output_tokens: 3, total_tokens: 205, input_tokens_details: {cached_tokens: 0, cache_write_tokens: 0}, output_tokens_details: {reasoning_tokens: 0}}
      prompt_cache_key: agents-sdk:run:a21fd7a4637149f898cd20047d1e1823
- turn: 3
  protocol: openai-responses
  request:
    extends: 2
    set: {prompt_cache_key: 'agents-sdk:run:ef180d893fc44f05903f39b8e6ff615e'}
    append:
      input:
      - *output-2
      - {role: user, content: 'Then refund it, please.'}
  response:
    headers: {x-request-id: req_584f4c5e36db5ce4bfd562016499a08a}
    body:
      <<: *every_body-1
      id: resp_aed022f987bd022bac8847bbbc12460619fa0d23f91c9e3b0b
      output:
      - &output-3
        id: fc_7fd6906d16902fcdad062c055847139bc42758105d6ce0a1c6
        type: function_call
        arguments: '{"order_id": "A-17", "amount": 25}'
        status: completed
        call_id: call_fzaBRZfB1C7fdVx4nAGR72oP
        name: refund
      usage: {input_tokens: 218, output_tokens: 10, total_tokens: 228, input_tokens_details: {cached_tokens: 0, cache_write_tokens: 0}, output_tokens_details: {reasoning_tokens: 0}}
      prompt_cache_key: agents-sdk:run:ef180d893fc44f05903f39b8e6ff615e
- tool: refund
  args: {order_id: A-17, amount: 25}
  returns: Refunded 25 for A-17.
- turn: 4
  protocol: openai-responses
  request:
    extends: 3
    append:
      input:
      - *output-3
      - {call_id: call_fzaBRZfB1C7fdVx4nAGR72oP, output: Refunded 25 for A-17., type: function_call_output}
  response:
    headers: {x-request-id: req_83ad63b9b4f6d94fe0722b92a5e9844c}
    body:
      <<: *every_body-1
      id: resp_19c5aed8898f3e1d3e5f5ee628b991e36e1e7025d2fb2f9beb
      output:
      - id: msg_0efedd51e7d9bf081188bddc6969cfde661ec8194c656dc4da
        type: message
        status: completed
        content: [{type: output_text, annotations: [], logprobs: [], text: Refunded 25 for A-17.}]
        role: assistant
      usage: {input_tokens: 253, output_tokens: 6, total_tokens: 259, input_tokens_details: {cached_tokens: 0, cache_write_tokens: 0}, output_tokens_details: {reasoning_tokens: 0}}
      prompt_cache_key: agents-sdk:run:ef180d893fc44f05903f39b8e6ff615e
complete: true
