"""What other threads are doing, read from their frames.

Time says little about a thread on a loaded machine: one that has not moved may only be waiting
for a core. So wherever the standard library's own state can tell, that is asked instead.
"""

from __future__ import annotations

import concurrent.futures.thread
import ctypes
import enum
import gc
import queue
import selectors
import sys
import threading
import traceback
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from loopfakes.places import within_scenario

Position = tuple[int, int]

_CONDITION_WAIT = threading.Condition.wait.__code__
_QUEUE_GET = queue.Queue.get.__code__
_POOL_WORKER = concurrent.futures.thread._worker.__code__
_collection_switch = threading.RLock()


class State(enum.Enum):
    BLOCKED = "only another thread can wake it"
    WAITING = "a timeout or a socket can wake it too"
    UNKNOWN = "it runs, or waits where we cannot see"


def all_frames() -> dict[int, FrameType]:
    """The innermost frame of each thread."""
    # Early releases of Python 3.11 deadlock if a collection starts inside this call.
    with _collection_switch:
        collecting = gc.isenabled()
        try:
            gc.disable()
            return sys._current_frames()
        finally:
            if collecting:
                gc.enable()


def frames_besides(idents: Collection[int | None]) -> dict[int, FrameType]:
    """The innermost frames of the threads other than these and the calling one."""
    me = threading.get_ident()
    return {key: frame for key, frame in all_frames().items() if key != me and key not in idents}


def position_of(frame: FrameType) -> Position:
    return id(frame.f_code), frame.f_lasti


def state_of(frame: FrameType) -> State:
    code = frame.f_code
    if code is _CONDITION_WAIT:
        names = frame.f_locals
        if names.get("waiter") not in names["self"]._waiters:
            return State.UNKNOWN  # it has been notified
        return State.BLOCKED if names["timeout"] is None else State.WAITING
    if code is _POOL_WORKER:
        names = frame.f_locals
        between_jobs = names["work_queue"].empty() and not names.get("work_item")
        return State.BLOCKED if between_jobs else State.UNKNOWN
    if code.co_filename == threading.__file__ and code.co_name in ("join", "_wait_for_tstate_lock"):
        return State.BLOCKED if frame.f_locals["timeout"] in (None, -1) else State.WAITING
    if code.co_filename == selectors.__file__ and code.co_name == "select":
        names = frame.f_locals
        # An event loop always listens to one socket, through which its own threads wake it.
        alone = len(names["self"].get_map() or ()) <= 1 and event_loop_in(frame)
        return State.BLOCKED if alone and names["timeout"] in (None, -1) else State.WAITING
    return State.UNKNOWN


def event_loop_in(frame: FrameType | None) -> Any:
    """The event loop, if asyncio's own wait is among the innermost few frames."""
    for _ in range(3):
        if frame is None:
            break
        if frame.f_code.co_name == "_run_once":
            return frame.f_locals.get("self")
        frame = frame.f_back
    return None


def waits_for_a_job(innermost: FrameType) -> bool:
    return any(frame.f_code is _QUEUE_GET for frame, _ in traceback.walk_stack(innermost))


def is_importing(innermost: FrameType) -> bool:
    frames = within_scenario(traceback.walk_stack(innermost))
    return any(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)


def is_runnable(ident: int) -> bool:
    """Whether the thread is only waiting for a core, where the system tells (Linux does)."""
    with suppress(OSError, StopIteration):
        thread = next(each for each in threading.enumerate() if each.ident == ident)
        status = Path(f"/proc/self/task/{thread.native_id}/stat").read_bytes()
        return status.rpartition(b") ")[2].startswith(b"R")
    return False


def abandon(thread: threading.Thread, error: type[BaseException]) -> None:
    """Raise `error` in the thread if it ever runs again, and let the process exit without it."""
    concurrent.futures.thread._threads_queues.pop(thread, None)  # type: ignore[attr-defined]
    if thread.ident is not None and thread.is_alive():
        raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
        raise_in(ctypes.c_ulong(thread.ident), ctypes.py_object(error))
