"""Where a test's cassette is kept."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

import pytest

_UNPORTABLE = re.compile(r"[^A-Za-z0-9_.\[\]-]+")
# Windows takes such a name for a device, whatever follows its first dot.
_DEVICE = re.compile(r"^(con|prn|aux|nul|com\d|lpt\d)(?=\.|$)", re.IGNORECASE)
_LONGEST_NAME = 100


def cassette_path(item: pytest.Item) -> Path:
    """`cassettes/<test module>/<test name>.yaml` or the marker's path, beside the test's file."""
    marker = item.get_closest_marker("cassette")
    given = marker and (marker.args[0] if marker.args else marker.kwargs.get("path"))
    if given:
        return Path(item.path.parent, given)
    return item.path.parent / "cassettes" / item.path.stem / f"{_file_name(item)}.yaml"


def _file_name(item: pytest.Item) -> str:
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    name = ".".join([*classes, item.name])
    portable = _DEVICE.sub(r"\1_", _UNPORTABLE.sub("_", name))[:_LONGEST_NAME]
    if portable == name and not _needs_its_case(item):
        return name
    return f"{portable}-{hashlib.sha256(ascii(name).encode()).hexdigest()[:8]}"


def _needs_its_case(item: pytest.Item) -> bool:
    """On Windows and macOS, names that differ only in case are one file."""
    function, _, parameters = item.name.partition("[")
    if parameters != parameters.lower():
        return True
    siblings = dir(getattr(item.parent, "obj", None)) if function != function.lower() else []
    return sum(sibling.lower() == function.lower() for sibling in siblings) > 1
