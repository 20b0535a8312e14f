"""Random plans, from Hypothesis. Each choice shrinks towards a plain, fault-free reply."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import count
from typing import get_args

from hypothesis import HealthCheck, Phase, Verbosity, given, seed, settings
from hypothesis import strategies as st
from hypothesis.internal.conjecture.providers import HypothesisProvider

from loopfakes.patching import patch
from loopfakes.tools.shapes import ValueKind
from loopreplay.fuzzer.plans import (
    ANSWER,
    BREAKS,
    FAULTS,
    UNKNOWN_TOOL,
    ArgumentsKind,
    Ending,
    ErrorKind,
    Move,
    Part,
    Plan,
    Ponder,
    Say,
    Search,
    TextKind,
    Use,
)

ALL_ENDINGS: tuple[Ending, ...] = get_args(Ending)
ENDINGS_WITHOUT_FAULTS = tuple(each for each in ALL_ENDINGS if each not in (*BREAKS, *FAULTS))

_LARGEST_BATCH = 500


def plans(endings: Collection[str] = ALL_ENDINGS, tool_count: int = 12) -> st.SearchStrategy[Plan]:
    # A draw costs about as much as a tenth of a request, so each picks a whole part or ending.
    tools = range(max(tool_count, 1))
    uses = st.one_of(
        st.sampled_from([Use(tool) for tool in tools]),
        st.sampled_from([use for tool in tools for use in _unusual_uses(tool)]),
    )
    others: list[Part] = [Say(kind) for kind in get_args(TextKind)]
    others += [Ponder(), Say(), Ponder(redacted=True), Search(), Search(pending=True)]
    parts = st.lists(uses | st.sampled_from(others), max_size=4).map(tuple)
    moves = st.one_of(
        st.just(ANSWER),
        st.lists(uses, min_size=1, max_size=3).map(lambda drawn: Move(tuple(drawn))),
        parts.map(Move),
        st.tuples(parts, st.sampled_from(list(_ended(endings)))).map(
            lambda pair: Move(pair[0], pair[1].ending, pair[1].at, pair[1].status, pair[1].outage)
        ),
    )
    cycles = st.just(()) | st.lists(moves, max_size=2).map(tuple)
    return st.builds(Plan, st.lists(moves, max_size=12).map(tuple), cycles, st.booleans())


def drawn_plans(strategy: st.SearchStrategy[Plan], first_seed: int, wanted: int) -> Iterator[Plan]:
    """An endless supply, drawn in batches so that no conversation runs inside Hypothesis."""
    for number in count():
        yield from _batch(strategy, f"{first_seed} {number}", min(wanted + 20, _LARGEST_BATCH))


def _batch(strategy: st.SearchStrategy[Plan], key: str, size: int) -> list[Plan]:
    drawn: list[Plan] = []

    @seed(key)
    @settings(
        max_examples=size,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @given(strategy)
    def collect(plan: Plan) -> None:
        drawn.append(plan)

    with ExitStack() as stack:
        # Hypothesis mixes in literals from whichever modules are loaded, and a seed would then
        # give other plans to a test that is run alone.
        if "_maybe_draw_constant" in vars(HypothesisProvider):
            patch(stack, HypothesisProvider, "_maybe_draw_constant", lambda *_, **__: None)
        collect()
    return drawn[::-1]  # Hypothesis starts with the simplest, which the sweep has tried


def _unusual_uses(tool: int) -> Iterator[Use]:
    yield from (Use(tool, arguments) for arguments in get_args(ArgumentsKind))
    yield from (Use(tool, value=value) for value in get_args(ValueKind))
    yield from (Use(tool, error=error) for error in get_args(ErrorKind))
    yield from (Use(tool, late=True), Use(UNKNOWN_TOOL))


def _ended(endings: Collection[str]) -> Iterator[Move]:
    for ending in (each for each in ALL_ENDINGS if each in endings):
        if ending == "http-error":
            yield from (Move((), ending, status=status) for status in (529, 429, 500, 400, 403))
        if ending in FAULTS:
            yield from (Move((), ending, outage=outage) for outage in (False, True))
        else:
            yield from (Move((), ending, at) for at in (0.5, 1, 0.25))
