"""A request body of any shape, as a `Request`. What is malformed is left for the rules."""

from __future__ import annotations

from loopfakes.conversation import REPLY, Request, Tool
from loopfakes.protocols.anthropic.entries import message_entry, system_entry
from loopfakes.protocols.anthropic.latitude import latitude_of
from loopfakes.protocols.anthropic.models import find_model
from loopfakes.protocols.anthropic.prompt import Prompt
from loopfakes.protocols.anthropic.threads import Thread, Threads, continued_id
from loopfakes.protocols.anthropic.toolbox import toolbox
from loopfakes.protocols.lenient import as_list, as_object, as_text
from loopfakes.protocols.memo import Memo
from loopfakes.wire import HttpRequest, Json

NAME = "anthropic-messages"


class Parser:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._message = Memo(message_entry)
        self._system = Memo(system_entry)
        self._tools = Memo(toolbox)

    def parse(self, http: HttpRequest, endpoint: str, body: Json) -> Request:
        prompt = self._prompt(http, endpoint, body)
        _share_repeated_values(prompt)
        self._expand_thread(prompt)
        return Request(
            NAME,
            endpoint,
            body,
            model=as_text(prompt.body.get("model")),
            system=prompt.system.view.text,
            messages=[entry.view for entry in prompt.entries],
            tools=_offered_tools(prompt),
            stream=prompt.body.get("stream") is True,
            latitude=latitude_of(prompt),
            parsed=prompt,
        )

    def _prompt(self, http: HttpRequest, endpoint: str, body: Json) -> Prompt:
        fields = as_object(body)
        betas = http.headers.get("anthropic-beta", "").replace(",", " ").split()
        return Prompt(
            fields,
            counting=endpoint != REPLY,
            api_version=http.headers.get("anthropic-version", ""),
            betas=frozenset(betas),
            model=find_model(as_text(fields.get("model"))),
            tools=self._tools(fields.get("tools", [])),
            system=self._system(fields.get("system", "")),
            entries=list(map(self._message, as_list(fields.get("messages")))),
            sent_bytes=len(http.body),
        )

    def _expand_thread(self, prompt: Prompt) -> None:
        previous = continued_id(prompt.body)
        if previous is not None and isinstance(thread := self._threads.find(previous), Thread):
            held = thread.prompt
            prompt.tools, prompt.system = held.tools, held.system
            prompt.entries = [*held.entries, thread.reply, *prompt.entries]
            prompt.sent_bytes += held.sent_bytes
            prompt.inherited = len(held.entries) + 1


def _offered_tools(prompt: Prompt) -> list[Tool]:
    """The request's tools, after what its system messages add and remove."""
    if not prompt.tool_changes:
        return prompt.tools.views
    defined = {tool.name: tool for tool in prompt.tools.views}
    removed: set[str] = set()
    for change, tool in prompt.tool_changes:
        added = {view.name: view for view in toolbox([tool.get("definition")]).views}
        defined |= added
        names = {as_text(tool.get("name")), *added}
        removed = removed | names if change == "tool_removal" else removed - names
    return [tool for name, tool in defined.items() if name not in removed]


def _share_repeated_values(prompt: Prompt) -> None:
    """Swap in the equal values that were seen first, so that a transcript holds each once."""
    body = prompt.body
    if prompt.entries:
        body["messages"] = [entry.raw for entry in prompt.entries]
    if "tools" in body:
        body["tools"] = prompt.tools.raw
    if "system" in body:
        body["system"] = prompt.system.raw
