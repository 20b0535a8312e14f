"""The OpenAI Agents SDK, on the Responses API."""

from agents import Agent, Runner, function_tool

import shop

TOOLS = [function_tool(shop.order_status), function_tool(shop.refund)]

agent = Agent(name="Support", model="gpt-5", instructions=shop.INSTRUCTIONS, tools=TOOLS)


async def chat(questions):
    history = []
    for question in questions:
        result = await Runner.run(
            agent, [*history, {"role": "user", "content": question}], max_turns=5
        )
        history = result.to_input_list()
    return result.final_output
