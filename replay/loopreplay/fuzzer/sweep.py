"""The plans that every run tries before any random one, the most telling first.

A plan often packs several behaviours, since shrinking takes it apart again.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from loopreplay.fuzzer.plans import (
    ANSWER,
    BREAKS,
    CUTS,
    FAULTS,
    UNKNOWN_TOOL,
    Ending,
    Move,
    Part,
    Plan,
    Ponder,
    Say,
    Search,
    Use,
    move,
)
from loopreplay.fuzzer.survey import Survey

_TOOLS_TRIED_FIRST = 3
_UNFINISHED: tuple[Ending, ...] = (*CUTS, "refusal", "schema_enforcement_failed")

TEXT, USE, OTHER, UNKNOWN = Say(), Use(), Use(1), Use(UNKNOWN_TOOL)
THOUGHT, PENDING = Ponder(), Search(pending=True)
CALL, EMPTY = move(USE), move()
CUT_TEXT, CUT_CALL = move(TEXT, ending="max_tokens"), move(TEXT, USE, ending="max_tokens")
REFUSAL = move(TEXT, ending="refusal")
PAUSE = move(TEXT, PENDING, ending="pause_turn")
DROPPED, SILENT, ERROR_EVENT = (move(TEXT, ending=ending) for ending in BREAKS)
OUTAGE, RATE_LIMIT, BAD_REQUEST = (Move((), "http-error", status=code) for code in (529, 429, 400))
DISCONNECT = Move((), "dropped-connection")


def first_calls(survey: Survey) -> list[Plan]:
    """One sound call a plan, from which the checks learn how the loop treats arguments."""
    return _lone_calls(range(min(survey.tool_count, _TOOLS_TRIED_FIRST)))


def sweep(survey: Survey, baseline: Sequence[Move]) -> list[Plan]:
    """`baseline` is a conversation that goes well. Each plan leaves it at some turn."""
    last = tuple(baseline[:-1])
    tools = range(survey.tool_count)
    first_tools, other_tools = tools[:_TOOLS_TRIED_FIRST], tools[_TOOLS_TRIED_FIRST:]
    at_first = [
        *(Plan((each,)) for each in _replies()),
        *_endless(),
        *_for_each_tool(first_tools, survey),
        *_sequences(),
    ]
    at_last = [_after(last, plan) for plan in _endings()]
    between = [
        _after(tuple(baseline[:turn]), plan)
        for plan in _probes()
        for turn in range(1, len(baseline) - 1)
    ]
    later_tools = chain(_lone_calls(other_tools), _for_each_tool(other_tools, survey))
    plans = [*_interleaved(at_first, at_last, between), *later_tools]
    return [plan for plan in dict.fromkeys(plans) if _applies(plan, survey)]


def _lone_calls(tools: range) -> list[Plan]:
    return [Plan((move(Use(tool, kind)),)) for tool in tools for kind in ("required", "optional")]


def _replies() -> Iterator[Move]:
    yield from (move(USE, OTHER), move(USE, USE), move(UNKNOWN), move(USE, OTHER, Use(2)), EMPTY)
    yield from (CUT_TEXT, CUT_CALL, REFUSAL, OUTAGE, RATE_LIMIT, BAD_REQUEST, DISCONNECT)
    yield from (move(USE, UNKNOWN), move(UNKNOWN, USE), move(Use(late=True), USE, USE))
    yield move(*(Use(tool) for tool in (0, 1, 2, 0, 1, 2)))
    for blank in (Say("empty"), Say("blank")):
        yield from (move(blank), move(blank, USE))
    yield from (move(TEXT, USE, TEXT), move(Say("non-ascii"), TEXT))
    yield from (move(TEXT, ending="stop_sequence"), move(ending="stop_sequence"))
    for ending in _UNFINISHED:
        yield from (move(Use(0, "optional"), ending=ending, at=1), move(USE, OTHER, ending=ending))
    yield from (move(ending="refusal"), move(ending="max_tokens"))
    yield from (move(THOUGHT), move(THOUGHT, TEXT), move(THOUGHT, USE))
    yield from (move(THOUGHT, ending="max_tokens"), move(Ponder(redacted=True), USE))
    yield move(THOUGHT, Ponder(redacted=True), TEXT, THOUGHT, USE)
    yield from (move(TEXT, Search(), TEXT), move(Search(), USE), move(PENDING, USE), PAUSE)
    yield move(ending="compaction")
    for ending in BREAKS:
        yield from (move(TEXT, USE, ending=ending), move(USE, ending=ending, at=1))
    yield from (move(ending="silent-stream"), move(THOUGHT, ending="silent-stream"))


def _endless() -> Iterator[Plan]:
    yield from (Plan(cycle=(CALL,)), Plan(cycle=(move(TEXT, USE, OTHER),), varied=True))
    yield Plan(cycle=(move(THOUGHT, USE),), varied=True)
    yield Plan(cycle=(move(Use(value="huge"), Use(1, value="huge")),), varied=True)
    for each in (
        *(EMPTY, CUT_TEXT, CUT_CALL, REFUSAL, OUTAGE, RATE_LIMIT, BAD_REQUEST, DISCONNECT),
        *(move(UNKNOWN), move(Use(0, "invalid-json")), move(THOUGHT), move(Say("blank"))),
        *(DROPPED, SILENT, ERROR_EVENT, move(Search(), ending="pause_turn"), PAUSE),
        *(move(TEXT, ending=CUTS[1]), move(ending="compaction")),
        replace(OUTAGE, status=500),
    ):
        yield Plan(cycle=(each,), varied=True)
    # Two budgets, of which each event resets the other's.
    for each in (CUT_TEXT, EMPTY, OUTAGE, DROPPED, PAUSE, move(Use(error="RuntimeError"))):
        yield Plan(cycle=(CALL, each), varied=True)
    yield from (Plan(cycle=(CUT_TEXT, each), varied=True) for each in (EMPTY, OUTAGE))


def _for_each_tool(tools: range, survey: Survey) -> Iterator[Plan]:
    def packed(*groups: tuple[Use, ...]) -> Plan:
        if survey.parallel_calls:
            return Plan(tuple(move(*group) for group in groups))
        return Plan(tuple(move(use) for group in groups for use in group))

    for tool in tools:
        use, other = Use(tool), Use(tool + 1)
        failing, mute = Use(tool, error="RuntimeError"), Use(tool, error="no-message")
        yield packed((Use(tool, value="empty"),), (mute,), (Use(tool, value="blank"),))
        yield packed(
            (Use(tool, value="huge"), Use(tool, value="non-ascii"), Use(tool, value="none")),
            (Use(tool, value="date"), Use(tool, value="set"), Use(tool, value="bytes")),
        )
        yield packed(
            (failing, Use(tool, error="TypeError"), use),
            (
                Use(tool, error="non-ascii"),
                Use(tool, error="huge"),
                Use(tool, error="TimeoutError"),
            ),
        )
        yield packed(
            (Use(tool, "missing"), Use(tool, "mistyped"), other),
            (Use(tool, "extra"), Use(tool, "invalid-json"), Use(tool, "null")),
        )
        yield packed(
            (Use(tool, "optional"), use, Use(tool, "repeated")),
            (Use(tool, "falsy"), Use(tool, "reordered"), Use(tool, "non-ascii")),
        )
        yield packed((Use(tool, late=True), other), (other, Use(tool, value="empty"), other))
        yield Plan((move(Use(tool, "optional"), ending="max_tokens", at=1),))
        yield from (Plan(cycle=(move(each),), varied=True) for each in (use, failing))


def _sequences() -> Iterator[Plan]:
    for setback in (OUTAGE, BAD_REQUEST, DISCONNECT, DROPPED, SILENT, CUT_CALL, REFUSAL, EMPTY):
        yield Plan((CALL, setback))
    for setback in (REFUSAL, OUTAGE, EMPTY, CUT_TEXT, CALL):
        yield Plan((PAUSE, setback))
    yield from (Plan((CALL,), (OUTAGE,)), Plan((CALL,), (DROPPED,)), Plan((CALL, CUT_TEXT, CALL)))
    yield Plan((move(PENDING, USE), REFUSAL))
    yield Plan((move(THOUGHT, TEXT, ending="max_tokens"), move(THOUGHT, USE)))
    yield Plan((CALL, move(Use(0, "repeated")), ANSWER, move(Use(0, "repeated"))))
    # Trimming goes wrong at one length of the history, or at every other one.
    yield from (Plan((*[CALL] * count, ANSWER), (CALL,), varied=True) for count in (1, 2))


def _endings() -> Iterator[Plan]:
    """Only the last turn's answer is returned, so these matter most there."""
    for ending in (*_UNFINISHED, *BREAKS, "server_timeout"):
        yield Plan((move(TEXT, ending=ending),))
    yield from (Plan((each,)) for each in (CUT_CALL, PAUSE, EMPTY, move(THOUGHT, TEXT)))
    yield Plan((move(TEXT, Search(), ending="pause_turn"),))
    yield Plan((move(TEXT, ending="silent-stream", at=1),))
    yield from (
        Plan(cycle=(each,), varied=True) for each in (CALL, CUT_TEXT, PAUSE, SILENT, DROPPED)
    )
    yield from (Plan((CUT_TEXT, each)) for each in (REFUSAL, EMPTY, OUTAGE, CALL))
    yield from (Plan((CALL, each)) for each in (CUT_TEXT, OUTAGE))


