"""The responder that follows a script: one main queue, and scripts for matching conversations."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from loopfakes.blocks import Call
from loopfakes.conversation import REPLY, Reply, Request
from loopfakes.drafts import Draft, evaluate, resolve
from loopfakes.engine import Responder
from loopfakes.errors import ScriptError
from loopfakes.step_source import source_of
from loopfakes.steps import ForeverStep, Step, checked
from loopfakes.tools.targets import DISPATCHER
from loopfakes.trace import clipped
from loopfakes.wire import HttpRequest

Match = str | Callable[[Request], object]

_REMEMBERED_REPLIES = 50_000


@dataclass(eq=False, slots=True)
class _Cursor:
    """How far one conversation has come through its steps."""

    steps: list[Step]
    position: int = 0
    repeating: Step | None = None
    waiting_for: Hashable = None

    def take(self) -> tuple[Step | None, bool]:
        """The next step if there is one, and whether it was served before."""
        if self.repeating is not None:
            return self.repeating, True
        if self.position == len(self.steps):
            return None, False
        step = self.steps[self.position]
        self.position += 1
        if isinstance(step, ForeverStep):
            self.repeating = step.step
        return step, False


class _Branch:
    """A `.when` script, and the conversations that are on their way through it."""

    def __init__(self, match: Match, steps: list[Step]) -> None:
        self.match = match
        self.steps = steps
        self._by_reply: dict[Hashable, _Cursor] = {}
        # Twins send equal requests and get equal text, so each queues under the request that it
        # is expected to send next.
        self._waiting: dict[Hashable, deque[_Cursor]] = {}

    def matches(self, request: Request) -> bool:
        if isinstance(self.match, str):
            return self.match in request.system or self.match in request.opening
        try:
            return bool(self.match(request))
        except Exception as problem:
            raise ScriptError(f"The function given to .when() raised {problem!r}.") from problem

    def cursor_for(self, request: Request) -> _Cursor:
        cursor = self._continued_by(request) or _Cursor(self.steps)
        if queue := self._waiting.get(cursor.waiting_for):
            queue.remove(cursor)
            if not queue:
                del self._waiting[cursor.waiting_for]
        cursor.waiting_for = None
        return cursor

    def remember(self, cursor: _Cursor, request: Request, reply: Reply) -> None:
        for mark in _marks(request, [call.id for call in reply.calls], reply.text):
            self._by_reply[mark] = cursor
        if not reply.whole or not (reply.calls or reply.text.strip()):
            cursor.waiting_for = _same_again(request)
            self._by_reply[cursor.waiting_for] = replace(cursor, waiting_for=None)
        elif not reply.calls:
            cursor.waiting_for = _holding(request, len(request.messages), reply.text)
        if cursor.waiting_for is not None:
            self._waiting.setdefault(cursor.waiting_for, deque()).append(cursor)
        _forget_oldest(self._by_reply)
        _forget_oldest(self._waiting)

    def _continued_by(self, request: Request) -> _Cursor | None:
        if queue := self._waiting.get(_same_again(request)):
            return queue[0]
        for index in reversed(range(len(request.messages))):
            message = request.messages[index]
            if message.role != "assistant":
                continue
            if queue := self._waiting.get(_holding(request, index, message.text)):
                return queue[0]
            for mark in _marks(request, [call.id for call in message.calls], message.text):
                if mark in self._by_reply:
                    return self._by_reply[mark]
        # A twin's first request looks like the retry that was waited for, and took its place.
        after_fault = self._by_reply.get(_same_again(request)) if request.retry else None
        return replace(after_fault) if after_fault else None


def _marks(request: Request, call_ids: list[str], text: str) -> Iterator[Hashable]:
    """What a later request can know a reply by, the surest sign first."""
    yield from call_ids
    if text.strip():
        yield hash((request.opening, text.strip()))
        if not call_ids:
            yield hash(text.strip())  # the loop may have trimmed the opening away


def _holding(request: Request, index: int, text: str) -> Hashable:
    return hash((request.system, request.opening, index, text.strip()))


def _same_again(request: Request) -> Hashable:
    last = [(message.text, message.results) for message in request.messages[-1:]]
    return hash((request.system, request.opening, len(request.messages), *last))


def _forget_oldest(table: dict[Hashable, _Cursor] | dict[Hashable, deque[_Cursor]]) -> None:
    if len(table) > 2 * _REMEMBERED_REPLIES:
        for key in list(table)[:_REMEMBERED_REPLIES]:
            del table[key]


class Script(Responder):
    def __init__(self, default: Step | None = None, *, tool_names: Collection[str] = ()) -> None:
        self.leftovers_excused = False  # a cassette or the fuzzer answered in this script's place
        self._default = None if default is None else checked(default)
        self._tool_names = tool_names
        self._main = _Cursor([])
        self._branches: list[_Branch] = []
        self._in_flight: dict[Request, tuple[_Branch, _Cursor]] = {}
        self._lock = threading.Lock()

    def extend(self, steps: Iterable[Step]) -> None:
        self._main.steps[:] = _reachable([*self._main.steps, *map(checked, steps)])

    def add_branch(self, match: Match, steps: Iterable[Step]) -> None:
        if not isinstance(match, str) and not callable(match):
            raise ScriptError(f".when() takes text or a function of the request, not {match!r}.")
        self._branches.append(_Branch(match, _reachable([*map(checked, steps)])))

    def fall_back_on(self, step: Step) -> None:
        """Make `step` the default, unless there is one."""
        self._default = step if self._default is None else self._default

    @property
    def branches(self) -> list[tuple[Match, list[Step]]]:
        return [(branch.match, branch.steps) for branch in self._branches]

    def has_branch_for(self, request: Request) -> bool:
        return any(branch.matches(request) for branch in self._branches)

    def restarted(self) -> Script:
        """The same steps, with none of them taken."""
        fresh = Script(self._default, tool_names=self._tool_names)
        fresh.extend(self._main.steps)
        for branch in self._branches:
            fresh.add_branch(branch.match, branch.steps)
        return fresh

    def respond(self, request: Request, http: HttpRequest) -> Draft | None:
        if request.endpoint != REPLY:
            return None
        branch = next((branch for branch in self._branches if branch.matches(request)), None)
        with self._lock:
            cursor = branch.cursor_for(request) if branch else self._main
            step, repeated = cursor.take()
        if step is None:
            step, repeated = self._default, True
        if step is None:
            raise _ran_out(cursor, branch)
        step = evaluate(step, request) if callable(step) else step
        if isinstance(step, ForeverStep):
            cursor.repeating = step.step
        draft = resolve(step, request)
        self._require_tools_for(draft)
        if branch:
            self._in_flight[request] = branch, cursor
        return replace(draft, repeated=True) if repeated else draft

    def served(self, request: Request, reply: Reply) -> None:
        if request in self._in_flight:
            branch, cursor = self._in_flight.pop(request)
            with self._lock:
                branch.remember(cursor, request, reply)

    def finish(self) -> None:
        left = self._main.steps[self._main.position :]
        if left and isinstance(left[-1], ForeverStep) and self._main.position:
            left.pop()  # "every later request" may be none
        if left and not self.leftovers_excused:
            raise ScriptError(
                f"The loop stopped after {self._main.position} of the script's "
                f"{len(self._main.steps)} steps. The first one left is "
                f"{clipped(source_of(left[0]), 200)}.\n"
                "If the loop is right to stop there, take the rest out of the script."
            )

    def _require_tools_for(self, draft: Draft) -> None:
        for block in draft.blocks:
            if not isinstance(block, Call) or block.behaviour is None:
                continue
            if block.name not in self._tool_names and DISPATCHER not in self._tool_names:
                raise ScriptError(
                    f"The script says what {block.name} returns or raises, but that tool is not "
                    "in tools=, so it would really run.\n"
                    "Pass it as FakeModel(tools=...) or @pytest.mark.fake_model(tools=...)."
                )


def _reachable(steps: list[Step]) -> list[Step]:
    for step, following in pairwise(steps):
        if isinstance(step, ForeverStep):
            after = clipped(source_of(following))
            raise ScriptError(f"The step {after} comes after forever(), so it is never reached.")
    return steps


def _ran_out(cursor: _Cursor, branch: _Branch | None) -> ScriptError:
    which = "The script"
    if branch:
        which += f" for .when({getattr(branch.match, '__qualname__', repr(branch.match))})"
    return ScriptError(
        f"{which} ran out: it has {len(cursor.steps)} step{'s' * (len(cursor.steps) != 1)}, and "
        "the loop asked for another reply.\n"
        "If the loop is right to ask, add a step, end with forever(...), or pass default=. "
        "The SDK's retries take steps too."
    )
