"""Reading JSON of any shape: a value of the wrong type counts as empty, and the rules report it."""

from __future__ import annotations

from loopfakes.wire import Json, JsonObject, parse_json


def as_object(value: Json) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def as_integer(value: Json) -> int | None:
    return value if type(value) is int else None


def type_of(value: Json) -> str:
    return as_text(as_object(value).get("type"))


def blocks_in(content: Json) -> list[JsonObject]:
    """Content as blocks, each at the index where it was sent. A string is one text block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [as_object(block) for block in as_list(content)]


def object_in(text: str) -> JsonObject | None:
    """The JSON object that `text` spells, if it does."""
    try:
        value = parse_json(text.encode(errors="backslashreplace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
