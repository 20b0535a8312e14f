"""The requests of a conversation that a rule warned of, in words that stand without a trace."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from loopfakes.rules import Rule
from loopfakes.trace import clipped
from loopreplay.fuzzer.plans import behaviours
from loopreplay.fuzzer.trials import Trial


@dataclass(frozen=True, slots=True)
class Doubt:
    rule: Rule
    message: str
    turn: int
    after: str  # what the model did before, if anything

    @property
    def finding_id(self) -> str:
        return f"valid-request:{self.rule.id}"

    def __str__(self) -> str:
        """It starts as the same warning does in a scripted test, so that one filter fits both."""
        after = f", after {self.after}" if self.after else ""
        advice = f"{self.rule.advice} " if self.rule.advice else ""
        return (
            f"{self.rule.id}: {clipped(self.message, 400)}\n"
            f"The API may refuse this request (turn {self.turn}{after}). {advice}"
            f'If it accepts it, skip "{self.rule.id}".'
        )


def doubts_in(trial: Trial) -> Iterator[Doubt]:
    moves = {served.request: served.move for served in trial.served}
    latest = None
    for exchange in trial.transcript.exchanges:
        for warning in exchange.warnings:
            after = " + ".join(behaviours(latest)) if latest else ""
            yield Doubt(warning.rule, warning.message, exchange.number, after)
        latest = moves.get(exchange.request, latest)
