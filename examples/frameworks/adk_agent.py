"""Google ADK, on Anthropic's API."""

from google.adk.agents import Agent, RunConfig
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool

import shop

TOOLS = [FunctionTool(shop.order_status), FunctionTool(shop.refund)]


async def chat(questions):
    model = AnthropicLlm(model="claude-sonnet-4-6")
    agent = Agent(name="support", model=model, instruction=shop.INSTRUCTIONS, tools=TOOLS)
    async with InMemoryRunner(agent) as runner:
        events = await runner.run_debug(
            questions, run_config=RunConfig(max_llm_calls=5), quiet=True
        )
    last = events[-1]
    if last.finish_reason != "STOP" or last.content is None:
        raise shop.Incomplete(last.finish_reason)
    return "".join(part.text or "" for part in last.content.parts if not part.thought)
