"""Checks on the values that steps are built from. Each raises `ScriptError`."""

from __future__ import annotations

from inspect import iscoroutinefunction
from math import isfinite

from loopfakes.errors import ScriptError


class ScriptTypeError(ScriptError, TypeError):
    """A bad step that a program may also catch as `TypeError`."""


def as_number(value: float, name: str, most: float | None = None) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool) and isfinite(value)
    if not is_number or value < 0 or (most is not None and value > most):
        bounds = "that is 0 or more" if most is None else f"from 0 to {most}"
        raise ScriptError(f"{name} must be a number {bounds}, not {value!r}.")
    return value


def as_exception(error: object) -> BaseException:
    if isinstance(error, BaseException):
        return error
    if not (isinstance(error, type) and issubclass(error, BaseException)):
        raise ScriptTypeError(f"raises() takes an exception, not {error!r}.")
    try:
        return error()
    except TypeError as problem:
        raise ScriptTypeError(
            f"raises() needs an instance of {error.__name__}: {problem}"
        ) from None


def refuse_async(function: object) -> None:
    if iscoroutinefunction(function):
        raise ScriptError(
            f"A function of the request is not awaited, so {function!r} must be a plain one."
        )
