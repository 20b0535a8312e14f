"""Finding a class that a cassette names, among those that the program has already defined."""

from __future__ import annotations

import sys
from collections.abc import Iterator


def name_of(kind: type) -> str:
    module = kind.__module__
    return kind.__qualname__ if module == "builtins" else f"{module}:{kind.__qualname__}"


def find_class(name: str, base: type = object) -> type | None:
    """Nothing is imported, and no attribute hook of a module or class runs."""
    module, _, qualified = name.rpartition(":")
    found: object = sys.modules.get(module or "builtins")
    for step in qualified.split("."):
        found = _namespace(found).get(step)
    if not issubclass(type(found), type):
        found = _search(module, qualified, base)
    # A finaliser would run by itself, on whatever state the file gave the object.
    usable = isinstance(found, type) and base in found.__mro__ and not hasattr(found, "__del__")
    return found if usable and isinstance(found, type) else None


def _namespace(holder: object) -> dict[str, object]:
    if issubclass(type(holder), type):
        return dict(type.__getattribute__(holder, "__dict__"))
    try:
        namespace: dict[str, object] = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return {}
    return namespace


def _search(module: str, qualified: str, base: type) -> type | None:
    """For a class defined in a function, or in a test module that pytest now names otherwise."""
    last_step = module.rpartition(".")[2]
    matching = [
        kind
        for kind in _descendants(base)
        if kind.__qualname__ == qualified and str(kind.__module__).rpartition(".")[2] == last_step
    ]
    return matching[-1] if matching else None  # the newest, if a function has defined it again


def _descendants(base: type) -> Iterator[type]:
    seen, waiting = set(), [base]
    while waiting:
        children: list[type] = type.__subclasses__(waiting.pop())
        for kind in children:
            if id(kind) not in seen:
                seen.add(id(kind))
                waiting.append(kind)
                yield kind
