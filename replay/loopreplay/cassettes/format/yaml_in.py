"""Reading YAML as plain JSON data. No tag ever builds an object or names code."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import yaml

from loopfakes import yaml_file
from loopfakes.errors import InputError
from loopfakes.trace import clipped
from loopfakes.wire import Json, JsonObject, parse_json

JSON_TAG = "!json"
JSON_DEPTH = 56  # the tag is not read further in, so that its own nesting cannot add up unbounded

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {f"{_TAG}{name}" for name in ("str", "timestamp", "merge", "value")}
_SCALAR_TAGS = {f"{_TAG}{name}" for name in ("null", "bool", "int", "float", "binary")}
_VERSION_LINE = re.compile(r"""^["']?loopreplay["']?: *([0-9]{1,9}) *(#.*)?\r?$""", re.MULTILINE)


class Document:
    """A file's data, which can say on which line a part of it stands."""

    def __init__(self, text: str, path: Path) -> None:
        self.path = path
        self._root: yaml.Node | None
        loaded, self._root = _as_json(text) or yaml_file.load(text, path, _Loader)
        self.data: Json = loaded[0] if loaded else None
        self.python_tag: yaml.Node | None = loaded[1] if loaded else None  # the first one

    def error(self, place: Iterable[str | int], problem: str) -> InputError:
        """At the line of `place`, or of as much of it as there is."""
        node, line = self._root, self._root.start_mark.line if self._root else 0
        for step in place:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == step]
            else:
                items = node.value if isinstance(node, yaml.SequenceNode) else []
                found = [(item, item) for index, item in enumerate(items) if index == step]
            if not found:
                break
            line, node = max(line, found[0][0].start_mark.line), found[0][1]
        return yaml_file.at_line(self.path, line + 1, problem)


def declared_version(text: str) -> tuple[int, int] | None:
    """The version and its line, found without parsing, since a later one may use other tags."""
    found = _VERSION_LINE.search(text)
    return (int(found[1]), text.count("\n", 0, found.start()) + 1) if found else None


def _as_json(text: str) -> tuple[tuple[Json, None], None] | None:
    """vcrpy also writes JSON, whose escapes for an emoji are not YAML's."""
    with suppress(ValueError):
        if text.startswith("{") and "\\ud" in text.lower():
            return (parse_json(text.encode()), None), None
    return None


class _Loader(yaml.CSafeLoader):
    def construct_document(self, node: yaml.Node) -> tuple[Json, yaml.Node | None]:
        self._built: dict[yaml.Node, Json] = {}
        self._python_tag: yaml.Node | None = None
        return self._data(node, 0), self._python_tag

    def _data(self, node: yaml.Node, depth: int) -> Json:
        tag = node.tag
        if tag in _TEXT_TAGS and isinstance(node, yaml.ScalarNode):
            return node.value
        if node in self._built:
            return self._built[node]
        if tag.startswith(f"{_TAG}python/"):
            self._python_tag = self._python_tag or node
            data = _unwrapped(tag, self._untagged(node, depth))
        elif tag in (f"{_TAG}map", f"{_TAG}seq"):
            data = self._untagged(node, depth)
        elif tag in _SCALAR_TAGS or (tag == JSON_TAG and depth <= JSON_DEPTH):
            data = self._scalar(node)
        else:
            raise _refusal(node, f"the tag {clipped(tag)} has no meaning here")
        self._built[node] = data
        return data

    def _scalar(self, node: yaml.Node) -> Json:
        try:
            if node.tag == JSON_TAG:
                return parse_json(node.value.encode())
            if node.tag != f"{_TAG}binary" and len(node.value) > 4300:
                raise ValueError("it is too long")
            return self.yaml_constructors[node.tag](self, node)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as problem:
            raise _refusal(node, f"this value does not fit its tag: {problem}") from None

    def _untagged(self, node: yaml.Node, depth: int) -> Json:
        if isinstance(node, yaml.SequenceNode):
            return [self._data(item, depth + 1) for item in node.value]
        if not isinstance(node, yaml.MappingNode):
            return node.value
        fields: JsonObject = {}
        merged: JsonObject = {}
        for key, value in node.value:
            if key.tag == f"{_TAG}merge":
                merged |= self._merged(value, depth)
                continue
            # A key is text whatever it looks like, as in JSON.
            plain = isinstance(key, yaml.ScalarNode) and key.tag != JSON_TAG
            name = key.value if plain else self._data(key, depth + 1)
            if not isinstance(name, str):
                raise _refusal(key, "a key must be text")
            if name in fields:
                raise _refusal(key, f"the key {clipped(name)} occurs twice")
            fields[name] = self._data(value, depth + 1)
        return merged | fields if merged else fields

    def _merged(self, node: yaml.Node, depth: int) -> JsonObject:
        data = self._data(node, depth + 1)
        mappings = data if isinstance(data, list) else [data]
        if not all(isinstance(mapping, dict) for mapping in mappings):
            raise _refusal(node, "only mappings can be merged with <<")
        return {name: item for mapping in reversed(mappings) for name, item in mapping.items()}


def _unwrapped(tag: str, data: Json) -> Json:
    """The data inside one of the Python objects that other recorders pickled into their files."""
    if tag.endswith("python/tuple"):
        return data
    match data:
        case {"state": [first, *_]} | {"args": [first, *_]} | [first, *_]:
            return first
    return data


def _refusal(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.constructor.ConstructorError(problem=problem, problem_mark=node.start_mark)
