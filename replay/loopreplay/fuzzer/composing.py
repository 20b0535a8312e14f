"""Fitting a move to a request: the step that comes nearest, of those a real API could give."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from loopfakes.blocks import Block, Call, Raw, Text, Think
from loopfakes.checks.resumption import calls_so_far
from loopfakes.conversation import Request
from loopfakes.drafts import resolve
from loopfakes.plausibility import implausibilities
from loopfakes.protocols.base import ServerWork
from loopfakes.stage.answers import answer_text, callable_tools, plain_answer, protocol_named
from loopfakes.steps import CutStep, DropStep, ErrorStep, ReplyStep, Step
from loopfakes.tools.shapes import SUFFIXES
from loopfakes.tools.stand_ins import Toolkit
from loopfakes.tools.tokens import token
from loopreplay.fuzzer.calls import behaviour_of, call_to
from loopreplay.fuzzer.plans import (
    ANSWER,
    BREAKS,
    CUTS,
    FAULTS,
    UNKNOWN_TOOL,
    WITHOUT_CALLS,
    Move,
    Part,
    Ponder,
    Say,
    ServerCall,
    Use,
)
from loopreplay.fuzzer.resuming import CutBlocks, blocks_so_far, within_the_turn

UNKNOWN_NAME = "no_such_tool"
_ALMOST_ALL = 0.99


@dataclass(slots=True)
class Numbering:
    """Keeps each text, each call's arguments and each result apart from all the others."""

    texts: int = 0
    calls: int = 0
    last_call: Call | None = None


class Composer:
    def __init__(self, toolkit: Toolkit, retry_after: float | None = None) -> None:
        self.numbering = Numbering()
        self._toolkit = toolkit
        self._retry_after = retry_after
        self._cut_blocks = CutBlocks()

    def compose(self, wanted: Move, request: Request) -> tuple[Move, Step]:
        """The move as it could be made, and its step."""
        work = protocol_named(request.protocol).server_work(request)
        cut = self._cut_blocks.resumed_by(request)
        move = self._allowed(within_the_turn(wanted, request, cut), request, work)
        if move.ending in FAULTS:
            status = move.status
            return move, ErrorStep(status, self._retry_after) if status else DropStep()
        if move != ANSWER:
            step = self._reply(move, request, work, cut)
            if _is_plausible(step, request):
                self._cut_blocks.note(request, step)
                return move, step
        return ANSWER, self._answer(request, cut)

    def adapted(self, recorded: ReplyStep, request: Request) -> Step | None:
        """A recorded reply, or None if the loop has come to a request that it does not suit."""
        return _simplest(recorded) if _is_plausible(recorded, request) else None

    def _reply(self, move: Move, request: Request, work: ServerWork, cut: Sequence[Block]) -> Step:
        made = [block for part in move.parts for block in self._blocks(part, request, work)]
        summary = [Raw(work.summary)] if move.ending == "compaction" and work.summary else []
        blocks = (*map(Raw, work.owed), *cut, *made, *summary)
        if move.ending == "whole" and calls_so_far(request):
            return ReplyStep(blocks, "tool_use")
        # What was shown of a resumed block cannot be taken back.
        return _ended(replace(move, at=1) if cut and not made else move, blocks)

    def _answer(self, request: Request, cut: Sequence[Block]) -> Step:
        self.numbering.texts += 1
        answer = plain_answer(request, self._toolkit, self.numbering.texts, cut)
        blocks = [
            self._acted(each, Use()) if isinstance(each, Call) and each not in cut else each
            for each in answer.blocks
        ]
        return _simplest(replace(answer, blocks=tuple(blocks)))

    def _allowed(self, move: Move, request: Request, work: ServerWork) -> Move:
        ending = move.ending
        if ending in BREAKS and not request.stream:
            ending = "http-error" if ending == "error-event" else "dropped-connection"
        if ending in FAULTS:
            status = move.status if ending == "http-error" else 0
            return Move((), ending, status=status, outage=move.outage)
        if ending not in ("whole", *BREAKS, *request.latitude.stops):
            ending = "whole"
        parts = [each for part in move.parts if (each := self._allowed_part(part, request, work))]
        if request.latitude.output_schema is not None:  # two texts would not be one JSON value
            parts = [
                each for at, each in enumerate(parts) if each != Say() or each not in parts[:at]
            ]
        uses = [part for part in parts if isinstance(part, Use)]
        if ending in WITHOUT_CALLS:
            uses = []
        elif not request.latitude.parallel_calls:
            del uses[1:]
        if ending == "pause_turn" and not any(isinstance(part, ServerCall) for part in parts):
            return ANSWER
        parts = _in_order(parts, uses, may_wait=ending == "pause_turn" or bool(uses), ending=ending)
        must_answer = request.latitude.output_schema and ending in ("whole", "stop_sequence")
        if (move.parts and not parts) or (must_answer and not uses and Say() not in parts):
            return ANSWER
        return Move(tuple(parts), ending, move.at if ending in (*CUTS, *BREAKS) else 0.5)

    def _allowed_part(self, part: Part, request: Request, work: ServerWork) -> Part | None:
        latitude = request.latitude
        match part:
            case Ponder() if not latitude.thinking:
                return None
            case ServerCall() if work.call is None or latitude.tool_choice != "auto":
                return None
            case Say() if latitude.tool_choice in ("any", "tool"):
                return None
            case Say() if latitude.output_schema is not None:
                return Say()
            case Use():
                return self._allowed_use(part, request)
        return part

    def _allowed_use(self, use: Use, request: Request) -> Use | None:
        tools = callable_tools(request, self._toolkit)
        if not tools:
            return None
        if use.tool == UNKNOWN_TOOL:
            constrained = request.latitude.forced_tool or all(tool.strict for tool in tools)
            return Use() if constrained else Use(UNKNOWN_TOOL)
        use = replace(use, tool=use.tool % len(tools))
        if use.arguments == "invalid-json" and not request.latitude.invalid_json:
            use = replace(use, arguments="absent")
        if self._toolkit.is_real(tools[use.tool].name):  # where a large number is not inert
            return Use(use.tool, "optional" if use.arguments == "large" else use.arguments)
        return use

    def _blocks(self, part: Part, request: Request, work: ServerWork) -> Iterator[Block]:
        match part:
            case Say("empty" | "blank" as kind):
                yield Text("" if kind == "empty" else "\n\n")
            case Say(kind):
                self.numbering.texts += 1
                sentence = f"Reply {self.numbering.texts}: this is what the model had to say."
                yield Text(answer_text(request, sentence + SUFFIXES.get(kind, "")))
            case Ponder(redacted):
                yield Think("" if redacted else "Let me think about this.", redacted)
            case ServerCall(pending):
                found = (work.call, None if pending else work.result)
                yield from (Raw(block) for block in found if block)
            case Use():
                yield self._call(part, request)

    def _call(self, use: Use, request: Request) -> Call:
        if use.tool == UNKNOWN_TOOL:
            # No arguments, since some loops pass them on without looking at the name.
            return self._acted(Call(UNKNOWN_NAME, {}), use)
        tool, last = callable_tools(request, self._toolkit)[use.tool], self.numbering.last_call
        if use.arguments == "repeated" and last and last.name == tool.name:
            return self._acted(last, use)
        self.numbering.last_call = call_to(tool, use.arguments, self.numbering.calls)
        return self._acted(self.numbering.last_call, use)

    def _acted(self, call: Call, use: Use) -> Call:
        self.numbering.calls += 1
        shape = self._toolkit.shape(call.name)
        if shape is None:
            return call
        return replace(call, behaviour=behaviour_of(use, shape, token(self.numbering.calls)))


