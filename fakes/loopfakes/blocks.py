"""The parts of a reply, the same for every provider: text, thinking, tool calls, raw blocks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from loopfakes.step_arguments import as_exception, as_number
from loopfakes.wire import JsonObject


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Think:
    text: str
    redacted: bool = False


@dataclass(frozen=True, slots=True)
class Raw:
    """A block in the provider's own format, such as a server tool's call or result."""

    block: JsonObject


@dataclass(frozen=True, slots=True)
class Result:
    """What the loop told the model about one call."""

    call_id: str
    text: str
    is_error: bool = False
    name: str = ""


@dataclass(frozen=True, slots=True)
class Behaviour:
    """What a tool does instead of running."""

    value: Any = None
    error: BaseException | None = None
    after: float = 0


@dataclass(slots=True)
class Call:
    """A tool call: as a step of a script, or as the model made it, with its id and result."""

    name: str
    args: JsonObject
    id: str = field(default="", compare=False)
    result: Result | None = field(default=None, compare=False)
    # The arguments as they travel, when that is not the JSON of `args`: cut off, or invalid.
    fragment: str | None = field(default=None, repr=False)
    behaviour: Behaviour | None = field(default=None, compare=False, repr=False)

    def returns(self, value: Any, after: float = 0) -> Call:
        """The tool returns `value`, `after` that many seconds, instead of running."""
        return replace(self, behaviour=Behaviour(value, after=as_number(after, "after")))

    def raises(self, error: BaseException | type[BaseException]) -> Call:
        """The tool raises `error` instead of running."""
        return replace(self, behaviour=Behaviour(error=as_exception(error)))


Block = Text | Think | Call | Raw
