"""Reading a YAML file that people edit: safely, within limits, with errors that name the line."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from loopfakes.errors import InputError
from loopfakes.wire import MAX_NESTING

MAX_FILE_BYTES = 256 * 1024 * 1024

_CONFLICT_MARKER = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)
_PIECE_BYTES = 64 * 1024
_NODE_BYTES = 16  # what a node counts for beside its text, so that empty ones are not free


class Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML would keep the last of two equal keys, and lose the other without a word."""
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if isinstance(key, yaml.ScalarNode):
                if (key.tag, key.value) in seen:
                    problem = f"the key {key.value!r} is there twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add((key.tag, key.value))
        return super().construct_mapping(node, deep)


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


def load(
    text: str, path: Path, loader_type: type[yaml.CSafeLoader] = Loader
) -> tuple[Any, yaml.Node | None]:
    """The document's value, and its root node, which knows the lines. Raises `InputError`."""
    if marker := _CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise at_line(path, line, "this is a merge conflict. Resolve it, or make the file anew.")
    try:
        _check_limits(text, path)
        loader = loader_type(text)
        root = loader.get_single_node()
        return (None if root is None else loader.construct_document(root)), root
    except yaml.MarkedYAMLError as problem:
        mark = problem.problem_mark or problem.context_mark
        cause = ", ".join(filter(None, [problem.context, problem.problem]))
        raise at_line(path, mark.line + 1 if mark else 1, f"not valid YAML: {cause}.") from None
    except yaml.reader.ReaderError as problem:
        line = text.encode().count(b"\n", 0, problem.position) + 1
        raise at_line(path, line, f"not valid YAML: {problem.reason}.") from None
    except InputError:
        raise
    except (ValueError, LookupError, AttributeError, TypeError) as problem:
        # PyYAML lets these through for a value that does not fit its tag, such as a 13th month.
        raise InputError(f"{path}: a value cannot be read: {problem}.") from None


def _check_limits(text: str, path: Path) -> None:
    """Measure the document as if its aliases were expanded, before anything is built from it."""
    size = 0
    measured: dict[str, tuple[int, int]] = {}  # by anchor: size and depth
    open_nodes: list[list[Any]] = []  # anchor, size at its start, depth of its deepest child
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth = 0
        if isinstance(event, yaml.ScalarEvent):
            size += len(event.value) + _NODE_BYTES
            if event.anchor:
                measured[event.anchor] = len(event.value) + _NODE_BYTES, 0
            continue
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append([event.anchor, size, 0])
            size += _NODE_BYTES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start, deepest = open_nodes.pop()
            depth = deepest + 1
            if anchor:
                measured[anchor] = size - start, depth
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in measured:
                raise _refusal(path, event, f"*{event.anchor} refers to no finished value.")
            added, depth = measured[event.anchor]
            size += added
            if size > MAX_FILE_BYTES:
                raise _refusal(path, event, "aliases expand the file past the limit of 256 MB.")
        if open_nodes:
            open_nodes[-1][2] = max(open_nodes[-1][2], depth)
        if len(open_nodes) + depth > MAX_NESTING:
            raise _refusal(path, event, f"the nesting is over the limit of {MAX_NESTING} levels.")


def _refusal(path: Path, event: yaml.Event, problem: str) -> InputError:
    return at_line(path, event.start_mark.line + 1 if event.start_mark else 1, problem)
