"""A table that forgets its oldest keys, so that a server can run for as long as it likes."""

from __future__ import annotations

from collections import OrderedDict

_MAX_KEYS = 20_000


class Recent(OrderedDict[str, str]):
    def add(self, key: str, value: str) -> None:
        self[key] = value
        if len(self) > _MAX_KEYS:
            self.popitem(last=False)
