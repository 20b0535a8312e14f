"""Generated source, laid out much as a formatter would leave it."""

from __future__ import annotations

import ast
import re

_WIDTH = 88
_INDENT = "    "
_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")


def laid_out(expression: str, depth: int, before: str) -> str:
    """An expression that stands `depth` levels in, with one item a line where it is too long."""
    source = _STRING.sub(_double_quoted, expression)
    return _wrapped(ast.parse(source, mode="eval").body, source.encode(), depth, before)


def _double_quoted(found: re.Match[str]) -> str:
    inside = found[0][1:-1]
    return found[0] if '"' in inside else f'"{inside}"'


def _wrapped(node: ast.expr, source: bytes, depth: int, before: str) -> str:
    def flat(part: ast.expr) -> str:
        return source[part.col_offset : part.end_col_offset].decode()

    if len(_INDENT * depth + before + flat(node)) < _WIDTH:
        return before + flat(node)
    items: list[tuple[str, ast.expr]]
    match node:
        case ast.Call(callee, args, keywords) if args or keywords:
            opening, closing = _wrapped(callee, source, depth, before) + "(", ")"
            items = [("", each) for each in args]
            items += [(f"{each.arg}=" if each.arg else "**", each.value) for each in keywords]
        case ast.Attribute(ast.Call() as owner, name):
            return f"{_wrapped(owner, source, depth, before)}.{name}"
        case ast.Starred(ast.BinOp(ast.List() as repeated, ast.Mult(), times)):
            return f"{_wrapped(repeated, source, depth, before + '*')} * {flat(times)}"
        case ast.List(elements):
            opening, closing, items = before + "[", "]", [("", each) for each in elements]
        case ast.Dict(keys, values):
            labels = [f"{flat(key)}: " if key else "**" for key in keys]
            opening, closing, items = before + "{", "}", list(zip(labels, values, strict=True))
        case _:
            return before + flat(node)
    lines = [f"{_INDENT}{_wrapped(item, source, depth + 1, label)}," for label, item in items]
    return f"\n{_INDENT * depth}".join([opening, *lines, closing])
