"""Whether a real model could have given a reply, and a reply that it always could."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace

from loopfakes.blocks import Call, Text, Think
from loopfakes.conversation import WHOLE_STOPS, Request
from loopfakes.drafts import Draft, shortened
from loopfakes.protocols.base import Protocol
from loopfakes.schemas import example, misfit
from loopfakes.wire import parse_json

DEFAULT_TEXT = "This is loopreplay's default reply."


def implausibilities(draft: Draft, request: Request, protocol: Protocol) -> Iterator[str]:
    """The reasons why the real API could not have answered `request` with `draft`."""
    latitude = request.latitude
    calls = [block for block in draft.blocks if isinstance(block, Call)]
    text = "".join(block.text for block in draft.blocks if isinstance(block, Text))
    whole = draft.fault is None and (draft.stop is None or draft.stop in WHOLE_STOPS)

    yield from _against_tool_choice(calls, whole, request)
    if draft.stop is not None and draft.stop not in latitude.stops:
        yield f"The reply stops with {draft.stop}, which nothing in the request can lead to."
    if not latitude.thinking and any(isinstance(block, Think) for block in draft.blocks):
        yield "The reply thinks, but the request has thinking switched off."
    for sequence in latitude.stop_sequences:
        if sequence in text:
            yield f"The reply holds the stop sequence {sequence!r}, where a model would stop."
    limit = latitude.max_tokens
    if whole and limit is not None and protocol.output_tokens(draft, request) > limit:
        yield f"The reply is longer than the request's limit of {limit} tokens. Use cut()."
    if whole:
        yield from _against_schemas(calls, text, request)


def default_draft(request: Request, protocol: Protocol) -> Draft:
    """A short reply that obeys the request's tool choice, output format and limits."""
    latitude = request.latitude
    tools = [tool for tool in request.tools if latitude.forced_tool in (None, tool.name)]
    forced = next((tool for tool in tools if not tool.server), None)
    if forced and latitude.tool_choice in ("any", "tool"):
        arguments = example(forced.schema)
        draft = Draft((Call(forced.name, arguments if isinstance(arguments, dict) else {}),))
    else:
        schema = latitude.output_schema
        text = DEFAULT_TEXT if schema is None else json.dumps(example(schema))
        draft = _up_to_stop_sequence(text, latitude.stop_sequences)

    limit, size = latitude.max_tokens, protocol.output_tokens(draft, request)
    if limit is None or size <= limit:
        return draft
    draft = shortened(replace(draft, stop="max_tokens"), limit / size)
    return replace(draft, blocks=(), partial=False) if draft.blocks == (Text(""),) else draft


def _up_to_stop_sequence(text: str, sequences: tuple[str, ...]) -> Draft:
    hits = [(text.index(sequence), sequence) for sequence in sequences if sequence in text]
    if not hits:
        return Draft((Text(text),))
    end, sequence = min(hits)
    return Draft((Text(text[:end]),) if end else (), "stop_sequence", stop_sequence=sequence)


def _against_tool_choice(calls: list[Call], whole: bool, request: Request) -> Iterator[str]:
    latitude = request.latitude
    if calls and latitude.tool_choice == "none":
        yield "The reply calls a tool, but tool_choice is none."
    elif calls and not request.tools:
        yield f"The reply calls {calls[0].name}, but the request offers no tools."
    if len(calls) > 1 and not latitude.parallel_calls:
        yield "The reply makes several calls, but the request has parallel calls switched off."
    if latitude.tool_choice in ("any", "tool"):
        if whole and not calls and not any(tool.server for tool in request.tools):
            yield "The reply makes no call, but tool_choice forces one."
        elif calls and latitude.forced_tool not in (None, calls[0].name):
            yield f"The reply calls {calls[0].name}, but tool_choice forces {latitude.forced_tool}."


def _against_schemas(calls: list[Call], text: str, request: Request) -> Iterator[str]:
    for call in calls:
        for tool in request.tools:
            if tool.strict and tool.name == call.name and (why := misfit(call.args, tool.schema)):
                yield f"The call to the strict tool {call.name} does not fit its schema: {why}."
    schema = request.latitude.output_schema
    if schema is not None and text and not calls:
        try:
            why = misfit(parse_json(text.encode(errors="replace")), schema)
        except ValueError:
            why = "it is not JSON"
        if why:
            yield f"The answer does not fit the request's output format: {why}."
