"""Signs that a trial may compute where no hook can see.

Only torch can be watched. Where it shows no training, the trial's own source decides between
"there was none" and "it could not be seen", and any doubt counts as the second.
"""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

_FRAMEWORKS = frozenset(
    "catboost cupy flax jax keras lightgbm mlx mxnet onnxruntime paddle sklearn statsmodels "  # noqa: SIM905
    "tensorflow tinygrad xgboost".split()
)
_HARMLESS = frozenset(
    "ablagate click numpy pandas pyarrow rich torch tqdm typer typing_extensions yaml "  # noqa: SIM905
    "scipy.special scipy.stats sklearn.datasets sklearn.metrics sklearn.model_selection "
    "sklearn.preprocessing".split()
)
_OTHER_PROCESSES = frozenset({"concurrent", "ctypes", "multiprocessing", "subprocess"})
_MATRIX_NAMES = frozenset(
    "convolve dot einsum inner linalg matmul matvec polyfit tensordot vdot vecdot vecmat".split()  # noqa: SIM905
)


class OwnSource:
    """The project's code that runs from now on."""

    def __init__(self) -> None:
        self._last_before = next(reversed(sys.modules))
        self._main_is_to_come = not hasattr(sys.modules["__main__"], "__file__")

    def other_framework(self) -> str | None:
        """Why a trial that used torch may also have trained without it."""
        for file, node in self._nodes():
            for name in _imports(node):
                if name.partition(".")[0] in _FRAMEWORKS and not _harmless(name):
                    return f"{file} uses {name.partition('.')[0]}, which cannot be observed"
            if isinstance(node, ast.Attribute) and node.attr in ("spawn", "start_processes"):
                return f"{file} starts processes that were not observed"
        return None

    def other_computation(self) -> str | None:
        """Why a trial that did nothing with torch may still have run a model."""
        for file, node in self._nodes():
            name = node.attr if isinstance(node, ast.Attribute) else None
            imported = list(_imports(node))
            words = {name, *(word for module in imported for word in module.split("."))}
            if isinstance(node, ast.MatMult) or words & _MATRIX_NAMES:
                return f"{file} does matrix work outside torch, which cannot be observed"
            if isinstance(node, (ast.For, ast.While)) and any(map(_descends, ast.walk(node))):
                return f"{file} seems to train outside torch, which cannot be observed"
            if words & _OTHER_PROCESSES or name in ("system", "popen", "fork", "spawn"):
                return f"{file} may run other programs, which cannot be observed"
            for module in imported:
                top = module.partition(".")[0]
                if not _harmless(module) and _installed(top):
                    return f"{file} uses {top}, which cannot be observed"
        return None

    def _nodes(self) -> Iterator[tuple[str, ast.AST]]:
        names = list(itertools.takewhile(self._last_before.__ne__, reversed(sys.modules)))
        modules = [sys.modules.get(name) for name in names + ["__main__"] * self._main_is_to_come]
        loaders = (getattr(module, "__dict__", {}).get("__loader__") for module in modules)
        paths = {getattr(loader, "path", None) for loader in loaders}
        for path in sorted(path for path in paths if isinstance(path, str) and _is_own(path)):
            with contextlib.suppress(OSError, SyntaxError):
                tree = ast.parse(Path(path).read_bytes())
                yield from ((Path(path).name, node) for node in ast.walk(tree))
        if self._main_is_to_come and sys.argv[0] == "-c":
            with contextlib.suppress(SyntaxError):
                tree = ast.parse(sys.orig_argv[-len(sys.argv)])
                yield from (("the command", node) for node in ast.walk(tree))


def _descends(node: ast.AST) -> bool:
    """Whether `node` is a step such as `w -= rate * slope` or `w = w - rate * slope`."""
    match node:
        case ast.AugAssign(op=ast.Sub(), value=ast.BinOp(op=ast.Mult() | ast.Div())):
            return True
        case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(same), ast.Sub(), ast.BinOp())):
            return name == same
    return False


def _harmless(name: str) -> bool:
    parts = name.split(".")
    return parts[0] in _HARMLESS or ".".join(parts[:2]) in _HARMLESS


def _installed(top: str) -> bool:
    """Whether the trial imported `top`, and it is neither Python's nor the project's."""
    file = getattr(sys.modules.get(top), "__file__", None)
    return top not in sys.stdlib_module_names and file is not None and not _is_own(file)


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level == 0:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _is_own(path: str) -> bool:
    libraries = (f"{Path(os.__file__).parent}/", f"{Path(__file__).parents[1]}/")
    return "-packages/" not in path and not path.startswith(libraries) and not path.endswith(".so")
