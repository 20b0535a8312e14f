"""One whole run, from the user's options to a report."""

from __future__ import annotations

import os
import secrets
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from loopfakes.checks import BUILT_IN, Check, named_checks
from loopfakes.errors import InputError
from loopfakes.script import Script
from loopfakes.skipping import skipped
from loopfakes.stage.rehearsal import Raises, all_checks, exception_types
from loopfakes.tools.stand_ins import Toolkit
from loopfakes.tools.targets import Tools, find_targets
from loopfakes.trace import printable
from loopfakes.transcript import Terms, Transcript
from loopreplay.fuzzer.adversary import Setting
from loopreplay.fuzzer.composing import UNKNOWN_NAME
from loopreplay.fuzzer.coverage import Coverage
from loopreplay.fuzzer.database import SavedPlans
from loopreplay.fuzzer.recordings import recorded_steps
from loopreplay.fuzzer.report import Failure, Report
from loopreplay.fuzzer.search import Budget, Counterexample, Search
from loopreplay.fuzzer.trials import TOO_MANY_REQUESTS, Play, Referee, Trial, is_finding_id


@dataclass(frozen=True, slots=True)
class Options:
    """The keyword arguments of `fuzz`."""

    tools: Tools = ()
    real_tools: Tools | str = ()
    samples: Mapping[str, Any] | None = None
    raises: Raises = ()
    max_requests: int = 50
    token_budget: int | None = None
    examples: int = 200
    seed: int | None = None
    start: str | os.PathLike[str] | Transcript | None = None
    checks: Sequence[Check] = ()
    skip: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("max_requests", "examples", "token_budget"):
            value = getattr(self, name)
            if (type(value) is not int or value < 1) and (name, value) != ("token_budget", None):
                raise InputError(f"{name} must be a whole number above 0, not {value!r}.")
        if self.seed is not None and type(self.seed) is not int:
            raise InputError(f"seed must be a whole number, not {self.seed!r}.")

    def for_fake_model(self) -> dict[str, Any]:
        """The limits of the run, as arguments of a regression test's `FakeModel`."""
        own = named_checks(self.checks).keys() - BUILT_IN.keys()
        skip = [name for name in self.skip if name not in own]
        endless = {"bounded", TOO_MANY_REQUESTS} & set(skip)
        return {"max_requests": None if endless else self.max_requests, "skip": skip}

    def chosen_seed(self) -> int:
        if self.seed is not None:
            return self.seed
        return 0 if os.environ.get("CI") else secrets.randbelow(1_000_000)


class Subject(Protocol):
    """The loop under test: a function in this process, or a program."""

    name: str  # stays the same from run to run
    outer_scripts: Sequence[Script]
    retry_after: float | None
    cautions: list[str]

    def prepared(self, toolkit: Toolkit) -> AbstractContextManager[Play]: ...

    def regression_test(self, trial: Trial, options: Options) -> str: ...


@dataclass(slots=True)
class Results:
    """What one worker found. Apart from the transcripts, it can be pickled."""

    seed: int
    coverage: Coverage
    sweep_size: int
    failures: list[Failure]
    cautions: list[str]  # notes that are also warnings
    transcripts: dict[str, Transcript] = field(default_factory=dict)  # by a failure's id


def explore(
    subject: Subject, options: Options, budget: Budget, on_example: Callable[[], None]
) -> Results:
    checks = all_checks(options.checks)
    skip = skipped(options.skip, also=checks)
    toolkit = Toolkit(find_targets(options.tools), options.real_tools, options.samples)
    recording = () if options.start is None else recorded_steps(options.start, toolkit)
    setting = Setting(toolkit, recording, subject.outer_scripts, retry_after=subject.retry_after)
    terms = Terms(options.max_requests, options.token_budget, exception_types(options.raises))
    if options.token_budget is None:
        del checks["token-budget"]
    saved = SavedPlans(subject.name, replay=options.seed is None)

    with warnings.catch_warnings(), subject.prepared(toolkit) as play:
        # The report names each rule once, and under `-W error` a warning would pass for a crash.
        warnings.simplefilter("ignore")
        search = Search(Referee(play, setting, terms, checks, skip), budget, saved, on_example)
        search.run()

    if not search.coverage.requests and not search.found and budget.share:
        raise InputError(
            "The scenario sent no model request, so there was nothing to fuzz. It must run the "
            "loop when it is called, through Anthropic's or OpenAI's API."
        )
    if uncalled := [name for name, may in search.survey.offered.items() if not may]:
        note = f"Never called, for lack of a stand-in in tools=: {printable(', '.join(uncalled))}."
        search.coverage.notes[note] = None
    failures = [_failure(each, subject, options) for each in search.found.values()]
    transcripts = {key: each.trial.transcript for key, each in search.found.items()}
    return Results(
        budget.seed, search.coverage, search.sweep_size, failures, subject.cautions, transcripts
    )


def summarise(results: Sequence[Results], options: Options) -> tuple[Report, list[str]]:
    """The report, and those of its notes that deserve a warning."""
    coverage = Coverage()
    shortest: dict[str, Failure] = {}
    for result in results:
        coverage.merge(result.coverage)
    for failure in sorted((each for result in results for each in result.failures), key=_rank):
        shortest.setdefault(failure.id, failure)
    cautions = list(dict.fromkeys(each for result in results for each in result.cautions))
    skip = options.skip
    if coverage.examples == options.examples >= results[0].sweep_size:
        stale = [name for name in skip if is_finding_id(name) and name not in coverage.excused]
        cautions += [f"{name} is skipped, but no longer occurs. Take it out." for name in stale]
    idle = sorted(coverage.called - coverage.ran - {UNKNOWN_NAME})
    if not shortest and not coverage.finished:
        cautions.append(
            "The loop gave up every time, so this pass shows little. If it only ends on a "
            "particular call, pass a conversation that has one as start=."
        )
    elif not shortest and idle and not coverage.ran:
        cautions.append("The loop never ran a tool, so this pass shows little. Does it work?")
    notes = [*coverage.notes, *cautions]
    if idle:
        notes.append(f"Called, but never run by the loop: {printable(', '.join(idle))}.")
    if not shortest and (sweep_size := results[0].sweep_size) > options.examples:
        notes.append(f"The systematic sweep of this loop needs examples={sweep_size}.")
    not_checked = coverage.not_checked | {
        name: "skipped" for name in skip if name in all_checks(options.checks)
    }
    report = Report(
        coverage.examples,
        coverage.requests,
        results[0].seed,
        dict(sorted(coverage.tried.items(), key=lambda pair: (-pair[1], pair[0]))),
        not_checked,
        notes,
        list(shortest.values()),
    )
    return report, cautions


def _rank(failure: Failure) -> tuple[bool, int]:
    return not failure.recurs, failure.replies


def _failure(counterexample: Counterexample, subject: Subject, options: Options) -> Failure:
    trial, finding = counterexample.trial, counterexample.trial.finding
    assert finding is not None
    message, script = finding.describe(trial.transcript), subject.regression_test(trial, options)
    return Failure(finding.check, finding.id, trial.replies, message, script, counterexample.recurs)
