"""Putting `datetime.now()` on the virtual clock. It does not ask the `time` module.

The methods are replaced inside the built-in class. A subclass in its place would miss every
`from datetime import datetime`, and libraries that dispatch on the exact type would not know it.
"""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

_FURTHEST = 500 * 365 * 86_400  # seconds; a back-off that keeps doubling leaves the calendar
# A frozen clock may have put a subclass under the name.
_BUILT_IN = next(kind for kind in datetime.__mro__ if kind.__module__ == "datetime")
_real_now, _real_utcnow = vars(_BUILT_IN)["now"], vars(_BUILT_IN)["utcnow"]


def shift_datetimes(stack: ExitStack, shift: Callable[[], float]) -> None:
    """`shift` gives the seconds by which the calling thread is ahead."""

    def ahead() -> timedelta:
        return timedelta(seconds=min(shift(), _FURTHEST))

    def now(kind: type[datetime], /, tz: tzinfo | None = None) -> Any:
        if not (by := ahead()):
            return _real_now(kind, tz)
        return kind.fromtimestamp((_real_now(_BUILT_IN, UTC) + by).timestamp(), tz)

    def utcnow(kind: type[datetime], /) -> Any:
        return _real_utcnow(kind) + ahead()

    for method in (now, utcnow):
        stack.callback(_set, method.__name__, vars(_BUILT_IN)[method.__name__])
        _set(method.__name__, classmethod(method))


def _set(name: str, value: object) -> None:
    [attributes] = gc.get_referents(vars(_BUILT_IN))  # the dict behind the read-only view
    replaced, attributes[name] = attributes[name], value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(_BUILT_IN))
    del replaced  # only now: until then, the interpreter's caches point to it
