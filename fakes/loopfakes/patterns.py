"""Short, inert text that matches a regular expression.

Hypothesis's `from_regex` would do, but its text can hold any character, and it is slow to import.
"""

from __future__ import annotations

import importlib
import re
import string
from typing import Any

_parser: Any = importlib.import_module("re._parser")

_HARMLESS = string.ascii_lowercase + string.digits + string.ascii_uppercase + "_-. "
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_MAX_LENGTH = 1000


def matching(pattern: str, variant: int) -> str | None:
    """None if the pattern is not one of Python's. Lookarounds and back references are ignored."""
    try:
        return _sequence(_parser.parse(pattern), variant)
    except (re.error, OverflowError, RecursionError, FutureWarning):
        return None


def _sequence(nodes: Any, variant: int) -> str:
    return "".join(_text(str(kind), value, variant) for kind, value in nodes)[:_MAX_LENGTH]


def _text(kind: str, value: Any, variant: int) -> str:
    match kind:
        case "LITERAL":
            return chr(value)
        case "ANY":
            return _HARMLESS[variant % 26]
        case "NOT_LITERAL":
            return _one_of([("NEGATE", None), ("LITERAL", value)], variant)
        case "IN":
            return _one_of([(str(name), each) for name, each in value], variant)
        case "BRANCH":
            return _sequence(value[1][variant % len(value[1])], variant)
        case "SUBPATTERN":
            return _sequence(value[-1], variant)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, repeated = value
            return _sequence(repeated, variant) * min(max(least, 1), most, _MAX_LENGTH)
    return ""


def _one_of(members: list[tuple[str, Any]], variant: int) -> str:
    negated = ("NEGATE", None) in members
    fitting = [
        each for each in _HARMLESS if any(_holds(*member, each) for member in members) != negated
    ]
    fitting = [each for each in fitting if each.isalnum()] or fitting
    if fitting:
        return fitting[variant % len(fitting)]
    kind, value = members[0]
    return chr(value) if kind == "LITERAL" else chr(value[0]) if kind == "RANGE" else ""


def _holds(kind: str, value: Any, character: str) -> bool:
    if kind == "CATEGORY":
        *words, name = str(value).split("_")
        return bool(re.match(_CATEGORIES[name], character)) != ("NOT" in words)
    if kind == "RANGE":
        return bool(value[0] <= ord(character) <= value[1])
    return kind == "LITERAL" and chr(value) == character
