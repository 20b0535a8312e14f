"""Putting `datetime.now()` and `date.today()` on the virtual clock. They may bypass `time`.

The methods are replaced inside the built-in class. A subclass in its place would miss every
`from datetime import datetime`, and libraries that dispatch on the exact type would not know it.
"""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any

_FURTHEST = 500 * 365 * 86_400  # seconds; a back-off that keeps doubling leaves the calendar
# A frozen clock may have put a subclass under the name.
_DATETIME, _DATE = (kind for kind in datetime.__mro__ if kind.__module__ == "datetime")
_real_now, _real_utcnow = vars(_DATETIME)["now"], vars(_DATETIME)["utcnow"]


def shift_datetimes(stack: ExitStack, shift: Callable[[], float]) -> None:
    """`shift` gives the seconds by which the calling thread is ahead."""

    def ahead() -> timedelta:
        return timedelta(seconds=min(shift(), _FURTHEST))

    def timestamp() -> float:
        return float((_real_now(_DATETIME, UTC) + ahead()).timestamp())

    def today(kind: type[date], /) -> Any:
        return kind.fromtimestamp(timestamp())

    def now(kind: type[datetime], /, tz: tzinfo | None = None) -> Any:
        return kind.fromtimestamp(timestamp(), tz) if ahead() else _real_now(kind, tz)

    def utcnow(kind: type[datetime], /) -> Any:
        return _real_utcnow(kind) + ahead()

    for owner, method in ((_DATETIME, now), (_DATETIME, utcnow), (_DATE, today)):
        stack.callback(_set, owner, method.__name__, vars(owner)[method.__name__])
        _set(owner, method.__name__, classmethod(method))


def _set(owner: type, name: str, value: object) -> None:
    [attributes] = gc.get_referents(vars(owner))  # the dict behind the read-only view
    replaced, attributes[name] = attributes[name], value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
    del replaced  # only now: until then, the interpreter's caches point to it
