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
    outer: Run | None = field(default=None, repr=False)  # that tool's run, where it is known
    first_attempt: Run | None = field(default=None, repr=False)  # if a decorator is retrying it
    may_be_first: bool = field(default=False, repr=False)  # or it may be a parallel call's run
