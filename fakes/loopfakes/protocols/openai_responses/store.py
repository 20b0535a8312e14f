"""The responses that the provider keeps, for `previous_response_id` and for retrieval."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass

from loopfakes.protocols.openai_responses.items import Item
from loopfakes.wire import JsonObject

MAX_RESPONSES = 5000
MAX_BYTES = 256 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Stored:
    response: JsonObject
    items: Sequence[Item]  # the whole conversation, which ends with `output`
    output: Sequence[Item]
    unseen: bool  # the provider may know of more items than these


class Store:
    """Forgets what was used longest ago, once it is past either limit."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, tuple[Stored, int]] = OrderedDict()
        self._bytes = 0

    def get(self, key: str) -> Stored | None:
        if key not in self._kept:
            return None
        self._kept.move_to_end(key)
        return self._kept[key][0]

    def put(self, key: str, stored: Stored) -> None:
        self.discard(key)
        size = sum([item.size for item in stored.items])
        self._kept[key] = stored, size
        self._bytes += size
        while len(self._kept) > MAX_RESPONSES or (self._bytes > MAX_BYTES and len(self._kept) > 1):
            self.discard(next(iter(self._kept)))

    def discard(self, key: str) -> None:
        if key in self._kept:
            self._bytes -= self._kept.pop(key)[1]