def _probes() -> Iterator[Plan]:
    for each in (move(USE, OTHER), CUT_CALL, OUTAGE, move(Use(error="RuntimeError")), EMPTY):
        yield Plan((each,))
    yield from (Plan((each,)) for each in (move(UNKNOWN), REFUSAL, DROPPED))
    yield Plan(cycle=(CALL,), varied=True)


def _after(prefix: tuple[Move, ...], plan: Plan) -> Plan:
    return replace(plan, moves=(*prefix, *plan.moves))


def _interleaved(*lists: list[Plan]) -> list[Plan]:
    """Evenly, so that a small budget gets the start of each."""
    ranked = [(at / len(plans), plan) for plans in lists for at, plan in enumerate(plans)]
    return [plan for _, plan in sorted(ranked, key=lambda pair: pair[0])]


def _applies(plan: Plan, survey: Survey) -> bool:
    endings = {"whole", *FAULTS, *survey.stops, *(BREAKS if survey.streams else ())}
    moves = (*plan.moves, *plan.cycle)
    parts = [part for each in moves for part in each.parts]
    return all(each.ending in endings for each in moves) and all(_can(p, survey) for p in parts)


def _can(part: Part, survey: Survey) -> bool:
    if isinstance(part, Use):
        acts = part.value != "plain" or part.error is not None
        return survey.tool_count > 0 and (survey.stand_ins or not acts)
    if isinstance(part, Ponder):
        return survey.thinks
    return survey.server_tools or not isinstance(part, Search)
