"""What the pytest plugin tells cassettes about where a test runs, with no heavy import.

Its temporary folders, which cassettes store as placeholders, are named in the environment, so that
a `loopreplay run` started by a test knows them too.
"""

from __future__ import annotations

import os
from collections.abc import Callable

_VARIABLES = {"tmp_path": "_LOOPREPLAY_TMP_PATH", "basetemp": "_LOOPREPLAY_BASETEMP"}
_test_namers: list[Callable[[str], str]] = []


def announce(name: str, folder: object) -> Callable[[], object]:
    """Returns what takes it back."""
    os.environ[_VARIABLES[name]] = str(folder)
    return lambda: os.environ.pop(_VARIABLES[name], None)


def temp_folders() -> dict[str, str]:
    return {name: os.environ[key] for name, key in _VARIABLES.items() if key in os.environ}


def announce_test_names(namer: Callable[[str], str]) -> Callable[[], None]:
    """`namer` spells a test's id from where pytest was started. Returns what takes it back."""
    _test_namers.append(namer)
    return lambda: _test_namers.remove(namer)


def running_test() -> str | None:
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    return _test_namers[-1](test) if test and _test_namers else None
