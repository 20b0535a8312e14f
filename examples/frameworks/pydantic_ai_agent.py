"""pydantic-ai, on Anthropic's API."""

from pydantic_ai import Agent, Tool, UsageLimits

import shop

TOOLS = [Tool(shop.order_status), Tool(shop.refund)]


async def chat(questions):
    agent = Agent("anthropic:claude-sonnet-4-6", instructions=shop.INSTRUCTIONS, tools=TOOLS)
    history = []
    for question in questions:
        limits = UsageLimits(request_limit=5)
        result = await agent.run(question, message_history=history, usage_limits=limits)
        if result.response.finish_reason != "stop":
            raise shop.Incomplete(result.response.finish_reason)
        history = result.all_messages()
    return result.output
