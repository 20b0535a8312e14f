"""The record of a conversation: what was asked, what was answered, and what the tools did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from loopfakes.blocks import Call
from loopfakes.conversation import REPLY, Reply, Request, Usage
from loopfakes.places import Place
from loopfakes.rules import Violation
from loopfakes.tools.run import Run
from loopfakes.trace import trace

_KEPT_AT_HAND = 8  # the latest requests, which loops side by side may still be busy with


@dataclass(eq=False, slots=True)
class Exchange:
    number: int  # from 1, in order of arrival
    request: Request
    reply: Reply | None = None  # None until it is known, and for a lesser endpoint's success
    rejection: Violation | None = None
    warnings: list[Violation] = field(default_factory=list)
    place: Place | None = None  # the user's code that sent it, where that was looked up


@dataclass(slots=True)
class Terms:
    """What the checks hold a conversation to."""

    max_requests: int | None = None
    token_budget: int | None = None
    raises: tuple[type[BaseException], ...] = ()
    # Tools that the loop runs unasked, and (tool, argument) pairs that it rewrites. The checks
    # add what they learn, so conversations of one loop share this set.
    liberties: set[str | tuple[str, str]] = field(default_factory=set)


class Transcript:
    """Everything that passed between a loop and its model. `str()` gives the trace."""

    def __init__(self, *, keep: int | None = None) -> None:
        self.exchanges: list[Exchange] = []
        self.runs: list[Run] = []
        self.outcome: Any = None
        self.terms = Terms()
        self.hide_secrets: Callable[[str], str] = str  # a cassette sets it, for reports
        self.exchange_count = 0
        self._keep = keep
        self._unanswered: dict[str, Call] = {}

    @property
    def requests(self) -> list[Request]:
        """The requests for a reply, with rejected ones and the SDK's retries."""
        return [each.request for each in self.exchanges if each.request.endpoint == REPLY]

    @property
    def replies(self) -> list[Reply]:
        """The model's replies, whole or not. An HTTP error is no reply."""
        return [each.reply for each in self.exchanges if each.reply and each.reply.status == 200]

    @property
    def calls(self) -> list[Call]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def tool_names(self) -> list[str]:
        return [call.name for call in self.calls]

    @property
    def usage(self) -> Usage:
        totals: Counter[str] = Counter()
        for reply in self.replies:
            totals.update(reply.usage)
        return Usage(totals)

    @property
    def final_text(self) -> str:
        """The text of the last reply."""
        replies = self.replies
        return replies[-1].text if replies else ""

    @property
    def warnings(self) -> list[str]:
        return [
            f"{warning.rule.id}: {warning.message}"
            for exchange in self.exchanges
            for warning in exchange.warnings
        ]

    def check(self, *checks: str | Callable[[Transcript], object]) -> None:
        """Run those checks, by name or as functions, or all that apply. Raises `LoopFailure`."""
        __tracebackhide__ = True
        from loopfakes.checks import run_checks  # the checks are functions of this class

        run_checks(self, checks)

    def expect(
        self,
        *calls: Call | str,
        never: Any = (),
        max_requests: int | None = None,
        token_budget: int | None = None,
    ) -> None:
        """Those calls came in that order, with at least those arguments; and the rest as named.

        Raises `LoopFailure` with the trace.
        """
        __tracebackhide__ = True
        from loopfakes.expectations import expect

        expect(self, calls, never=never, max_requests=max_requests, token_budget=token_budget)

    def __str__(self) -> str:
        return trace(self)

    def __repr__(self) -> str:
        return f"<Transcript: {len(self.requests)} requests, calls {self.tool_names}>"

    def add_request(self, request: Request) -> Exchange:
        self.exchange_count += 1
        exchange = Exchange(self.exchange_count, request)
        self.exchanges.append(exchange)
        self._attach_results(request)
        if len(self.exchanges) > _KEPT_AT_HAND and (old := self.exchanges[~_KEPT_AT_HAND]).reply:
            old.request.put_away()
        if self._keep is not None and len(self.exchanges) > self._keep:
            forgotten = self.exchanges.pop(0).reply
            for call in forgotten.calls if forgotten else ():
                self._unanswered.pop(call.id, None)
        return exchange

    def add_reply(self, exchange: Exchange, reply: Reply) -> None:
        exchange.reply = reply
        for call in reply.calls:
            self._unanswered[call.id] = call

    def _attach_results(self, request: Request) -> None:
        for message in reversed(request.messages):
            if not self._unanswered:
                return
            for result in message.results:
                if call := self._unanswered.pop(result.call_id, None):
                    call.result = replace(result, name=call.name)
