"""Reading a YAML file that people edit: safely, within limits, with errors that name the line."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path

import yaml

from loopfakes.errors import InputError
from loopfakes.wire import Json
from loopfakes.yaml_data import MAX_FILE_BYTES, Reader, Refusal

_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
_PIECE_BYTES = 64 * 1024


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > MAX_FILE_BYTES
            # In pieces, since one read reserves all that it asks for, and a pipe has no size.
            pieces = iter(lambda: file.read(_PIECE_BYTES), b"")
            data = (
                b"" if too_large else b"".join(islice(pieces, MAX_FILE_BYTES // _PIECE_BYTES + 1))
            )
    except OSError as problem:
        raise InputError(f"Cannot read {path}: {problem.strerror}.") from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of 256 MB.")
    return data


def decode(data: bytes, path: Path) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as problem:
        line = data.count(b"\n", 0, problem.start) + 1
        raise at_line(path, line, "this is not UTF-8. Save the file as UTF-8.") from None


def at_line(path: Path, line: int, problem: str) -> InputError:
    return InputError(f"{path}, line {line}: {problem}")


def load(text: str, path: Path, reader: Reader) -> Json:
    """Raises `InputError`."""
    if marker := _CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise at_line(path, line, "this is a merge conflict. Resolve it, or make the file anew.")
    try:
        return reader.read(text)
    except Refusal as problem:
        raise at_line(path, problem.line, f"{problem}.") from None
    except yaml.MarkedYAMLError as problem:
        mark = problem.problem_mark or problem.context_mark
        cause = ", ".join(filter(None, [problem.context, problem.problem]))
        raise at_line(path, mark.line + 1 if mark else 1, f"not valid YAML: {cause}.") from None
    except yaml.reader.ReaderError as problem:
        line = text.encode().count(b"\n", 0, problem.position) + 1
        raise at_line(path, line, f"not valid YAML: {problem.reason}.") from None


def nodes(text: str) -> yaml.Node | None:
    """The tree that knows the lines, for text that has loaded. It is slow to build."""
    root: yaml.Node | None = yaml.compose(text, yaml.CSafeLoader)
    return root
