"""pytest's temporary folders, which cassettes store as placeholders. The plugin names them in
the environment, so that a `loopreplay run` started by a test knows them too."""

from __future__ import annotations

import os
from collections.abc import Callable

_VARIABLES = {"tmp_path": "_LOOPREPLAY_TMP_PATH", "basetemp": "_LOOPREPLAY_BASETEMP"}


def announce(name: str, folder: object) -> Callable[[], object]:
    """Returns what takes it back."""
    os.environ[_VARIABLES[name]] = str(folder)
    return lambda: os.environ.pop(_VARIABLES[name], None)


def temp_folders() -> dict[str, str]:
    return {name: os.environ[key] for name, key in _VARIABLES.items() if key in os.environ}
