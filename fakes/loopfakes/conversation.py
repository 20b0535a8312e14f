"""A request and its reply, as code outside the protocols sees them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from loopfakes.blocks import Block, Call, Result, Text
from loopfakes.packing import Packable, has_long_list
from loopfakes.wire import Json, JsonObject

REPLY = "reply"  # the endpoint that takes a step; the others count tokens, list models or embed
WHOLE_STOPS = frozenset({"end_turn", "stop_sequence", "tool_use"})
STOP_REASONS = WHOLE_STOPS | {
    "max_tokens",
    "pause_turn",
    "refusal",
    "model_context_window_exceeded",
    "schema_enforcement_failed",
    "compaction",
    "server_timeout",
}


@dataclass(frozen=True, slots=True)
class Message:
    """One message. Tool results are in a `user` message, whatever role carried them."""

    role: str
    text: str
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool that a request offers. For a provider-defined tool, `schema` is the provider's."""

    name: str
    schema: JsonObject
    strict: bool = False  # the provider makes every call fit the schema
    server: bool = False  # the provider runs it; the loop never does


@dataclass(frozen=True, slots=True)
class Latitude:
    """What a real model is free to do in answer to one request."""

    tool_choice: Literal["auto", "any", "tool", "none"] = "auto"
    forced_tool: str | None = None
    parallel_calls: bool = True
    thinking: bool = False
    max_tokens: int | None = None
    stop_sequences: tuple[str, ...] = ()
    output_schema: JsonObject | None = None
    stops: frozenset[str] = WHOLE_STOPS | {"max_tokens", "refusal"}
    invalid_json: bool = False  # a whole reply's arguments may be text that is not JSON
    resumes: bool = False  # the reply goes on from the model's blocks that end the request


@dataclass(eq=False, slots=True)
class Request(Packable):
    """A request to a model, whichever provider it was written for.

    `body` is the JSON as sent. The other fields hold the whole conversation, also where the
    request only refers to history that the provider keeps.
    """

    protocol: str = field(repr=False)
    endpoint: str = field(repr=False)
    body: Json = field(repr=False)
    model: str = ""
    system: str = ""
    messages: Sequence[Message] = ()
    tools: Sequence[Tool] = ()
    stream: bool = False
    latitude: Latitude = field(default=Latitude(), repr=False)
    retry: bool = field(default=False, repr=False)  # the SDK's own retry of the last request
    parsed: Any = field(default=None, repr=False)  # private to the protocol

    def put_away(self) -> None:
        """It has been answered, so if it is long, keep it in less space."""
        if not self._is_packed and has_long_list(self.messages):
            self._pack("body", "messages")
            self.parsed = None

    @property
    def results(self) -> list[Result]:
        """The tool results that follow the model's latest message."""
        messages = self.messages
        start = len(messages)
        while start and messages[start - 1].role != "assistant":
            start -= 1
        results = [result for message in messages[start:] for result in message.results]
        names: dict[str, str] = {}
        unnamed = {result.call_id for result in results}
        for message in reversed(messages[:start]):
            if not unnamed:
                break
            names.update((call.id, call.name) for call in message.calls if call.id in unnamed)
            unnamed -= names.keys()
        return [replace(result, name=names.get(result.call_id, "")) for result in results]

    @property
    def opening(self) -> str:
        """The text of the first user message."""
        return next((message.text for message in self.messages if message.role == "user"), "")


class Usage(dict[str, int]):
    """Token counts under Anthropic's names, as keys and as attributes."""

    FIELDS = (
        "input_tokens",
        "output_tokens",
        "cache_creation_input_tokens",
        "cache_read_input_tokens",
    )

    def __init__(self, counts: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        for name in self.FIELDS:
            count = counts.get(name) if counts else None
            self[name] = count if isinstance(count, int) else 0

    def __getattr__(self, name: str) -> int:
        if name not in self.FIELDS:
            raise AttributeError(name)
        return self[name]

    @property
    def context(self) -> int:
        """The size of the prompt, cached or not."""
        return self.total - self["output_tokens"]

    @property
    def total(self) -> int:
        return sum(self.values())


@dataclass(eq=False, slots=True)
class Reply:
    """What reached the loop in answer to one request: all of a reply, part of one, or an error."""

    blocks: Sequence[Block] = ()
    stop: str | None = None  # an Anthropic stop reason; None if no reply came to its end
    usage: Usage = field(default_factory=Usage)
    status: int = 200  # 0 if the connection broke before any response
    error: str = ""  # the message of an error response or of an error event

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def calls(self) -> list[Call]:
        return [block for block in self.blocks if isinstance(block, Call)]

    @property
    def whole(self) -> bool:
        return self.stop in WHOLE_STOPS
