"""The wire formats that the fake speaks, one folder each."""

from loopfakes.protocols.anthropic import AnthropicMessages
from loopfakes.protocols.base import Protocol
from loopfakes.protocols.openai_chat import OpenAIChat
from loopfakes.protocols.openai_responses import OpenAIResponses
from loopfakes.wire import HttpRequest

_ALL: tuple[type[Protocol], ...] = (AnthropicMessages, OpenAIChat, OpenAIResponses)
PROTOCOLS = {protocol.name: protocol for protocol in _ALL}


def route(http: HttpRequest) -> tuple[type[Protocol], str] | None:
    """The protocol and endpoint that a request is for, if it is a model request."""
    for protocol in _ALL:
        if endpoint := protocol.endpoint(http):
            return protocol, endpoint
    return None
