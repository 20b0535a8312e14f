"""What a request that resumes a turn holds of that turn.

With a resumption token, a request ends in the blocks that the model has finished so far. Those and
the next reply make one message, so a call among them is still open, and ends as that reply does.
"""

from __future__ import annotations

from collections.abc import Sequence

from loopfakes.blocks import Call
from loopfakes.conversation import Message, Request
from loopfakes.transcript import Exchange


def before_the_turn(request: Request) -> Sequence[Message]:
    """The messages up to the last that is not the model's. All parts of a turn share them."""
    messages, end = request.messages, len(request.messages)
    while end and messages[end - 1].role == "assistant":
        end -= 1
    return messages[:end]


def turn_so_far(request: Request) -> Sequence[Message]:
    return request.messages[len(before_the_turn(request)) :] if request.latitude.resumes else ()


def calls_so_far(request: Request) -> list[Call]:
    return [call for message in turn_so_far(request) for call in message.calls]


def calls_of_the_turn(exchange: Exchange) -> list[Call]:
    """The reply's calls, after those of the earlier replies that it goes on from."""
    reply = exchange.reply
    return [*calls_so_far(exchange.request), *reply.calls] if reply and reply.status == 200 else []
