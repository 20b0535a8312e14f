"""A cassette as the engine's responder: model requests are played, or sent on and recorded."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from loopfakes.conversation import Request
from loopfakes.engine import Responder
from loopfakes.errors import LoopFailure
from loopfakes.intercept.sdks import PLACEHOLDER_KEY
from loopfakes.protocols import PROTOCOLS
from loopfakes.protocols.storage import Storage
from loopfakes.trace import clipped
from loopfakes.wire import (
    Event,
    Forward,
    HttpRequest,
    HttpResponse,
    JsonObject,
    decode_events,
    dump_json,
    encode_event,
)
from loopreplay.cassettes.entries import Entry
from loopreplay.cassettes.format.responses import played
from loopreplay.cassettes.options import is_loopback
from loopreplay.cassettes.traffic import answer_for, turn_entry

if TYPE_CHECKING:
    from loopreplay.cassettes.deck import Deck


class Recorder(Responder):
    is_recorder = True

    def __init__(self, deck: Deck) -> None:
        self._deck = deck

    def respond(self, request: Request, http: HttpRequest) -> HttpResponse | Forward:
        deck, protocol = self._deck, PROTOCOLS[request.protocol]
        if deck.options.lets_through(http.origin + http.target, for_a_model=True):
            return self._forward(http, protocol.storage)
        entry = turn_entry(http, protocol, deck.masks, request.body)
        lane = deck.lanes.current()
        if deck.take(entry):
            self.is_offline = True
            lane.count_afresh()
            return self._played(entry.answer or {}, protocol.storage)

        def keep(_: HttpResponse) -> None:
            lane.count_afresh()
            entry.answer = self._answer(entry, forward, protocol.storage)

        forward = self._forward(http, protocol.storage)
        forward.when_ended(keep)
        return forward

    def finish(self) -> None:
        self._deck.check_leftovers()

    def _played(self, answer: JsonObject, storage: Storage) -> HttpResponse:
        response = played(answer, storage)
        if "unfinished" in answer:  # the SDKs would take the stream's end for the reply's
            message = (
                f"loopreplay: the loop stopped reading here when {self._deck.shown_path} was "
                "recorded. If it is right to read on, record again."
            )
            data = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
            response.chunks.append(encode_event(Event("error", dump_json(data))))
        return response

    def _answer(self, entry: Entry, forward: Forward, storage: Storage) -> JsonObject | None:
        """None if nothing that is fit to replay came back."""
        response, masks = forward.response, self._deck.masks
        if response.broken or response.failure is not None:
            return None
        answer = answer_for(entry, response, masks)
        if forward.is_whole or "body" in answer or "status" in answer:
            return answer
        if not response.is_stream:
            return None
        answer.pop("tail", None)
        events = decode_events(response.body)
        has_ended = events and (events[-1].name or events[-1].data) in storage.last_events
        return answer if has_ended else answer | {"unfinished": True}

    def _forward(self, http: HttpRequest, storage: Storage) -> Forward:
        if http.live:
            require_real_key(http, self._deck.shown_path, storage)
        self.is_offline = False
        return Forward()


def require_real_key(http: HttpRequest, file: str, storage: Storage) -> None:
    """Raises `LoopFailure` for a request that would leave this machine with no key, or with the
    placeholder that stands in for one."""
    placeholder = any(PLACEHOLDER_KEY in text for text in (http.target, *http.headers.values()))
    keyless = not (http.headers.get("x-api-key") or http.headers.get("authorization"))
    at_provider = urlsplit(http.origin).hostname == storage.host
    if (placeholder and not is_loopback(http.origin)) or (keyless and at_provider):
        variable = storage.key_variable or "ANTHROPIC_API_KEY or OPENAI_API_KEY"
        raise LoopFailure(
            f"Recording {file} needs an API key for {clipped(http.origin)}, and there is none. "
            f"Nothing was sent.\nSet {variable} before the cassette opens, and run again. Or "
            "record a scripted model with no key: open the cassette inside a FakeModel.",
            check="cassette",
        )
