"""CrewAI, on Anthropic's API."""

from crewai import Agent, Crew, Task
from crewai.tools import tool

import shop

TOOLS = [tool(shop.order_status), tool(shop.refund)]


def chat(questions):
    agent = Agent(
        role="Support",
        goal="Help the customer.",
        backstory=shop.INSTRUCTIONS,
        llm="anthropic/claude-sonnet-4-6",
        tools=TOOLS,
        max_iter=5,
    )
    tasks = [Task(description=each, expected_output="A reply.", agent=agent) for each in questions]
    return Crew(agents=[agent], tasks=tasks).kickoff().raw
