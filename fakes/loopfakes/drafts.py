"""A step, resolved against a request into the flat form that a protocol renders."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Literal

from pydantic_core import from_json

from loopfakes.blocks import Block, Call, Raw, Text, Think
from loopfakes.conversation import Request
from loopfakes.errors import ScriptError
from loopfakes.steps import (
    CutStep,
    DropStep,
    ErrorStep,
    ForeverStep,
    ReplyStep,
    SlowStep,
    Step,
    checked,
)
from loopfakes.wire import JsonObject


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Literal["error", "drop", "silence"]
    status: int = 0
    retry_after: float | None = None
    midstream: bool = False  # it comes after the draft's blocks, in place of the stream's end


@dataclass(frozen=True, slots=True)
class Draft:
    """What to send. The blocks are already shortened where the reply is cut or broken."""

    blocks: tuple[Block, ...] = ()
    stop: str | None = None  # None: `tool_use` if there is a call, else `end_turn`
    usage: JsonObject | None = None
    partial: bool = False  # the last block ends part-way
    fault: Fault | None = None
    delay: float = 0
    repeated: bool = False  # ids written in raw blocks were served before, and need renewing
    stop_sequence: str | None = None  # None: the request's first, if the reply stops at one


def resolve(step: Step, request: Request) -> Draft:
    """Raises `ScriptError` if a function among the steps fails or returns no step."""
    match step:
        case str():
            return Draft((Text(step),))
        case Call() | Think():
            return Draft((step,))
        case ReplyStep(blocks, stop, usage):
            return Draft(blocks, stop, usage)
        case CutStep(inner, at):
            draft = resolve(inner, request)
            stop = "model_context_window_exceeded"
            return shortened(replace(draft, stop=stop if draft.stop == stop else "max_tokens"), at)
        case ErrorStep(status, retry_after, after, at):
            return _broken(Fault("error", status, retry_after), after, at, request)
        case DropStep(dropped, at, silent):
            return _broken(Fault("silence" if silent else "drop"), dropped, at, request)
        case SlowStep(inner, seconds):
            draft = resolve(inner, request)
            return replace(draft, delay=draft.delay + seconds)
        case ForeverStep(inner):
            return resolve(inner, request)
    return resolve(evaluate(step, request), request)


def evaluate(step: Step, request: Request) -> Step:
    """The step that a function of the request returns; any other step as it is."""
    while callable(step):
        name = getattr(step, "__qualname__", repr(step))
        try:
            step = step(request)
        except Exception as problem:
            raise ScriptError(f"The step {name} raised {problem!r}.") from problem
        if step is None:
            raise ScriptError(f"The step {name} returned None. It must return a step.")
    return checked(step)


def shortened(draft: Draft, at: float) -> Draft:
    """The draft with only `at` (0 to 1) of its last block, and never all of it."""
    if not draft.blocks:
        return draft
    last = draft.blocks[-1]
    if isinstance(last, Raw) or (isinstance(last, Think) and last.redacted):
        return draft
    if isinstance(last, Call):
        fragment = _prefix(arguments_text(last), at)
        last = replace(last, args=partial_arguments(fragment), fragment=fragment)
    else:
        last = replace(last, text=_prefix(last.text, at))
    return replace(draft, blocks=(*draft.blocks[:-1], last), partial=True)


def arguments_text(call: Call) -> str:
    """A call's arguments as the model writes them."""
    return json.dumps(call.args, ensure_ascii=False) if call.fragment is None else call.fragment


def _broken(fault: Fault, step: Step | None, at: float, request: Request) -> Draft:
    if step is None:
        return Draft(fault=fault)
    draft = resolve(step, request)
    if not request.stream:  # a reply in one piece arrives whole or not at all
        return Draft(fault=fault, delay=draft.delay)
    draft = replace(draft, fault=replace(fault, midstream=True))
    return draft if at == 1 else shortened(draft, at)


def _prefix(text: str, at: float) -> str:
    return text[: max(0, min(int(len(text) * at), len(text) - 1))]


def partial_arguments(fragment: str) -> JsonObject:
    """As much of the arguments as their text, cut off or invalid, still gives."""
    try:
        value = from_json(fragment.encode(errors="replace"), allow_partial=True)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
