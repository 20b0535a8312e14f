"""One worker's run: the search, set up from the user's options, and what it found."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol

from loopfakes.errors import InputError
from loopfakes.script import Script
from loopfakes.skipping import skipped
from loopfakes.stage.rehearsal import all_checks, exception_types
from loopfakes.tools.stand_ins import Toolkit
from loopfakes.tools.targets import find_targets
from loopfakes.transcript import Terms, Transcript
from loopreplay.fuzzer.adversary import Setting
from loopreplay.fuzzer.coverage import Coverage
from loopreplay.fuzzer.database import SavedPlans
from loopreplay.fuzzer.options import Options
from loopreplay.fuzzer.recordings import recorded_steps
from loopreplay.fuzzer.report import Failure
from loopreplay.fuzzer.search import Budget, Counterexample, Search
from loopreplay.fuzzer.trials import Play, Referee, Trial


class Subject(Protocol):
    """The loop under test: a function in this process, or a program."""

    name: str  # stays the same from run to run
    outer_scripts: Sequence[Script]
    retry_after: float | None
    cautions: list[str]
    input_complaint: str  # if `input()` went unanswered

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
    input_complaint: str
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
        advice = subject.input_complaint or (
            "It must run the loop when it is called, through Anthropic's or OpenAI's API."
        )
        raise InputError(
            f"The scenario sent no model request, so there was nothing to fuzz. {advice}"
        )
    search.coverage.offered = search.survey.offered
    search.coverage.stood_in = {target.name for target in toolkit.targets}
    failures = [_failure(each, subject, options) for each in search.found.values()]
    transcripts = {key: each.trial.transcript for key, each in search.found.items()}
    return Results(
        budget.seed,
        search.coverage,
        search.sweep_size,
        failures,
        subject.cautions,
        subject.input_complaint,
        transcripts,
    )


def _failure(counterexample: Counterexample, subject: Subject, options: Options) -> Failure:
    trial, finding = counterexample.trial, counterexample.trial.finding
    assert finding is not None
    message, script = finding.describe(trial.transcript), subject.regression_test(trial, options)
    return Failure(finding.check, finding.id, trial.replies, message, script, counterexample.recurs)
