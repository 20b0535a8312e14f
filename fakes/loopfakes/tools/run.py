"""One run of a tool."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from loopfakes.places import Place


@dataclass(eq=False, slots=True)
class Run:
    """A call that reached one of the `tools=`, and what came of it."""

    name: str
    args: dict[str, Any]  # by parameter name, with defaults filled in
    value: Any = None
    error: BaseException | None = None
    defaults: dict[str, Any] = field(default_factory=dict, repr=False)  # of the signature
    turn: int = field(default=0, repr=False)  # how many requests came before it
    stood_in: bool = field(default=False, repr=False)  # the function itself did not run
    place: Place | None = field(default=None, repr=False)  # the user's code that ran it
    nested: bool = field(default=False, repr=False)  # made from inside another tool
    first_attempt: Run | None = field(default=None, repr=False)  # if a decorator is retrying it
