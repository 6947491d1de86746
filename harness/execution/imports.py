"""Which modules a Python file imports, found without running it."""

import ast
from collections.abc import Iterator
from functools import cache
from itertools import takewhile

_FIELDS_WITH_STATEMENTS = ("body", "orelse", "finalbody", "handlers", "cases")


@cache
def all_imports(source: bytes, package: str | None) -> list[str]:
    """The dotted names that a file imports anywhere, also inside its functions.

    Relative imports start from `package`, and are left out without one. `from a import b` gives `a.b`.
    """
    names: list[str] = []
    for statement in _nested_statements(_parse(source)):
        names += _imported_names(statement, package)
    return names


def first_imports(source: bytes, package: str) -> list[str]:
    """The dotted names that a file imports before it does anything else."""
    names: list[str] = []
    for statement in takewhile(_is_import_or_docstring, _parse(source).body):
        names += _imported_names(statement, package)
    return names


def _parse(source: bytes) -> ast.Module:
    """Parses a file.

    One with a syntax error counts as empty: the job that loads it reports the error. In this way, only the entry with
    that file fails.
    """
    try:
        return ast.parse(source)
    except SyntaxError:
        return ast.parse("")


def _is_import_or_docstring(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Import | ast.ImportFrom)


def _nested_statements(node: ast.AST) -> Iterator[ast.AST]:
    """Yields the node and all statements inside it, at any depth.

    This is quicker than `ast.walk`, since it skips the expressions. They are most of a file, and hold no import.
    """
    yield node
    for field in _FIELDS_WITH_STATEMENTS:
        for child in getattr(node, field, ()):
            yield from _nested_statements(child)


def _imported_names(statement: ast.AST, package: str | None) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    if not isinstance(statement, ast.ImportFrom):
        return []
    module_parts = [statement.module] if statement.module else []
    is_relative = statement.level > 0
    if is_relative:
        if not package:
            return []
        levels_up = statement.level - 1
        module_parts.insert(0, package.rsplit(".", levels_up)[0])
    return [".".join([*module_parts, alias.name]) for alias in statement.names]
