"""The one path of every model request: parse, judge, ask the responder, render. No I/O."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from loopfakes.conversation import REPLY, Reply, Request
from loopfakes.drafts import Draft
from loopfakes.errors import LoopFailure, LoopWarning
from loopfakes.places import calling_place
from loopfakes.plausibility import implausibilities
from loopfakes.protocols.base import Protocol
from loopfakes.rules import BODY_NOT_JSON, BODY_TOO_LARGE, IMPLAUSIBLE_REPLY, Violation
from loopfakes.trace import clipped, traced
from loopfakes.transcript import Exchange, Transcript
from loopfakes.wire import MAX_BODY_BYTES, Forward, HttpRequest, HttpResponse, Json

# Told of each engine that a block of the user's is about to use, so that a report can show it.
watchers: list[Callable[[Engine], None]] = []


class Responder:
    """Where answers come from: a script, a cassette, an adversary or an upstream."""

    # A recorder stands before the real API, which is the judge there: rules only warn.
    is_recorder = False
    # Whether waiting between the SDK's retries would serve no purpose.
    is_offline = True

    def respond(self, request: Request, http: HttpRequest) -> Draft | HttpResponse | Forward | None:
        """None leaves a lesser endpoint to the protocol. May raise `LoopFailure`.

        Called from any thread, with no lock held.
        """
        raise NotImplementedError

    def served(self, request: Request, reply: Reply) -> None:
        """Told what an answer became, before the loop can act on its end."""

    def finish(self) -> None:
        """The block ended without an error. Raises `LoopFailure` if replies are left over."""


class Engine:
    """Answers model requests from a responder, and keeps the transcript and the first failure."""

    def __init__(
        self,
        responder: Responder,
        *,
        skip: Collection[str] = (),
        seed: int = 0,
        context_window: int | None = None,
        max_requests: int | None = None,
        transcript: Transcript | None = None,
    ) -> None:
        self.responder = responder
        self.transcript = transcript or Transcript()
        self.transcript.terms.max_requests = max_requests
        self.failure: LoopFailure | None = None
        self.request_count = 0  # the loop's own requests for a reply, without the SDK's retries
        self._skip = frozenset(skip)
        self._seed = seed
        self._context_window = context_window
        self._max_requests = max_requests
        self._protocols: dict[type[Protocol], Protocol] = {}
        self._open_forwards: set[Forward] = set()
        self._lock = threading.RLock()

    def handle(
        self, http: HttpRequest, protocol_type: type[Protocol], endpoint: str
    ) -> HttpResponse | Forward:
        with self._lock:
            protocol = self.protocol(protocol_type)
            exchange = self._receive(http, protocol, endpoint)
        try:
            self._count(exchange)
            if exchange.rejection and not self.responder.is_recorder:
                return self._reject(exchange, exchange.rejection, protocol)
            answer = self.responder.respond(exchange.request, http)
            with self._lock:
                return self._deliver(answer, exchange, protocol)
        except LoopFailure as failure:
            return self.refuse(failure, protocol)

    def note(
        self, http: HttpRequest, protocol_type: type[Protocol], body: Json, response: HttpResponse
    ) -> None:
        """Add an exchange that took place at another time to the transcript, without judging it."""
        with self._lock:
            protocol = self.protocol(protocol_type)
            request = protocol.parse(http, protocol.endpoint(http) or REPLY, body)
            self._read(response, self.transcript.add_request(request), protocol)

    def refuse(self, failure: LoopFailure, protocol: Protocol) -> HttpResponse:
        """Fail the test, and tell the loop so in a way that its SDK will not retry."""
        with self._lock:
            # Later failures mostly follow from the first, so it is the one to show.
            first = self.fail(failure)
            response = protocol.error(400, f"loopreplay: {first}")
        response.headers["x-should-retry"] = "false"
        response.failure = first
        return response

    def keep_offline(self, failure: LoopFailure) -> LoopFailure | None:
        """Fail for a model request that no protocol answers. None if `skip=` lets it be sent."""
        return None if self._skip & {failure.check, failure.id} else self.fail(failure)

    def protocol(self, protocol_type: type[Protocol]) -> Protocol:
        if protocol_type not in self._protocols:
            created = protocol_type(seed=self._seed, context_window=self._context_window)
            self._protocols[protocol_type] = created
        return self._protocols[protocol_type]

    def reuse_work_of(self, earlier: Engine) -> None:
        """For one of many conversations with a loop, which repeats its tools and settings."""
        for protocol_type, protocol in list(earlier._protocols.items()):
            self.protocol(protocol_type).reuse_work_of(protocol)

    def fail(self, failure: LoopFailure) -> LoopFailure:
        """Keep the first failure, with the trace so far, whatever the loop does with it."""
        with self._lock:
            if self.failure is None:
                if self.transcript.exchanges:
                    self.transcript.exchanges[-1].place = calling_place()
                if failure.transcript is None:
                    traced(failure, self.transcript)
                self.failure = failure
            return self.failure

    @contextmanager
    def concluding(self) -> Iterator[None]:
        """Ends by raising the first failure, in place of whatever it made the loop raise."""
        __tracebackhide__ = True
        for watcher in watchers:
            watcher(self)
        try:
            yield
        except BaseException as escaping:
            self._conclude(escaping)
            raise
        self._conclude(None)

    def _conclude(self, escaping: BaseException | None) -> None:
        __tracebackhide__ = True
        for forward in list(self._open_forwards):
            forward.end()
        if self.failure is None and escaping is None:
            try:
                self.responder.finish()
            except LoopFailure as leftovers:
                self.fail(leftovers)
        failure = self.failure
        if failure and failure is not escaping and not isinstance(escaping, KeyboardInterrupt):
            raise failure from failure.__cause__

    def _receive(self, http: HttpRequest, protocol: Protocol, endpoint: str) -> Exchange:
        body, unreadable = None, None
        if len(http.body) > MAX_BODY_BYTES:
            unreadable = Violation(BODY_TOO_LARGE, "Request exceeds the maximum size", status=413)
        elif http.method == "POST":
            try:
                body = protocol.decode(http.body)
            except ValueError as problem:
                message = f"The request body is not valid JSON: {problem}"
                unreadable = Violation(BODY_NOT_JSON, message)
        request = protocol.parse(http, endpoint, body)
        request.retry = http.headers.get("x-stainless-retry-count", "0") != "0"
        exchange = self.transcript.add_request(request)
        exchange.rejection = unreadable or self._judge(exchange, protocol)
        return exchange

    def _judge(self, exchange: Exchange, protocol: Protocol) -> Violation | None:
        for violation in protocol.judge(exchange.request):
            rule_id = violation.rule.id
            if self._skip & {rule_id, "valid-request", f"valid-request:{rule_id}"}:
                continue
            if violation.rejects:
                return violation
            self._warn(exchange, violation)
        return None

    def _warn(self, exchange: Exchange, violation: Violation) -> None:
        exchange.warnings.append(violation)
        try:
            text = f"{violation.rule.id}: {clipped(violation.message, 400)}"
            warnings.warn(text, LoopWarning, stacklevel=1)
        except LoopWarning as raised:
            # Under `-W error`, the SDK would turn it into a connection error.
            self.fail(LoopFailure(str(raised), check="valid-request", id=violation.rule.id))

    def _count(self, exchange: Exchange) -> None:
        if exchange.request.endpoint != REPLY or exchange.request.retry:
            return
        with self._lock:
            self.request_count += 1
            if self._max_requests is not None and self.request_count > self._max_requests:
                raise LoopFailure(
                    f"bounded failed: the loop sent more than {self._max_requests} requests.\n"
                    "Give the loop a limit on its steps and retries. If it needs this many, "
                    "raise max_requests=.",
                    check="bounded",
                )

    def _reject(self, exchange: Exchange, why: Violation, protocol: Protocol) -> HttpResponse:
        with self._lock:
            exchange.reply = Reply(status=why.status, error=why.message)
            if not why.rule.recoverable:
                self.fail(rejection_failure(exchange, why))
            return protocol.error(why.status, why.message, code=why.code, param=why.param)

    def _deliver(
        self, answer: Draft | HttpResponse | Forward | None, exchange: Exchange, protocol: Protocol
    ) -> HttpResponse | Forward:
        if answer is None:
            return protocol.answer(exchange.request)
        if isinstance(answer, Draft):
            return self._render(answer, exchange, protocol)
        if isinstance(answer, Forward):
            self._open_forwards.add(answer)
            answer.when_ended(lambda response: self._read(response, exchange, protocol))
            answer.when_ended(lambda _: self._open_forwards.discard(answer))
        else:
            self._read(answer, exchange, protocol)
        return answer

    def _render(self, draft: Draft, exchange: Exchange, protocol: Protocol) -> HttpResponse:
        request, fault = exchange.request, draft.fault
        if fault is None or fault.midstream:
            response, reply = protocol.render(draft, request)
            if IMPLAUSIBLE_REPLY.id not in self._skip:
                for reason in implausibilities(draft, request, protocol):
                    self._warn(exchange, Violation(IMPLAUSIBLE_REPLY, reason))
        elif fault.kind == "error":
            response = protocol.error(fault.status, retry_after=fault.retry_after)
            reply = protocol.read(response, request)
        else:
            response, reply = HttpResponse(0, broken=True), Reply(status=0)
        response.delay = draft.delay
        self.transcript.add_reply(exchange, reply)
        self.responder.served(request, reply)
        return response

    def _read(self, response: HttpResponse, exchange: Exchange, protocol: Protocol) -> None:
        with self._lock:
            suspected = exchange.rejection
            if suspected and response.status != suspected.status:
                exchange.rejection = None
                if not suspected.rule.recoverable:
                    self._warn(exchange, suspected)
            if exchange.request.endpoint == REPLY or response.status != 200:
                request = exchange.request
                reply = protocol.read(response, request) if response.status else Reply(status=0)
                self.transcript.add_reply(exchange, reply)
                self.responder.served(request, reply)


def rejection_failure(exchange: Exchange, why: Violation) -> LoopFailure:
    advice = f"{why.rule.advice}\n" if why.rule.advice else ""
    return LoopFailure(
        f"valid-request failed: the API would refuse turn {exchange.number} with "
        f"HTTP {why.status}:\n  {clipped(why.message, 600)}\n{advice}"
        f'If the real API accepts this request, pass skip=["{why.rule.id}"].',
        check="valid-request",
        id=f"valid-request:{why.rule.id}",
    )
