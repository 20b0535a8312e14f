"""Valid JSON documents with wrong values put in, for the protocols' tests."""

import copy

from hypothesis import strategies as st

ODD_VALUES = [None, True, 0, -1, 10**30, 1.5, "", "x\ud800{", [], [None], [[]], [{}], {}, {"a": []}]

_WORDS = "type role content id name function message tool text tool_use tool_result thinking system"
words = st.sampled_from(_WORDS.split())
values = st.recursive(
    st.sampled_from(ODD_VALUES) | words | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    changed = copy.copy(value)
    changed[path[0]] = replaced(value[path[0]], path[1:], new)
    return changed


def variants(value):
    return (replaced(value, path, odd) for path in paths(value) for odd in ODD_VALUES)
