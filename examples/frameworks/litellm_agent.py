"""A loop on LiteLLM, which translates between the providers but has no loop or tool objects."""

import json

import litellm
from pydantic import TypeAdapter

import shop

TOOLS = {"order_status": shop.order_status, "refund": shop.refund}
SCHEMAS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": tool.__doc__,
            "parameters": TypeAdapter(tool).json_schema(),
        },
    }
    for name, tool in TOOLS.items()
]


async def chat(questions, model="anthropic/claude-sonnet-4-6"):
    messages = [{"role": "system", "content": shop.INSTRUCTIONS}]
    for question in questions:
        messages.append({"role": "user", "content": question})
        answer = await _answer(model, messages)
    return answer


async def _answer(model, messages):
    for _ in range(5):
        response = await litellm.acompletion(model=model, messages=messages, tools=SCHEMAS)
        choice = response.choices[0]
        if choice.finish_reason not in ("stop", "tool_calls"):
            raise shop.Incomplete(f"the model stopped with {choice.finish_reason}")
        messages.append(choice.message)
        if not choice.message.tool_calls:
            return choice.message.content
        for call in choice.message.tool_calls:
            messages.append(
                {"role": "tool", "tool_call_id": call.id, "content": _run(call.function)}
            )
    raise shop.Incomplete("no answer after 5 steps")


def _run(call):
    try:
        return str(TOOLS[call.name](**json.loads(call.arguments)))
    except Exception as error:
        return repr(error)