def _is_plausible(step: Step, request: Request) -> bool:
    draft = resolve(step, request)
    turn = replace(draft, blocks=(*blocks_so_far(request), *draft.blocks))
    return not any(implausibilities(turn, request, protocol_named(request.protocol)))


def _in_order(parts: list[Part], uses: list[Use], *, may_wait: bool, ending: str) -> list[Part]:
    """A model thinks first, and a server call only waits at the end of its own part of a reply."""
    kept: list[Part] = []
    for part in parts:
        if not isinstance(part, Use) or sum(isinstance(each, Use) for each in kept) < len(uses):
            kept.append(part)
    waits = may_wait and ending in ("whole", "pause_turn") and ServerCall(pending=True) in kept
    kept = [part for part in kept if not waits or part != ServerCall(pending=True)]
    kept = [ServerCall() if isinstance(part, ServerCall) else part for part in kept]
    if waits:
        first_use = next((at for at, part in enumerate(kept) if isinstance(part, Use)), len(kept))
        kept.insert(first_use, ServerCall(pending=True))
    thoughts = [at for at, part in enumerate(kept) if isinstance(part, Ponder)]
    if thoughts:
        kept.insert(0, kept.pop(thoughts[0]))
    return kept


def _ended(move: Move, blocks: tuple[Block, ...]) -> Step:
    if move.ending in CUTS and blocks:
        stop = None if move.ending == "max_tokens" else move.ending
        return CutStep(_simplest(ReplyStep(blocks, stop)), min(move.at, _ALMOST_ALL))
    if move.ending in BREAKS:
        inner = _simplest(ReplyStep(blocks))
        if move.ending == "error-event":
            return ErrorStep(529, after=inner, at=move.at)
        return DropStep(inner, move.at, silent=move.ending == "silent-stream")
    return _simplest(ReplyStep(blocks, None if move.ending == "whole" else move.ending))


def _simplest(step: ReplyStep) -> Step:
    """The same step, in the form that reads best in a script."""
    match step:
        case ReplyStep((Text(text),), None, None):
            return text
        case ReplyStep((Call() as call,), None, None):
            return call
    return step
