"""The agents under test. Nothing here knows of tests: with a key, they run on the live API."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from loopreplay.agent import Agent, Tool, mcp_tools

from .shop import Shop

MODEL = "claude-sonnet-5-5"

SUPPORT = "You answer a shop's customers. Be brief, and never guess the status of an order."
ANALYST = "You answer questions about a shop's orders with SQL. Amounts are in cents."
MANAGER = "You write a shop's weekly note. Get every figure from the analyst."
RESEARCHER = "You look up delivery delays on the web, and name your source."
BAKER = "You keep the cookie jar. Roll real dice rather than make a number up."


def ask_at_the_terminal(name: str, arguments: dict[str, Any]) -> bool:
    return input(f"Allow {name}({arguments!r})? [y/N] ").strip().lower() == "y"


def support(shop: Shop, approve: Any = ask_at_the_terminal, **settings: Any) -> Agent:
    tools = [shop.get_order_status, Tool(shop.delete_order, needs_approval=True)]
    return Agent(model=MODEL, system=SUPPORT, tools=tools, approve=approve, **settings)


def analyst(shop: Shop, **settings: Any) -> Agent[Any]:
    return Agent(model=MODEL, system=ANALYST, tools=[shop.run_sql], **settings)


def manager(shop: Shop) -> Agent:
    ask_analyst = analyst(shop).as_tool("ask_analyst", "Ask a question about the orders.")
    return Agent(model=MODEL, system=MANAGER, tools=[ask_analyst])


def researcher() -> Agent:
    search = {"type": "web_search_20250305", "name": "web_search", "max_uses": 3}
    return Agent(model=MODEL, system=RESEARCHER, server_tools=[search])


@asynccontextmanager
async def baker() -> AsyncIterator[Agent]:
    """Its tools are those of the `cookiejar` server, which runs while the block is open."""
    from mcp import Client, StdioServerParameters  # only this agent needs loopreplay[mcp]

    script = Path(__file__).with_name("cookiejar.py")
    async with Client(StdioServerParameters(command=sys.executable, args=[str(script)])) as client:
        yield Agent(model=MODEL, system=BAKER, tools=await mcp_tools("cookiejar", client))
