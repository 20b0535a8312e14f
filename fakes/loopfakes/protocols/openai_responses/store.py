"""The responses that the provider keeps, for `previous_response_id` and for retrieval."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from loopfakes.protocols.openai_responses.items import Item
from loopfakes.protocols.recent import Recent
from loopfakes.wire import JsonObject

MAX_RESPONSES = 5000
MAX_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Stored:
    response: JsonObject
    items: Sequence[Item]  # the whole conversation, which ends with `output`
    output: Sequence[Item]
    unseen: bool  # the provider may know of more items than these

    @property
    def weight(self) -> int:
        """Its size in bytes, raised so that the same limit also bounds the count."""
        return max(sum([item.size for item in self.items]), MAX_BYTES // MAX_RESPONSES)


Store = Recent[Stored]
