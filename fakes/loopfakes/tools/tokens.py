"""The marks that stand-ins put in their values, so that a result can be traced to its run."""

import re

_TOKEN = re.compile(r"run-\d{4,}x")


def token(number: int) -> str:
    return f"run-{number:04}x"  # the ending keeps a clipped token from reading as another


def number_for(token: str) -> int | None:
    """What marks a value that can only be a number."""
    return 100 + int(token[4:-1]) if _TOKEN.fullmatch(token) else None


def tokens_in(text: str) -> list[str]:
    return list(dict.fromkeys(_TOKEN.findall(text)))
