"""A small agent on the Anthropic SDK. It knows nothing of loopreplay."""

import json
import random

import anthropic

MAX_STEPS = 10
client = anthropic.Anthropic()


class Incomplete(Exception):
    """The agent gave up."""


def roll_dice(sides: int, times: int = 1) -> int:
    return sum(random.randint(1, sides) for _ in range(times))


def cookie_jar(action: str, count: int = 0) -> str:
    return f"Done: {action} {count} cookies."


def get_order_status(order_id: str) -> dict:
    return {"order_id": order_id, "status": "shipped"}


TOOLS = {tool.__name__: tool for tool in (roll_dice, cookie_jar, get_order_status)}


def schema(name, description, required, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    input_schema = {"type": "object", "properties": properties, "required": [required]}
    return {"name": name, "description": description, "input_schema": input_schema}


SCHEMAS = [
    schema("roll_dice", "Roll dice and add them up.", "sides", sides="integer", times="integer"),
    schema("cookie_jar", "Add or take cookies.", "action", action="string", count="integer"),
    schema("get_order_status", "Look an order up.", "order_id", order_id="string"),
]


def run_tool(call):
    result = {"type": "tool_result", "tool_use_id": call.id}
    try:
        value = TOOLS[call.name](**call.input)
        return {**result, "content": json.dumps(value, default=str)}
    except Exception as error:
        return {**result, "content": ascii(error), "is_error": True}


def run(question: str) -> str:
    messages = [{"role": "user", "content": question}]
    for _ in range(MAX_STEPS):
        reply = client.messages.create(
            model="claude-sonnet-4-6", max_tokens=1024, tools=SCHEMAS, messages=messages
        )
        if reply.stop_reason == "end_turn":
            return "".join(block.text for block in reply.content if block.type == "text")
        calls = [block for block in reply.content if block.type == "tool_use"]
        if reply.stop_reason != "tool_use" or not calls:
            raise Incomplete(f"the model stopped with {reply.stop_reason}")
        content = [block for block in reply.content if block.type != "text" or block.text.strip()]
        messages.append({"role": "assistant", "content": content})
        messages.append({"role": "user", "content": [run_tool(call) for call in calls]})
    raise Incomplete(f"no answer after {MAX_STEPS} steps")
