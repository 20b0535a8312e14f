"""Finding the user's own code in a stack, among the frames of libraries."""

from __future__ import annotations

import functools
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_OWN_FOLDERS = frozenset({"loopfakes", "loopreplay"})
_DEMO = ("loopreplay", "demo")  # it plays the part of a user's agent
_LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_PLAYER = str(Path(__file__).parent / "stage" / "player.py")
_HOOKS = str(Path(__file__).parent / "tools" / "interception.py")


class Place(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        inside = self.file.startswith(os.getcwd() + os.sep)
        file = os.path.relpath(self.file) if inside else self.file
        return f"{file}:{self.line}, in {self.function}"


def calling_place() -> Place | None:
    return place_in_stack(sys._getframe())


def place_in_stack(innermost: FrameType) -> Place | None:
    return first_place(traceback.walk_stack(innermost))


def raising_place(error: BaseException) -> Place | None:
    return first_place(reversed(list(traceback.walk_tb(error.__traceback__))))


def within_scenario(frames: Iterable[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    """Further out than the scenario is what called the fuzzer, which is no part of the loop."""
    for frame, line in frames:
        if frame.f_code.co_filename == _PLAYER and frame.f_code.co_name == "_outcome_of":
            return
        yield frame, line


def first_place(frames: Iterable[tuple[FrameType, int]]) -> Place | None:
    """The first frame of the user's, given frames and their lines from the innermost outwards."""
    callee = ""
    for frame, line in within_scenario(frames):
        code = frame.f_code
        # What calls a tool's hook is its forwarder, which only borrows the tool's file and name.
        # A comprehension has a frame on some Python versions and not on others.
        borrowed = callee == _HOOKS or code.co_name.endswith(("comp>", "genexpr>"))
        if not borrowed and is_users_file(code.co_filename):
            return Place(code.co_filename, line, code.co_name)
        callee = code.co_filename
    return None


@functools.cache
def is_users_file(file: str) -> bool:
    if file.startswith("<frozen") or is_standard_library(file):
        return False
    folders = Path(file).parts[:-1]
    if folders[-2:] == _DEMO:
        return True
    if _LIBRARY_FOLDERS.intersection(folders):
        return False
    homes = (getattr(sys.modules.get(name), "__file__", None) for name in _OWN_FOLDERS)
    return not any(home and Path(file).is_relative_to(Path(home).parent) for home in homes)


@functools.cache
def is_standard_library(file: str) -> bool:
    path = Path(file)
    inside = path.is_relative_to(sysconfig.get_path("stdlib"))
    return inside and not _LIBRARY_FOLDERS.intersection(path.parts)
