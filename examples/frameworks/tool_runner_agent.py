"""The Anthropic SDK's tool runner."""

import anthropic

import shop

TOOLS = [anthropic.beta_tool(shop.order_status), anthropic.beta_tool(shop.refund)]

client = anthropic.Anthropic()


def chat(questions):
    messages = []
    for question in questions:
        messages.append({"role": "user", "content": question})
        runner = client.beta.messages.tool_runner(
            model="claude-sonnet-4-6",
            max_tokens=1024,
            system=shop.INSTRUCTIONS,
            tools=TOOLS,
            messages=list(messages),
            max_iterations=5,
        )
        for reply in runner:
            content = [each for each in reply.content if each.type != "text" or each.text.strip()]
            messages.append({"role": "assistant", "content": content})
            if reply.stop_reason == "tool_use":
                messages.append(runner.generate_tool_call_response())
        if reply.stop_reason != "end_turn":
            raise shop.Incomplete(reply.stop_reason)
    return "".join(block.text for block in reply.content if block.type == "text")
