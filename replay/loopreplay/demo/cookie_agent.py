"""The demo's agent, written as a user would write it. It has one bug, for the fuzzer to find."""

import random
from collections.abc import Callable
from typing import Any

import anthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock

QUESTION = "Roll 3d20, then put that many cookies in the jar."
SYSTEM = "You look after the cookie jar."


class Incomplete(Exception):
    """The agent gave up."""


def roll_dice(sides: int, times: int) -> int:
    return sum(random.randint(1, sides) for _ in range(times))


def cookie_jar(count: int) -> dict[str, int]:
    return {"cookies": count}


TOOLS: dict[str, Callable[..., object]] = {"roll_dice": roll_dice, "cookie_jar": cookie_jar}


def takes_integers(name: str, *parameters: str) -> ToolParam:
    properties = {parameter: {"type": "integer"} for parameter in parameters}
    schema: dict[str, object] = {"type": "object", "properties": properties, "required": parameters}
    return {"name": name, "input_schema": schema}


SCHEMAS = [takes_integers("roll_dice", "sides", "times"), takes_integers("cookie_jar", "count")]


def run_tool(call: ToolUseBlock) -> ToolResultBlockParam:
    try:
        text, failed = ascii(TOOLS[call.name](**call.input)), False
    except Exception as error:
        text, failed = ascii(error), True
    return {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": failed}


def run(question: str = QUESTION, system: str = SYSTEM) -> str:
    client = anthropic.Anthropic()
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    while len(messages) < 12:
        reply = client.messages.create(
            model="claude-opus-4-8", max_tokens=500, system=system, tools=SCHEMAS, messages=messages
        )
        said: list[Any] = [b for b in reply.content if b.type != "text" or b.text.strip()]
        match reply.stop_reason, [block for block in said if block.type == "tool_use"]:
            case "end_turn", _:
                return "".join(block.text for block in said if block.type == "text")
            case "tool_use", [call, *_]:  # the bug: a reply can hold more than one call
                messages.append({"role": "assistant", "content": said})
                messages.append({"role": "user", "content": [run_tool(call)]})
            case _:
                break
    raise Incomplete
