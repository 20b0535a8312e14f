"""A scenario, played once against a script under the fuzzer's conditions and checks."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Iterable

from loopfakes.checks import BUILT_IN, Check, judge, named_checks
from loopfakes.conversation import Request
from loopfakes.engine import Engine
from loopfakes.errors import InputError, LoopWarning
from loopfakes.script import Script
from loopfakes.stage.answers import plain_answer
from loopfakes.stage.player import Scenario
from loopfakes.stage.stage import staged
from loopfakes.stage.watchdog import Patience
from loopfakes.steps import Step
from loopfakes.tools.stand_ins import Toolkit
from loopfakes.trace import printable

Raises = type[BaseException] | Iterable[type[BaseException]]


def exception_types(raises: Raises) -> tuple[type[BaseException], ...]:
    kinds = tuple(raises) if isinstance(raises, tuple | list | set | frozenset) else (raises,)
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise InputError(f"raises= takes exception classes, but got {kind!r}.")
    return kinds


def all_checks(own: Check | Iterable[Check]) -> dict[str, Check]:
    return {**BUILT_IN, **named_checks([own] if callable(own) or isinstance(own, str) else own)}


def rehearse(
    scenario: Scenario,
    engine: Engine,
    script: Script,
    toolkit: Toolkit,
    checks: dict[str, Check],
    skip: Collection[str],
) -> None:
    """Raises `LoopFailure` for the first check that fails."""
    __tracebackhide__ = True
    numbers = itertools.count(101)  # apart from those in a counterexample

    def answer(request: Request) -> Step:
        return plain_answer(request, toolkit, next(numbers))

    # A repaired loop may well ask for more replies than the faulty one did, or for fewer.
    script.leftovers_excused = True
    with script.falling_back_on(answer), staged(toolkit) as stage:
        stage.play(engine, scenario, Patience())
    if finding := judge(engine.transcript, checks, skip).finding:
        outcome = engine.transcript.outcome
        engine.failure = finding.failure(engine.transcript)
        raise engine.failure from (outcome if finding.check == "no-crash" else None)
    transcript, complaint = engine.transcript, stage.keyboard.complaint
    stood_in = {name for name in transcript.tool_names if toolkit.target_for(name)}
    idle = stood_in - {run.name for run in transcript.runs}
    if complaint and (idle or not transcript.requests):
        what = f"never ran {printable(', '.join(sorted(idle)))}" if idle else "sent no request"
        warnings.warn(f"The loop {what}. {complaint}", LoopWarning, stacklevel=3)
