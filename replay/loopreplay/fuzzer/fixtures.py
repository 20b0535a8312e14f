"""The fixtures of the pytest test that called the fuzzer, which a printed test can take too."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Collection
from pathlib import Path, PurePath
from typing import Any

_LITERALS = (str, bytes, int, float, tuple, type(None))  # equal ones may well be one object


class Fixtures:
    def __init__(self, reserved: Collection[str]) -> None:
        self.taken: dict[str, None] = {}
        self._values = {name: each for name, each in _current().items() if name not in reserved}

    def source(self, value: Any) -> str | None:
        """For a fixture's value, or a path inside `tmp_path`, which differs on each run."""
        for name, each in self._values.items():
            if each is value and not isinstance(value, _LITERALS):
                return self._take(name)
        folder = self._values.get("tmp_path")
        may_be_a_path = type(value) is str or isinstance(value, PurePath)
        if not (folder and may_be_a_path and Path(value).is_relative_to(folder)):
            return None
        source = self._take("tmp_path")
        if (inside := Path(value).relative_to(folder)).parts:
            source += f".joinpath({inside.as_posix()!r})"
        return f"str({source})" if type(value) is str else source

    def _take(self, name: str) -> str:
        self.taken[name] = None
        return name


def _current() -> dict[str, Any]:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == "_pytest.runner" and "item" in frame.f_locals:
            item = frame.f_locals["item"]
            parameters = getattr(getattr(item, "callspec", None), "params", ())
            values = getattr(item, "funcargs", None) or {}
            return {name: value for name, value in values.items() if name not in parameters}
    return {}
