"""Keeping a message list in a file."""

import json
import os
from pathlib import Path

from .history import Message, Save


def checkpoint_file(path: str | os.PathLike[str]) -> Save:
    """A `save=` for `Agent.run` that keeps the messages in `path`, as JSON.

    The file is replaced in one step, so a process that is killed leaves a whole one.
    """
    unfinished = Path(f"{os.fspath(path)}.tmp")

    def save(messages: list[Message]) -> None:
        with unfinished.open("w", encoding="utf-8") as file:
            json.dump(messages, file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)

    return save
