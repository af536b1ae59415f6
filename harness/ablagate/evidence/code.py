"""Digests of project code that ignore comments, layout, line ends and the Python version."""

import ast
import hashlib
import warnings
from collections.abc import Iterator


def code_digest(name: str, content: bytes) -> str:
    """The SHA-256 of what the file `name` says: its syntax tree, or its lines if not Python."""
    tree = parsed(name, content)
    if tree is None:
        return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()
    return tree_digest(tree)


def parsed(name: str, content: bytes) -> ast.Module | None:
    """The syntax tree of a Python file, or None for anything else."""
    if not name.endswith(".py"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError, RecursionError):
        return None


def tree_digest(node: ast.AST) -> str:
    return hashlib.sha256("\0".join(_spelled(node)).encode()).hexdigest()


def is_docstring(node: object) -> bool:
    """Whether `node` is a statement that is only a string."""
    match node:
        case ast.Expr(ast.Constant(str())):
            return True
    return False


def _spelled(root: ast.AST) -> Iterator[str]:
    """Like `ast.dump`, less what differs between Python versions: empty fields, empty text."""
    stack: list[object] = [root]
    while stack:
        node = stack.pop()
        match node:
            case ast.Expr(ast.Constant(str(text))):
                yield ascii(text.split())  # formatters re-indent docstrings
            case ast.Constant(value):
                yield hex(value) if type(value) is int else ascii(value)
            case ast.JoinedStr(values):
                yield "JoinedStr"
                stack.append([part for part in values if getattr(part, "value", None) != ""])
            case ast.AST():
                fields = [pair for pair in ast.iter_fields(node) if pair[1] not in (None, [])]
                yield f"{type(node).__name__}({','.join(name for name, _ in fields)})"
                stack.extend(value for _, value in reversed(fields))
            case list():
                yield f"[{len(node)}]"
                stack.extend(reversed(node))
            case _:
                yield ascii(node)
