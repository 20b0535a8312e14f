"""Finding a function's definition in its source file, and the names that it takes from outside."""

from __future__ import annotations

import ast
import inspect
from types import FunctionType

Definition = ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef


def free_names(definition: ast.AST) -> list[ast.Name]:
    nodes = list(ast.walk(definition))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
    return [name for name in names if name.id not in local]


def definition_of(function: FunctionType) -> Definition | None:
    """None if it has no source, or could not stand alone."""
    code = function.__code__
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    spans = [(line, column) for line, _, column, _ in code.co_positions() if line and column]
    for node in reversed(list(ast.walk(tree))):  # the innermost first
        if isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if node.lineno == code.co_firstlineno and all(start <= at <= end for at in spans):
                return node
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            first_line = min(each.lineno for each in (node, *node.decorator_list))
            rebinds = any(isinstance(each, ast.Nonlocal) for each in node.body)
            if first_line == code.co_firstlineno and not rebinds:
                return node
    return None
