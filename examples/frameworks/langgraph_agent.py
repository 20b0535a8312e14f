"""LangGraph, through LangChain's `create_agent`, on Anthropic's API."""

from langchain.agents import create_agent
from langchain.tools import tool

import shop

TOOLS = [tool(shop.order_status), tool(shop.refund)]

graph = create_agent("anthropic:claude-sonnet-4-6", TOOLS, system_prompt=shop.INSTRUCTIONS)


def chat(questions):
    messages = []
    for question in questions:
        state = {"messages": [*messages, ("user", question)]}
        messages = graph.invoke(state, {"recursion_limit": 10})["messages"]
        if (stop := messages[-1].response_metadata["stop_reason"]) != "end_turn":
            raise shop.Incomplete(stop)
    return str(messages[-1].text)
