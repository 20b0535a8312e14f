"""The responder of a server with no script: a short reply that a real model could have given."""

from __future__ import annotations

import json
from dataclasses import replace

from loopfakes.blocks import Call, Raw, Text
from loopfakes.conversation import REPLY, Request
from loopfakes.drafts import Draft, shortened
from loopfakes.engine import Responder
from loopfakes.protocols import PROTOCOLS
from loopfakes.protocols.base import Protocol
from loopfakes.schemas import example
from loopfakes.wire import HttpRequest

_TEXT = "This is the default reply."


class DefaultReply(Responder):
    def __init__(self) -> None:
        self._protocols = {
            name: protocol(seed=0, context_window=None) for name, protocol in PROTOCOLS.items()
        }

    def respond(self, request: Request, http: HttpRequest) -> Draft | None:
        if request.endpoint != REPLY:
            return None
        protocol = self._protocols[request.protocol]
        draft = _with_server_work(_forced_call(request) or _answer(request), request, protocol)
        limit = request.latitude.max_tokens
        size = protocol.output_tokens(draft, request)
        if limit is None or size <= limit:
            return draft
        draft = shortened(replace(draft, stop="max_tokens", stop_sequence=None), limit / size)
        nothing_fits = limit == 0 or draft.blocks == (Text(""),)
        return replace(draft, blocks=(), partial=False) if nothing_fits else draft


def _with_server_work(draft: Draft, request: Request, protocol: Protocol) -> Draft:
    """A reply opens with the results of waiting server calls, and with a forced server call."""
    work = protocol.server_work(request)
    blocks = list(work.owed)
    forced = request.latitude.tool_choice in ("any", "tool")
    if forced and work.call and work.result and not any(isinstance(b, Call) for b in draft.blocks):
        blocks += [work.call, work.result]
    return replace(draft, blocks=(*map(Raw, blocks), *draft.blocks)) if blocks else draft


def _forced_call(request: Request) -> Draft | None:
    latitude = request.latitude
    if latitude.tool_choice in ("any", "tool"):
        for tool in request.tools:
            if not tool.server and latitude.forced_tool in (None, tool.name):
                arguments = example(tool.schema)
                return Draft((Call(tool.name, arguments if isinstance(arguments, dict) else {}),))
    return None


def _answer(request: Request) -> Draft:
    schema = request.latitude.output_schema
    text = _TEXT if schema is None else json.dumps(example(schema))
    hits = [(text.index(stop), stop) for stop in request.latitude.stop_sequences if stop in text]
    if not hits:
        return Draft((Text(text),))
    end, sequence = min(hits)
    return Draft((Text(text[:end]),) if end else (), "stop_sequence", stop_sequence=sequence)
