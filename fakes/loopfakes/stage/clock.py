"""A virtual clock: the scenario's waits cost no wall time, and still happen in order.

A thread that waits for a time names its deadline. Once no thread has anything to do, the clock
jumps to the earliest deadline. While any thread is at work, time passes as usual, so a long
timeout never beats a short job.
"""

from __future__ import annotations

import functools
import gc
import selectors
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FunctionType
from typing import Any, TypeVar

from loopfakes.errors import LoopStopped
from loopfakes.patching import patch
from loopfakes.places import is_standard_library
from loopfakes.stage.crew import Crew
from loopfakes.stage.threads import Position, is_event_loop
from loopfakes.tools.interception import really_running

T = TypeVar("T")

_POLL_SECONDS = 0.0003
_POLLS_FOR_A_HIDDEN_WAIT = 100  # a thread that has not moved for this long waits on a bare lock
_GRACE_FOR_SOCKETS = 1.0  # real seconds, since an answer may be on its way

_real = {name: getattr(time, name) for name in ("sleep", "monotonic", "perf_counter", "time")}
real_sleep: Callable[[float], None] = _real["sleep"]
real_now: Callable[[], float] = _real["monotonic"]
real_event_wait = threading.Event.wait

_clocks: list[Clock] = []


class Clock:
    def __init__(self, crew: Crew, real_work: Callable[[], bool]) -> None:
        self.offset = 0.0
        self.jumps = 0
        self.deadlines: dict[int, float] = {}  # by thread
        self.closing = threading.Event()
        self._crew = crew
        self._real_work = real_work
        self._lock = threading.Lock()

    def install(self, stack: ExitStack) -> None:
        _clocks.append(self)
        stack.callback(_clocks.remove, self)
        for name, virtual in _VIRTUAL.items():
            # A clock that the user has frozen or mocked stays theirs.
            if getattr(time, name) is _real[name]:
                patch(stack, time, name, virtual)
        _replace_held_references(stack)
        patch(stack, threading.Event, "wait", _event_wait)
        selector = next(
            kind for kind in selectors.DefaultSelector.__mro__ if "select" in vars(kind)
        )
        patch(stack, selector, "select", _virtual_select(vars(selector)["select"]))

    def governs(self) -> bool:
        return threading.current_thread() in self._crew.members and not really_running()

    def sleep(self, seconds: float) -> None:
        if threading.current_thread() in self._crew.strays:
            if real_event_wait(self.closing, seconds):
                raise LoopStopped
        elif seconds > 0 and self.governs():
            self.wait(seconds, lambda real: real_sleep(real) if real else None, self.sleep)
        else:
            real_sleep(seconds)

    def wait(
        self,
        seconds: float,
        poll: Callable[[float], T],
        rest: Callable[[float], T],
        grace: float = 0,
    ) -> T:
        """Wait until `poll`, which waits real seconds, gives something, or `seconds` have passed.

        `rest` takes over if the thread is dismissed meanwhile.
        """
        me, began = threading.get_ident(), real_now()
        deadline = self.deadlines[me] = began + self.offset + seconds
        stillness = _Stillness(self._crew, self)
        try:
            result = poll(0)
            while not result and (left := deadline - real_now() - self.offset) > 0:
                if not self.governs():
                    del self.deadlines[me]
                    return rest(min(left, seconds))
                may_jump = real_now() - began >= grace and not self._real_work()
                if may_jump and deadline <= min(self.deadlines.copy().values()) and stillness():
                    return poll(0) or self._jump_to(deadline, result)
                result = poll(min(left, _POLL_SECONDS))
            return result
        finally:
            self.deadlines.pop(me, None)

    def _jump_to(self, deadline: float, result: T) -> T:
        with self._lock:
            self.offset = max(self.offset, deadline - real_now())
            self.jumps += 1
        return result


class _Stillness:
    """Asked again and again, says whether the other threads have nothing to do."""

    def __init__(self, crew: Crew, clock: Clock) -> None:
        self._crew = crew
        self._clock = clock
        self._last: dict[int, Position] | None = None
        self._unchanged = 0

    def __call__(self) -> bool:
        others = self._crew.others()
        if all(self._crew.is_bystander(*each) for each in others.items()):
            return True
        sleepers = self._clock.deadlines
        busy = self._crew.busy({key: each for key, each in others.items() if key not in sleepers})
        self._unchanged = self._unchanged + 1 if busy == self._last else 0
        self._last = busy
        # Even an idle thread is looked at twice: it may have been woken a moment ago.
        return self._unchanged >= (_POLLS_FOR_A_HIDDEN_WAIT if busy else 1)


# These outlive a clock, in modules that were imported meanwhile, and then tell the real time.
def _sleep(seconds: float, /) -> None:
    (_clocks[-1].sleep if _clocks else real_sleep)(seconds)


def _shifted(read: Callable[[], float]) -> Callable[[], float]:
    return functools.wraps(read)(lambda: read() + (_clocks[-1].offset if _clocks else 0))


def _event_wait(event: threading.Event, timeout: float | None = None) -> bool:
    wait = functools.partial(real_event_wait, event)
    if timeout and timeout > 0 and _clocks and _clocks[-1].governs():
        return _clocks[-1].wait(timeout, wait, wait)
    return wait(timeout)


def _virtual_select(real_select: Callable[..., Any]) -> Callable[..., Any]:
    def select(selector: Any, timeout: float | None = None) -> Any:
        if timeout and _clocks and is_event_loop(sys._getframe()) and _clocks[-1].governs():
            wait = functools.partial(real_select, selector)
            grace = _GRACE_FOR_SOCKETS if len(selector.get_map()) > 1 else 0
            return _clocks[-1].wait(timeout, wait, wait, grace)
        return real_select(selector, timeout)

    return select


# Like the built-ins that they replace, they must not become methods when a class holds them.
_VIRTUAL: dict[str, Any] = {
    name: staticmethod(_sleep if name == "sleep" else _shifted(read))
    for name, read in _real.items()
}


def _replace_held_references(stack: ExitStack) -> None:
    """Reach `from time import sleep` and `def retry(sleep=time.sleep)` too."""
    virtual = {id(_real[name]): replacement for name, replacement in _VIRTUAL.items()}

    def replace_in(table: dict[str, Any]) -> None:
        for key in [key for key, value in list(table.items()) if id(value) in virtual]:
            stack.callback(table.__setitem__, key, table[key])
            table[key] = virtual[id(table[key])]

    tables: dict[int, dict[str, Any]] = {}
    for function in [each for each in gc.get_objects() if type(each) is FunctionType]:
        if is_standard_library(function.__code__.co_filename):
            continue
        tables[id(function.__globals__)] = function.__globals__
        if function.__kwdefaults__:
            replace_in(function.__kwdefaults__)
        if (defaults := function.__defaults__) and not virtual.keys().isdisjoint(map(id, defaults)):
            stack.callback(setattr, function, "__defaults__", defaults)
            function.__defaults__ = tuple(virtual.get(id(value), value) for value in defaults)
    for table in tables.values():
        if table is not globals() and table.get("__name__") not in sys.stdlib_module_names:
            replace_in(table)
