"""The order of a run: saved failures, a plain conversation, the sweep, then random plans."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from loopfakes.stage.answers import no_tool_to_call
from loopfakes.stage.watchdog import Patience
from loopreplay.fuzzer.coverage import Coverage
from loopreplay.fuzzer.database import SavedPlans
from loopreplay.fuzzer.plans import ANSWER, BREAKS, FAULTS, Move, Plan
from loopreplay.fuzzer.shrinking import shrink
from loopreplay.fuzzer.survey import Survey
from loopreplay.fuzzer.sweep import first_calls, sweep
from loopreplay.fuzzer.trials import HANG, Referee, Trial

_REPLAYS_TO_CONFIRM = 3
_SHRINKS_FOR_ONE_FINDING = 4
_HANGS_BEFORE_STOPPING = 3  # each costs time, and may leave a thread behind
_LONGEST_BASELINE = 40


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
        self.survey = Survey()
        self.sweep_size = 0
        self._referee = referee
        self._budget = budget
        self._saved = saved
        self._on_example = on_example
        self._patience = self._haste = Patience()
        self._plain: Trial | None = None
        self._shrinks: Counter[str] = Counter()
        self._hangs = 0
        self._spoilt = False  # state from one conversation leaks into the next

    def run(self) -> None:
        for plan in self._plans():
            if self._is_over():
                break
            self._examine(plan)
        for counterexample in self.found.values():
            self._saved.add(counterexample.trial.plan)

    def _is_over(self) -> bool:
        stuck = HANG in self.found and self._hangs >= _HANGS_BEFORE_STOPPING
        return stuck or self._spoilt or self.coverage.examples >= self._budget.share

    def _plans(self) -> Iterator[Plan]:
        budget, saved = self._budget, self._saved.fetch()
        baseline = self._look_around()
        if budget.worker == 0:
            for plan in saved:
                yield plan
                self._saved.remove(plan)  # if it still fails, it is saved again at the end
        opening = first_calls(self.survey)
        for plan in opening:  # every worker learns from these, and the first counts them
            if budget.worker == 0:
                yield plan
            else:
                self._play(plan)
        swept = [plan for plan in sweep(self.survey, baseline) if plan not in opening]
        self.sweep_size = 1 + len(opening) + len(swept)
        yield from swept[budget.workers - 1 - budget.worker :: budget.workers]
        yield from self._random_plans(baseline, {Plan(), *opening, *swept})

    def _look_around(self) -> list[Move]:
        """Play the conversation that goes well, and return its moves."""
        recorded = [Move(recorded=at) for at in range(len(self._referee.setting.recording))]
        plan, began = Plan(tuple(recorded)), time.perf_counter()
        plain = self._play(plan)
        # A loop that is known to hang is given little time, but more than it has ever needed.
        limit = max(0.5, 3 * (time.perf_counter() - began) * (plain.finding is None))
        self._haste = Patience(deadlock=0.05, idle=limit, cpu=limit)
        if self.survey.offered and not any(self.survey.offered.values()):
            raise no_tool_to_call(list(self.survey.offered))
        if self._budget.worker == 0:
            self._record(plain)
        self._plain = plain
        answers = min(len(plain.served), _LONGEST_BASELINE) - len(recorded)
        return [*recorded, *[ANSWER] * answers]

    def _random_plans(self, baseline: list[Move], tried: set[Plan]) -> Iterator[Plan]:
        if self._is_over():
            return
        from loopreplay.fuzzer.strategies import ALL_ENDINGS, drawn_plans, plans  # a slow import

        possible = {"whole", *FAULTS, *self.survey.stops, *(BREAKS if self.survey.streams else ())}
        strategy = plans([each for each in ALL_ENDINGS if each in possible], self.survey.tool_count)
        seed = self._budget.seed * self._budget.workers + self._budget.worker
        wanted = self._budget.share - self.coverage.examples
        for number, drawn in enumerate(drawn_plans(strategy, seed, wanted)):
            prefix = baseline[: number % max(len(baseline), 1)]
            plan = replace(drawn, moves=(*prefix, *drawn.moves))
            if plan not in tried:
                tried.add(plan)
                yield plan

    def _examine(self, plan: Plan) -> None:
        self._record(self._play(plan))

    def _play(self, plan: Plan) -> Trial:
        trial = self._referee.try_plan(plan, self._patience)
        for served in trial.served:
            self.survey.note(served.request, self._referee.setting.toolkit)
        return trial

    def _record(self, trial: Trial) -> None:
        self.coverage.add(trial)
        self._on_example()
        if any(each.id == HANG for each in trial.verdict.excused):
            self._patience = self._haste
        if (finding := trial.finding) is None:
            return
        self._hangs += finding.id == HANG
        known = self.found.get(finding.id)
        if known is None or self._may_improve_on(known.trial, trial, finding.id):
            self._shrinks[finding.id] += 1
            found = self._pin_down(trial, finding.id)
            if found and (known is None or _rank(found) < _rank(known)):
                self.found[finding.id] = found
        if HANG in self.found:
            self._patience = self._haste

    def _may_improve_on(self, best: Trial, trial: Trial, finding_id: str) -> bool:
        worth_trying = best.replies > 1 and self._shrinks[finding_id] < _SHRINKS_FOR_ONE_FINDING
        return trial.replies < best.replies or (worth_trying and finding_id != HANG)

    def _pin_down(self, trial: Trial, finding_id: str) -> Counterexample | None:
        def attempt(plan: Plan, patience: Patience) -> Trial | None:
            again = self._referee.try_plan(plan, patience)
            return again if again.finding and again.finding.id == finding_id else None

        patience = self._haste if finding_id == HANG else self._patience
        if self._state_leaks(patience):
            self._spoilt = True
            return Counterexample(trial, recurs=False)
        smallest = shrink(trial, lambda plan: attempt(plan, patience))
        for plan in dict.fromkeys([smallest.plan, trial.plan]):
            for _ in range(_REPLAYS_TO_CONFIRM):
                if confirmed := attempt(plan, Patience()):
                    return Counterexample(confirmed)
        if finding_id == HANG:  # the machine may have stalled
            self.coverage.notes["A conversation seemed to hang, but ended when played again."] = (
                None
            )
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
