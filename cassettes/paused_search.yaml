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
        content: [{type: text, text: 'Are there delays at the port of Lisbon?', cache_control: {type: ephemeral}}]
      model: claude-sonnet-5-5
      system: [{type: text, text: 'You look up delivery delays on the web, and name your source.', cache_control: {type: ephemeral}}]
      tools: [{type: web_search_20250305, name: web_search, max_uses: 3}]
  response:
    headers: {request-id: req_01yHWzjknNphEIwo8LVP1qAW}
    body:
      id: msg_01uFYlwFB70bBSGjwWigMEil
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content: &content-1
      - {type: text, text: I will search for it.}
      - {type: server_tool_use, id: srvtoolu_01DelaysAtThePortOfLisb, name: web_search, input: {query: port of Lisbon delays}}
      stop_reason: pause_turn
      stop_sequence: null
      stop_details: null
      usage: {server_tool_use: {web_search_requests: 1, web_fetch_requests: 0}, input_tokens: 436, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: &cache_creation-1 {ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0}, output_tokens: 50, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
- turn: 2
  protocol: anthropic-messages
  request:
    extends: 1
    append:
      messages:
      - role: assistant
        content: *content-1
  response:
    headers: {request-id: req_013Mns35uAT22WQFgHl6AtxB}
    body:
      id: msg_01sVQjZ2Uebobn6bLzGN0EaM
      model: claude-sonnet-5-5
      type: message
      role: assistant
      content:
      - type: web_search_tool_result
        tool_use_id: srvtoolu_01DelaysAtThePortOfLisb
        content: [{type: web_search_result, url: 'https://example.com/port-notices', title: Port notices, encrypted_content: c2NyaXB0ZWQ=}]
      - {type: text, text: The port reports no delays (example.com/port-notices).}
      stop_reason: end_turn
      stop_sequence: null
      stop_details: null
      usage: {input_tokens: 509, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, cache_creation: *cache_creation-1, output_tokens: 17, output_tokens_details: {thinking_tokens: 0}, service_tier: standard, inference_geo: global}
complete: true
