"""The Messages API as the engine sees it, and the memory of one provider."""

from __future__ import annotations

from collections.abc import Iterable

from loopfakes.conversation import REPLY, Reply, Request
from loopfakes.drafts import Draft
from loopfakes.protocols.anthropic.content import new_id
from loopfakes.protocols.anthropic.errors import error_body, error_response
from loopfakes.protocols.anthropic.parsing import NAME, Parser
from loopfakes.protocols.anthropic.reading import read_response
from loopfakes.protocols.anthropic.rendering import compose, reply_of, respond
from loopfakes.protocols.anthropic.threads import Threads
from loopfakes.protocols.anthropic.usage import Cached, output_tokens
from loopfakes.protocols.base import Protocol
from loopfakes.protocols.entropy import EntropySource
from loopfakes.rules import Violation
from loopfakes.wire import HttpRequest, HttpResponse, Json, json_response

COUNT_TOKENS = "count_tokens"


class AnthropicMessages(Protocol):
    name = NAME
    rules = ()
    routes = ("POST /v1/messages", "POST /v1/messages/count_tokens")

    def __init__(self, *, seed: int, context_window: int | None) -> None:
        super().__init__(seed=seed, context_window=context_window)
        self._entropy = EntropySource(seed)
        self._threads = Threads()
        self._parser = Parser(self._threads)

    @classmethod
    def endpoint(cls, http: HttpRequest) -> str | None:
        if http.method == "POST" and http.path.endswith("/v1/messages"):
            return REPLY
        if http.method == "POST" and http.path.endswith("/v1/messages/count_tokens"):
            return COUNT_TOKENS
        return None

    def parse(self, http: HttpRequest, endpoint: str, body: Json) -> Request:
        return self._parser.parse(http, endpoint, body)

    def judge(self, request: Request) -> Iterable[Violation]:
        return ()

    def render(self, draft: Draft, request: Request) -> tuple[HttpResponse, Reply]:
        entropy = self._entropy.for_reply(draft, request)
        message = compose(draft, request, Cached(), entropy)
        if draft.fault is None:
            self._threads.store(request.parsed, message, draft.delay)
        return respond(message, draft, request.stream, entropy), reply_of(message, draft)

    def answer(self, request: Request) -> HttpResponse:
        return json_response(200, {"input_tokens": request.parsed.input_tokens})

    def error(
        self,
        status: int,
        message: str | None = None,
        *,
        code: str | None = None,
        param: str | None = None,
        retry_after: float | None = None,
    ) -> HttpResponse:
        request_id = new_id("req", self._entropy.named(f"error {status}"))
        return error_response(status, error_body(status, message, code), request_id, retry_after)

    def read(self, response: HttpResponse, request: Request) -> Reply:
        message, reply = read_response(response)
        if reply.stop is not None:
            self._threads.store(request.parsed, message)
        return reply

    def output_tokens(self, draft: Draft, request: Request) -> int:
        return output_tokens(draft, request.parsed.model)
