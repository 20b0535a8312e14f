"""The reference loop against the fuzzer, in each of its modes."""

import json
from contextlib import suppress

from pydantic import BaseModel

from agent.kit import agent
from loopreplay.agent import Incomplete, Tool

MAX_TURNS = 5


def look_up(order_id: str, verbose: bool = False) -> dict:
    """Find an order."""


async def list_orders() -> str:
    """List all orders."""


def refund(order_id: str, cents: int, reasons: list[str] | None = None):
    """Give money back."""


class Verdict(BaseModel):
    refunded: bool


TOOLS = [look_up, Tool(list_orders), Tool(refund, needs_approval=True)]


def shop(*more_tools, **settings):
    return agent(
        *TOOLS,
        *more_tools,
        system="You run a shop.",
        max_turns=MAX_TURNS,
        approve=lambda name, arguments: arguments["cents"] % 2 == 0,
        **settings,
    )


def two_questions(ask):
    """The second is asked on the same history, however the first one ended."""

    def scenario():
        messages = []
        with suppress(Incomplete, *FAULTS):
            ask("Where is my order?", messages)
        return ask("Then refund it.", messages)

    return scenario


def plainly(the_agent):
    return two_questions(lambda question, messages: the_agent.run(question, messages=messages))


def awaited(the_agent):
    async def scenario():
        messages = []
        with suppress(Incomplete, *FAULTS):
            await the_agent.arun("Where is my order?", messages=messages)
        return await the_agent.arun("Then refund it.", messages=messages)

    return scenario


class Killed(Exception):
    pass


def resuming(the_agent):
    """Dies at every third save, and goes on from the JSON."""

    def ask(question, messages):
        saved = []

        def save(state):
            if not saved[limit:]:
                saved.append(json.dumps(state))
            if saved[limit:]:
                raise Killed

        while True:
            limit = len(saved) + 2
            try:
                return the_agent.run(None if saved else question, messages=messages, save=save)
            except Killed:
                messages[:] = json.loads(saved[-1])

    return two_questions(ask)
