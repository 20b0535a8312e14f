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


def as_count(value: Json) -> int:
    return value if type(value) is int and value > 0 else 0


def type_of(value: Json) -> str:
    kind = value.get("type") if isinstance(value, dict) else None
    return kind if isinstance(kind, str) else ""


def objects_in(value: Json) -> list[JsonObject]:
    return [each for each in as_list(value) if isinstance(each, dict)]


def object_in(text: str) -> JsonObject | None:
    """The JSON object that `text` spells, if it does."""
    try:
        value = parse_json(text.encode(errors="backslashreplace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
