"""The blocks that were broken off. A reply that resumes a turn opens with that block, whole."""

from __future__ import annotations

from loopfakes.blocks import Block
from loopfakes.checks.resumption import before_the_turn, resumes
from loopfakes.conversation import Request
from loopfakes.drafts import resolve
from loopfakes.steps import CutStep, ReplyStep, Step

_RESUMABLE_STOPS = ("max_tokens", "pause_turn", "server_timeout")


class CutBlocks:
    """A token is made after its step, so a turn is known by the messages before it."""

    def __init__(self) -> None:
        self._stopped: list[tuple[Request, tuple[Block, ...]]] = []

    def note(self, request: Request, step: Step) -> None:
        if isinstance(step, CutStep | ReplyStep):
            draft = resolve(step, request)
            if draft.stop in _RESUMABLE_STOPS:
                whole = resolve(step.step, request) if isinstance(step, CutStep) else draft
                self._stopped.append((request, whole.blocks[-1:] if draft.partial else ()))

    def resumed_by(self, request: Request) -> tuple[Block, ...]:
        """One block, or none."""
        for earlier, cut in reversed(self._stopped) if resumes(request) else ():
            same_messages = list(before_the_turn(earlier)) == list(before_the_turn(request))
            if same_messages and earlier.system == request.system:
                return cut
        return ()
