"""What the conversations of a run came to cover."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from loopreplay.fuzzer.doubts import Doubt, doubts_in
from loopreplay.fuzzer.objections import objected_to
from loopreplay.fuzzer.plans import behaviours
from loopreplay.fuzzer.trials import TOO_MANY_REQUESTS, Trial


@dataclass(slots=True)
class Coverage:
    examples: int = 0
    requests: int = 0
    finished: int = 0  # the conversations in which the scenario returned
    tried: Counter[str] = field(default_factory=Counter)  # in how many conversations
    excused: set[str] = field(default_factory=set)  # the ids of skipped findings that occurred
    ran: set[str] = field(default_factory=set)  # the tools that the loop ran
    called: set[str] = field(default_factory=set)  # those with a stand-in that the model called
    refused: set[str] = field(default_factory=set)  # those left unrun for their arguments
    offered: dict[str, bool] = field(default_factory=dict)  # whether each tool may be called
    stood_in: set[str] = field(default_factory=set)  # the names in tools=
    doubts: dict[str, Doubt] = field(default_factory=dict)  # the earliest, by the rule's id
    notes: dict[str, None] = field(default_factory=dict)
    _unchecked: Counter[str] = field(default_factory=Counter)
    _reasons: dict[str, str] = field(default_factory=dict)
    _lasting: dict[str, str] = field(default_factory=dict)

    @property
    def not_checked(self) -> dict[str, str]:
        """The checks that never had their evidence, or that lack a part of it for good."""
        never = {name for name, count in self._unchecked.items() if count == self.examples}
        return {name: why for name, why in self._reasons.items() if name in never} | self._lasting

    def add(self, trial: Trial) -> None:
        self.examples += 1
        self.requests += trial.transcript.exchange_count
        self.finished += trial.finished
        moves = {served.move for served in trial.served}
        self.tried.update({name for move in moves for name in behaviours(move)})
        if trial.plan.cycle and len(trial.served) > len(trial.plan):
            self.tried["never stopping"] += 1
        self.ran.update(run.name for run in trial.transcript.runs)
        self.called.update(call.name for call in trial.transcript.calls if call.behaviour)
        if idle := (self.called - self.ran - self.refused) & {*trial.transcript.tool_names}:
            self.refused |= objected_to(trial.transcript, idle)
        self.excused.update(*(finding.names for finding in trial.verdict.excused))
        if trial.had_to_finish:
            self.excused.add(TOO_MANY_REQUESTS)
        for name, reason in trial.verdict.unchecked.items():
            self._unchecked[name] += 1
            self._reasons[name] = str(reason)
            if reason.lasting:
                self._lasting[name] = str(reason)
        self._add_doubts(doubts_in(trial))

    def merge(self, other: Coverage) -> None:
        self.examples += other.examples
        self.requests += other.requests
        self.finished += other.finished
        self.tried.update(other.tried)
        self.excused |= other.excused
        self.ran |= other.ran
        self.called |= other.called
        self.refused |= other.refused
        self.offered |= other.offered
        self.stood_in |= other.stood_in
        self._add_doubts(other.doubts.values())
        self.notes |= other.notes
        self._unchecked.update(other._unchecked)
        self._reasons |= other._reasons
        self._lasting |= other._lasting

    def _add_doubts(self, doubts: Iterable[Doubt]) -> None:
        for doubt in doubts:
            known = self.doubts.setdefault(doubt.rule.id, doubt)
            if doubt.turn < known.turn:
                self.doubts[doubt.rule.id] = doubt
            self.excused.add(doubt.finding_id)
