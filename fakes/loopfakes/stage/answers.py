"""The plain answer that a real model could give to any request, with no risk to real tools."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence

from loopfakes.blocks import Block, Call, Raw, Text
from loopfakes.checks.resumption import calls_so_far, turn_so_far
from loopfakes.conversation import Request, Tool
from loopfakes.errors import InputError
from loopfakes.protocols import PROTOCOLS
from loopfakes.protocols.base import Protocol
from loopfakes.schemas import example
from loopfakes.steps import ReplyStep
from loopfakes.tools.stand_ins import Toolkit
from loopfakes.wire import JsonObject

_TOKENS_FOR_A_SENTENCE = 32


@functools.cache
def protocol_named(name: str) -> Protocol:
    """An instance to ask questions of. It serves nothing, so it remembers nothing."""
    return PROTOCOLS[name](seed=0, context_window=None)


def plain_answer(
    request: Request, toolkit: Toolkit, number: int, cut: Sequence[Block] = ()
) -> ReplyStep:
    """Text, or a call where the request forces one. Each `number` gives another.

    A resumed turn opens with the block that was `cut`, and ends there if it has said enough.
    Raises `InputError` if the request forces a call to a tool that has no stand-in.
    """
    latitude = request.latitude
    if latitude.max_tokens == 0:
        return ReplyStep((), "max_tokens")
    work = protocol_named(request.protocol).server_work(request)
    blocks: list[Block] = [*map(Raw, work.owed), *cut]
    if calls_so_far(request):
        return ReplyStep(tuple(blocks), "tool_use")
    has_its_json = latitude.output_schema and any(each.text for each in turn_so_far(request))
    if has_its_json or any(isinstance(block, Text | Call) for block in cut):
        return ReplyStep(tuple(blocks))
    if latitude.tool_choice in ("any", "tool") and (offered := offered_tools(request)):
        tools = callable_tools(request, toolkit)
        if not tools:
            raise no_tool_to_call([tool.name for tool in offered])
        tool = tools[-number % len(tools)]  # one that ends the turn tends to be listed last
        blocks.append(Call(tool.name, sample_arguments(tool, number)))
    elif text := answer_text(request, f"Answer {number}: this is what the model had to say."):
        blocks.append(Text(text))
    return ReplyStep(tuple(blocks))


def answer_text(request: Request, sentence: str) -> str:
    """`sentence`, or what stands for it under the request's output format and limits."""
    latitude = request.latitude
    if latitude.output_schema is not None:
        variant = len(request.messages)
        return json.dumps(example(latitude.output_schema, variant=variant, telling=True))
    if latitude.max_tokens is not None and latitude.max_tokens < _TOKENS_FOR_A_SENTENCE:
        sentence = "ok"
    for sequence in latitude.stop_sequences:
        sentence = sentence.replace(sequence, "")
    return sentence


def offered_tools(request: Request) -> list[Tool]:
    """Those of the loop's own tools that the request lets the model call."""
    choice, forced = request.latitude.tool_choice, request.latitude.forced_tool
    tools = [tool for tool in request.tools if not tool.server and forced in (None, tool.name)]
    return [] if choice == "none" else tools


def callable_tools(request: Request, toolkit: Toolkit) -> list[Tool]:
    return [tool for tool in offered_tools(request) if toolkit.may_call(tool.name)]


def sample_arguments(tool: Tool, variant: int, *, optional: bool = False) -> JsonObject:
    arguments = example(tool.schema, variant=variant, optional=optional, telling=True)
    return arguments if isinstance(arguments, dict) else {}


def no_tool_to_call(names: list[str]) -> InputError:
    return InputError(
        f"The loop offers {', '.join(names)}, but the fuzzer only calls a tool that it can stand "
        'in for. Pass the functions behind these names, as in tools={"name": function}, or the '
        'loop\'s dispatcher, as in tools={"*": execute_tool}. Name a tool that is safe to run with '
        "made-up arguments in real_tools=."
    )
