"""A table that forgets its oldest rows, so that a server can run for ever."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Recent(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._room = capacity
        self._rows: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()

    def get(self, key: Hashable) -> V | None:
        row = self._rows.get(key)
        return row[0] if row else None

    def put(self, key: Hashable, value: V, weight: int = 1) -> None:
        """The newest row stays, whatever its weight."""
        if key in self._rows:
            self._room += self._rows.pop(key)[1]
        self._room -= weight
        while self._room < 0 and self._rows:
            self._room += self._rows.popitem(last=False)[1][1]
        self._rows[key] = value, weight
