"""One message or input item as it is memoised, and the neutral conversation that they make."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from loopfakes.conversation import Message
from loopfakes.protocols.lenient import as_text, objects_in
from loopfakes.protocols.recent import Recent
from loopfakes.wire import Json, dump_json


@dataclass(frozen=True, slots=True)
class Entry:
    value: Json  # as sent; equal messages of different requests share it
    message: Message | None  # its role is "system" for instructions; None if nobody says it
    tokens: int
    flawed: bool  # it breaks a rule by itself, wherever it stands


def content_text(content: Json) -> str:
    """The words of a string or of a list of parts, without pictures and files."""
    if isinstance(content, str):
        return content
    if content is None or isinstance(content, list):
        parts = objects_in(content)
        return "".join(as_text(part.get("text")) or as_text(part.get("refusal")) for part in parts)
    return dump_json(content)


def spoken_by(role: Json, content: Json) -> Message:
    """A message from anyone but the model or a tool."""
    return Message("system" if role in ("system", "developer") else "user", content_text(content))


def fold(
    entries: Iterable[Entry], siblings: Recent[str], *, join_assistants: bool
) -> tuple[list[str], list[Message]]:
    """The instructions, and the messages with each run of results as one.

    Some loops send parallel calls back one by one, each followed by its result. `siblings` maps
    calls that came in one reply to one key, so that they make one turn again.
    """
    instructions: list[str] = []
    turns: list[list[Message]] = []
    for entry in entries:
        message = entry.message
        if message is None:
            continue
        if message.role == "system":
            instructions.append(message.text)
        elif turns and _continues(turns[-1][-1], message, join_assistants):
            turns[-1].append(message)
        elif message.calls and _rejoins(turns, siblings.get(message.calls[0].id), siblings):
            turns[-2].append(message)
        else:
            turns.append([message])
    return instructions, [turn[0] if len(turn) == 1 else _joined(turn) for turn in turns]


def _continues(last: Message, message: Message, join_assistants: bool) -> bool:
    if message.results:
        return bool(last.results)
    return join_assistants and message.role == last.role == "assistant"


def _rejoins(turns: list[list[Message]], first_call: str | None, siblings: Recent[str]) -> bool:
    if first_call is None or len(turns) < 2 or not turns[-1][0].results:
        return False
    return any(siblings.get(call.id) == first_call for call in turns[-2][-1].calls)


def _joined(turn: list[Message]) -> Message:
    return Message(
        turn[0].role,
        "".join([message.text for message in turn]),
        tuple([call for message in turn for call in message.calls]),
        tuple([result for message in turn for result in message.results]),
    )
