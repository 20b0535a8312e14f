"""Replacing an attribute or an environment variable for the length of an `ExitStack`."""

from __future__ import annotations

import os
from contextlib import ExitStack


def patch(stack: ExitStack, owner: object, name: str, value: object) -> None:
    """`owner` is a module or the class that itself defines `name`."""
    stack.callback(setattr, owner, name, vars(owner)[name])
    setattr(owner, name, value)


def default_variable(stack: ExitStack, name: str, value: str) -> None:
    """Set an environment variable that is unset or empty."""
    before = os.environ.get(name)
    if before:
        return

    def restore() -> None:
        if os.environ.get(name) != value:
            return  # someone else has set it since, and will put it back
        if before is None:
            del os.environ[name]
        else:
            os.environ[name] = before

    os.environ[name] = value
    stack.callback(restore)
