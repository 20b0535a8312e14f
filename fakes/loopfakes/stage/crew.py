"""Which threads belong to the scenario, and whether they all stand still."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from types import FrameType
from typing import Any
from weakref import WeakSet

from loopfakes.errors import LoopStopped
from loopfakes.patching import patch
from loopfakes.stage.threads import Position, State, frames_besides, position_of, state_of


class Crew:
    """The threads that a scenario started or made use of. All others are left alone."""

    def __init__(self) -> None:
        self.members: WeakSet[threading.Thread] = WeakSet()
        self.guests: WeakSet[threading.Thread] = WeakSet()  # members that it did not start
        self.strays: WeakSet[threading.Thread] = WeakSet()  # still at work after their scenario
        self.unseen: set[int | None] = set()  # our own threads, and abandoned ones
        self.starting: set[threading.Thread] = set()  # they have no frame to be seen by yet
        self._resting: dict[int, Position] = {}

    def enlist_new_threads(self, stack: ExitStack) -> None:
        real_start = threading.Thread.start

        def start(thread: threading.Thread, /) -> None:
            starter = threading.current_thread()
            if starter in self.members or starter in self.strays:
                (self.strays if starter in self.strays else self.members).add(thread)
                if thread.ident is None:
                    thread.daemon = True  # or one that hangs would keep the process alive
            self.starting.add(thread)
            try:
                real_start(thread)
            finally:
                self.starting.discard(thread)
            self.unseen.discard(thread.ident)  # idents are reused

        def excepthook(raised: Any) -> None:
            # What a dead worker means for the loop shows in the checks.
            ours = raised.thread in self.members or raised.thread in self.strays
            if not ours and raised.exc_type is not LoopStopped:
                real_excepthook(raised)

        real_excepthook = threading.excepthook
        patch(stack, threading.Thread, "start", start)
        patch(stack, threading, "excepthook", excepthook)

    def admit(self) -> bool:
        """The calling thread takes part in the conversation, unless it is a stray."""
        thread = threading.current_thread()
        if thread in self.strays:
            return False
        if thread not in self.members:
            self.guests.add(thread)
            self.members.add(thread)
        return True

    def note_bystanders(self) -> None:
        """Remember where the other threads of the process rest, to tell when one stirs."""
        ours = {thread.ident for thread in list(self.members)}
        self._resting = {key: position_of(frame) for key, frame in frames_besides(ours).items()}

    def others(self) -> dict[int, FrameType]:
        return frames_besides(self.unseen)

    def is_bystander(self, ident: int, frame: FrameType) -> bool:
        return self._resting.get(ident) == position_of(frame)

    def busy(self, frames: dict[int, FrameType]) -> dict[int, Position]:
        """Where those threads are that may be at work."""
        return {key: position_of(at) for key, at in frames.items() if state_of(at) is State.UNKNOWN}
