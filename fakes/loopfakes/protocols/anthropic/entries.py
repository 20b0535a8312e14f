"""One message or system prompt, taken apart once however many requests repeat it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loopfakes.blocks import Call, Result
from loopfakes.conversation import Message
from loopfakes.protocols.anthropic.lenient import as_object, as_text, blocks_in, type_of
from loopfakes.protocols.anthropic.parts import Part, block_part
from loopfakes.protocols.anthropic.tokens import PER_MESSAGE, total
from loopfakes.wire import Json, JsonObject

# Traits besides block types and roles. They let most requests skip most rules.
MARKED = ":marked"  # has a cache marker
ASYNC = ":async"  # has a result with a status
SERVER = ":server"  # has a server tool's call or result


@dataclass(eq=False, slots=True)
class Entry:
    raw: Json
    role: str
    parts: list[Part]
    view: Message
    call_ids: list[str]
    result_ids: list[str]  # of the results that come before any other block
    traits: frozenset[str]  # its role, the types of its blocks at any depth, and the above
    characters: int
    overhead: int
    sound: bool = False  # it has passed the rules that need nothing but the message


def message_entry(raw: Json) -> Entry:
    message = as_object(raw)
    return _entry(raw, as_text(message.get("role")), message.get("content"), PER_MESSAGE)


def system_entry(raw: Json) -> Entry:
    return _entry(raw, "system", raw, 0)


def text_in(blocks: Sequence[JsonObject], separator: str = "") -> str:
    return separator.join(as_text(each.get("text")) for each in blocks if type_of(each) == "text")


def call_in(block: JsonObject) -> Call:
    return Call(as_text(block.get("name")), as_object(block.get("input")), as_text(block.get("id")))


def _entry(raw: Json, role: str, content: Json, overhead: int) -> Entry:
    blocks = blocks_in(content)
    parts = [block_part(block, role) for block in blocks]
    calls = tuple(call_in(part.raw) for part in parts if part.type == "tool_use")
    results = tuple(_result(part) for part in parts if part.type == "tool_result")
    leading = next((at for at, part in enumerate(parts) if part.type != "tool_result"), len(parts))
    # The model splits one text into blocks around its citations; people write separate ones.
    text = text_in(blocks, "" if role == "assistant" else "\n")
    return Entry(
        raw,
        role,
        parts,
        Message(role, text, calls, results),
        [call.id for call in calls],
        [part.id for part in parts[:leading]],
        frozenset({role}.union(*map(_traits, parts))),
        *total([part.size for part in parts], overhead),
    )


def _result(part: Part) -> Result:
    block = part.raw
    failed = block.get("is_error") is True or block.get("status") == "failed"
    return Result(part.id, text_in(blocks_in(block.get("content")), "\n"), failed)


def _traits(part: Part) -> set[str]:
    traits = {part.type}
    if part.markers:
        traits.add(MARKED)
    if part.is_server_call or part.is_server_result:
        traits.add(SERVER)
    if part.type == "tool_result":
        traits.update(map(type_of, blocks_in(part.raw.get("content"))))
        if "status" in part.raw:
            traits.add(ASYNC)
    return traits
