"""pytest's temporary folders, which cassettes store as placeholders. The plugin names them in
the environment, so that a `loopreplay run` started by a test knows them too."""

from __future__ import annotations

import os

VARIABLES = {"tmp_path": "_LOOPREPLAY_TMP_PATH", "basetemp": "_LOOPREPLAY_BASETEMP"}


def temp_folders() -> dict[str, str]:
    return {name: os.environ[key] for name, key in VARIABLES.items() if key in os.environ}
