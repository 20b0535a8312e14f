"""Whether a run of a tool is the one that a call asked for.

Loops reshape arguments: they resolve paths, cap numbers and fill in defaults of their own. So a
difference counts against the loop only where its origin can be seen: the value is the default
although the call gave another, or it stands elsewhere in what the model said. Any other
difference shows that the loop rewrites that argument, which is then left out of the comparison.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from loopfakes.blocks import Call
from loopfakes.conversation import Reply
from loopfakes.schemas import misfit
from loopfakes.tools.run import Run
from loopfakes.transcript import Transcript
from loopfakes.wire import JsonObject

_SMALLEST_CAP = 3


@dataclass(eq=False)
class Asked:
    """A call, with what stood around it."""

    call: Call
    turn: int
    reply: Reply
    schema: JsonObject | None  # None if the request offered no such tool

    @cached_property
    def malformed(self) -> bool:
        """A loop may coerce, repair or drop such arguments."""
        if self.schema is None or self.call.fragment is not None:
            return True
        return misfit(self.call.args, self.schema) is not None

    @cached_property
    def declared(self) -> JsonObject:
        properties = (self.schema or {}).get("properties")
        return properties if isinstance(properties, dict) else {}


class Matcher:
    def __init__(self, transcript: Transcript) -> None:
        self.asked = list(_asked_in(transcript))
        self.runs = [run for run in transcript.runs if not run.nested]
        self.liberties = set(transcript.terms.liberties)
        if len(self.asked) < 2 and all(self._is_sound(asked) for asked in self.asked):
            transcript.terms.liberties |= self._note_liberties()
        else:  # among several calls a mistake can look like a liberty, so it is not remembered
            self._note_liberties()

    def differences(self, run: Run, asked: Asked) -> list[str]:
        """The names of the arguments that can be compared and are not what the call asked for."""
        return [
            name
            for name, value in run.args.items()
            if name in asked.declared
            and (run.name, name) not in self.liberties
            and _is_plain(value)
            and (allowed := _allowed_values(name, run, asked))
            and value not in allowed
        ]

    def fits(self, run: Run, asked: Asked) -> bool:
        return run.name == asked.call.name and (not self.differences(run, asked) or asked.malformed)

    def calls_before(self, run: Run) -> list[Asked]:
        return [each for each in self.asked if each.call.name == run.name and each.turn <= run.turn]

    def _is_sound(self, asked: Asked) -> bool:
        return asked.reply.whole and not asked.malformed

    def _note_liberties(self) -> set[str | tuple[str, str]]:
        for run in self.runs:
            earlier = self.calls_before(run)
            if not earlier:
                self.liberties.add(run.name)
            elif not any(self.fits(run, asked) for asked in reversed(earlier)):
                nearest = min(reversed(earlier), key=lambda each: len(self.differences(run, each)))
                for name in self.differences(run, nearest):
                    if not self._has_origin(name, run, nearest):
                        self.liberties.add((run.name, name))
        for run in self.runs:
            self.liberties.update((run.name, name) for name in self._capped(run))
        return self.liberties

    def _has_origin(self, name: str, run: Run, asked: Asked) -> bool:
        value = run.args[name]
        if name in run.defaults and _same(value, run.defaults[name]):
            return True
        said = (each.call.args.values() for each in self.asked if each.turn <= run.turn)
        return any(_same(value, other) for values in said for other in values)

    def _capped(self, run: Run) -> Iterator[str]:
        """A cap turns large numbers into one that another call may well have given."""
        for name, value in run.args.items():
            if type(value) in (int, float) and value >= _SMALLEST_CAP:
                given = (each.call.args.get(name) for each in self.calls_before(run))
                ran = (other.args.get(name) for other in self.runs if other.name == run.name)
                if _any_above(value, given) and not _any_above(value, ran):
                    yield name


def _asked_in(transcript: Transcript) -> Iterator[Asked]:
    for exchange in transcript.exchanges:
        if exchange.reply and (calls := exchange.reply.calls):
            schemas = {tool.name: tool.schema for tool in exchange.request.tools}
            for call in calls:
                yield Asked(call, exchange.number, exchange.reply, schemas.get(call.name))


def _allowed_values(name: str, run: Run, asked: Asked) -> list[Any]:
    """Empty if nothing says what the value should be."""
    given = asked.call.args.get(name)
    if given is not None:
        return [given]
    declared = asked.declared[name]
    defaults = [run.defaults[name]] if name in run.defaults else []
    if not all(map(_is_plain, defaults)):  # a marker, such as pydantic's Field()
        return []
    if isinstance(declared, dict) and "default" in declared:
        defaults.append(declared["default"])
    return [*defaults, None] if defaults or name in asked.call.args else []


def _any_above(bound: float, values: Iterator[Any]) -> bool:
    return any(type(value) in (int, float) and value > bound for value in values)


def _same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and bool(one == other)


def _is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.values()))
    if type(value) is list:
        return all(map(_is_plain, value))
    return value is None or type(value) in (str, int, float, bool)
