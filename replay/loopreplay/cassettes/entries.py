"""What a cassette holds, in memory: model turns, tool runs and other HTTP exchanges."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from loopfakes.wire import Json, JsonObject

Kind = Literal["turn", "tool", "http"]


@dataclass(eq=False, slots=True)
class Entry:
    """Something that the loop asked for, and the answer. Entries share the values that they
    repeat, so nothing may change one in place."""

    kind: Kind
    name: str  # the protocol, the tool or the HTTP method
    sent: Json  # the whole request body, or the tool's arguments
    target: str = ""  # a turn's route, such as "POST /v1/messages", or the URL
    headers: dict[str, str] | None = None  # those that a turn is matched on; None for any
    answer: JsonObject | None = None  # in the form that the file has; None until it is known
    # Where it stood among loops that ran side by side: see lanes.py.
    after: Entry | None = None
    inside: Entry | None = None
    lane: str = ""


def mapped(entries: Iterable[Entry], change: Callable[[Json], Json]) -> list[Entry]:
    """Copies with `change` applied to all that came from outside. They refer to each other."""
    copies: dict[Entry | None, Entry] = {}
    for entry in entries:
        copies[entry] = replace(
            entry,
            sent=change(entry.sent),
            target=change(entry.target),
            answer={name: change(value) for name, value in (entry.answer or {}).items()},
            after=copies.get(entry.after),
            inside=copies.get(entry.inside),
        )
    return list(copies.values())
