"""The order of a run: a plain conversation, saved failures, the survey, the sweep, random plans."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from loopfakes.errors import Hang
from loopfakes.stage.answers import no_tool_to_call
from loopfakes.stage.clock import real_now
from loopfakes.stage.watchdog import Patience
from loopreplay.fuzzer.coverage import Coverage
from loopreplay.fuzzer.database import SavedPlans
from loopreplay.fuzzer.plans import Move, Plan
from loopreplay.fuzzer.shrinking import shrink
from loopreplay.fuzzer.survey import Survey
from loopreplay.fuzzer.sweep import final_calls, lone_call, long_run, surveyed_tools, sweep
from loopreplay.fuzzer.trials import HANG, Referee, Trial

_REPLAYS_TO_CONFIRM = 3
_SHRINKS_FOR_ONE_FINDING = 4
_HANGS_BEFORE_STOPPING = 3  # each costs time, and may leave a thread behind
_RESTING_ON_ARGUMENTS = ("run-once:arguments", "right-result:other-run")


@dataclass(frozen=True, slots=True)
class Budget:
    examples: int
    seed: int
    worker: int = 0
    workers: int = 1

    @property
    def share(self) -> int:
        return len(range(self.worker, self.examples, self.workers))


@dataclass(frozen=True, slots=True)
class Counterexample:
    trial: Trial
    recurs: bool = True


class Search:
    def __init__(
        self, referee: Referee, budget: Budget, saved: SavedPlans, on_example: Callable[[], None]
    ) -> None:
        self.found: dict[str, Counterexample] = {}
        self.coverage = Coverage()
        self.survey = Survey(referee.setting.toolkit)
        self.sweep_size = 0
        self._referee = referee
        self._budget = budget
        self._saved = saved
        self._on_example = on_example
        self._quickest = math.inf  # the seconds of any conversation so far
        self._calibrated = False
        self._plain: Trial | None = None
        self._shrinks: Counter[str] = Counter()
        self._hangs = 0
        self._spoilt = False  # state from one conversation leaks into the next

    def run(self) -> None:
        tried = self._look_around()
        for plan in self._plans(tried):
            if self._is_over():
                break
            self._record(self._play(plan))
        for counterexample in self.found.values():
            self._saved.add(counterexample.trial.plan)

    def _is_over(self) -> bool:
        stuck = HANG in self.found and self._hangs >= _HANGS_BEFORE_STOPPING
        dead = bool(self.found) and not self.coverage.requests  # it fails before any request
        return stuck or dead or self._spoilt or self.coverage.examples >= self._budget.share

    def _look_around(self) -> set[Plan]:
        """Play what the survey needs. Every worker does, and the first counts it."""
        survey, tried = self.survey, set()

        def look(plan: Plan) -> Trial:
            tried.add(plan)
            trial = self._play(plan)
            if survey.offered and not any(survey.offered.values()):
                raise no_tool_to_call(list(survey.offered))
            if self._budget.worker == 0:
                self._record(trial)
            return trial

        recording = range(len(self._referee.setting.recording))
        plain = self._plain = look(Plan(tuple(Move(recorded=at) for at in recording)))
        survey.note_baseline(plain)
        for plan in self._saved.fetch() if self._budget.worker == 0 else ():
            if not self._is_over():
                self._record(self._play(plan))
                self._saved.remove(plan)  # if it still fails, it is saved again at the end
        for tool in surveyed_tools(survey):
            if not self._is_over():
                survey.note_lone_call(tool, look(lone_call(survey, tool)))
        for plan in final_calls(survey, plain.plan) if not plain.finished else ():
            if not self._is_over() and (trial := look(plan)).finished and not trial.finding:
                survey.note_baseline(trial)
                break
        if survey.tool_count and not self._is_over():
            survey.note_long_run(look(long_run(survey)))
        return tried

    def _plans(self, tried: set[Plan]) -> Iterator[Plan]:
        budget = self._budget
        swept = [plan for plan in sweep(self.survey) if plan not in tried]
        self.sweep_size = len(tried) + len(swept)
        # In turns, which the first worker sits out until the others have done as much as it has.
        owners = (
            worker
            for turn in itertools.count()
            for worker in range(int(turn < len(tried)), budget.workers)
        )
        yield from (plan for plan in swept if next(owners) == budget.worker)
        if not self._is_over():
            yield from self._random_plans({*tried, *swept})

    def _random_plans(self, tried: set[Plan]) -> Iterator[Plan]:
        from loopreplay.fuzzer.strategies import drawn_plans, plans  # a slow import

        survey, budget = self.survey, self._budget
        strategy = plans(survey.endings, survey.tool_count)
        seed = budget.seed * budget.workers + budget.worker
        wanted = budget.share - self.coverage.examples
        for number, drawn in enumerate(drawn_plans(strategy, seed, wanted)):
            prefix = survey.baseline[: number % max(len(survey.baseline), 1)]
            plan = replace(drawn, moves=(*prefix, *drawn.moves))
            if plan not in tried:
                tried.add(plan)
                yield plan

    def _patience(self, *, expecting_a_hang: bool = False) -> Patience:
        """A loop that is known to hang is given little time, though more than it needs."""
        if not (expecting_a_hang or HANG in self.found or HANG in self.coverage.excused):
            return Patience()
        limit = min(max(0.5, 10 * self._quickest), Patience().idle)
        return Patience(deadlock=0.05, idle=limit, cpu=limit)

    def _play(self, plan: Plan, patience: Patience | None = None) -> Trial:
        began = real_now()
        trial = self._referee.try_plan(plan, patience or self._patience())
        if not isinstance(trial.transcript.outcome, Hang):
            self._quickest = min(self._quickest, real_now() - began)
        for served in trial.served:
            self.survey.note(served.request)
        return trial

    def _record(self, trial: Trial) -> None:
        if trial.finding and trial.finding.id in _RESTING_ON_ARGUMENTS and not self._calibrated:
            self._calibrate()
            trial = self._referee.judged_again(trial)
        self.coverage.add(trial)
        self._on_example()
        if (finding := trial.finding) is None:
            return
        self._hangs += finding.id == HANG
        known = self.found.get(finding.id)
        if known is None or self._may_improve_on(known.trial, trial, finding.id):
            self._shrinks[finding.id] += 1
            found = self._pin_down(trial, finding.id)
            if found and (known is None or _rank(found) < _rank(known)):
                self.found[finding.id] = found

    def _calibrate(self) -> None:
        """An argument that the loop caps or fixes can look like one taken from another call.

        Calls made alone, with extreme values, show the checks which ones it rewrites.
        """
        self._calibrated = True
        for tool in range(self.survey.tool_count):
            for arguments in ("large", "falsy"):
                self._play(lone_call(self.survey, tool, arguments))

    def _may_improve_on(self, best: Trial, trial: Trial, finding_id: str) -> bool:
        worth_trying = best.replies > 1 and self._shrinks[finding_id] < _SHRINKS_FOR_ONE_FINDING
        return trial.replies < best.replies or (worth_trying and finding_id != HANG)

    def _pin_down(self, trial: Trial, finding_id: str) -> Counterexample | None:
        def attempt(plan: Plan, patience: Patience) -> Trial | None:
            again = self._referee.try_plan(plan, patience)
            return again if again.finding and again.finding.id == finding_id else None

        patience = self._patience(expecting_a_hang=finding_id == HANG)
        if self._state_leaks(patience):
            self._spoilt = True
            return Counterexample(trial, recurs=False)
        smallest = shrink(trial, lambda plan: attempt(plan, patience))
        for plan in dict.fromkeys([smallest.plan, trial.plan]):
            for _ in range(_REPLAYS_TO_CONFIRM):
                if confirmed := attempt(plan, Patience()):
                    return Counterexample(confirmed)
        if finding_id == HANG:  # the machine may have stalled
            note = "A conversation seemed to hang, but ended when played again."
            self.coverage.notes[note] = None
            return None
        return Counterexample(trial, recurs=False)

    def _state_leaks(self, patience: Patience) -> bool:
        """Whether the conversation that went well has come to fail, or to start differently."""
        before = self._plain
        if before is None or before.finding or not before.served:
            return False
        now = self._referee.try_plan(before.plan, patience)
        if now.finding and now.finding.id == HANG:
            now = self._referee.try_plan(before.plan, Patience())
        lengths = {len(each.served[0].request.messages) for each in (before, now) if each.served}
        return now.finding is not None or len(lengths) > 1


def _rank(counterexample: Counterexample) -> tuple[bool, int]:
    return not counterexample.recurs, counterexample.trial.replies
