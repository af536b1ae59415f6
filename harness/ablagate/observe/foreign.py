"""Signs that a trial may compute where no hook can see.

Only torch can be watched. Where it shows no training, the trial's own source decides between
"there was none" and "it could not be seen", and any doubt counts as the second.
"""

from __future__ import annotations

import ast
import sys
import sysconfig
from collections.abc import Iterator, Set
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


def other_framework(modules_before: Set[str]) -> str | None:
    """Why a trial that used torch may also have trained without it."""
    for path, node in _source(modules_before):
        for name in _imports(node):
            if name.partition(".")[0] in _FRAMEWORKS and not _harmless(name):
                return f"{path.name} uses {name.partition('.')[0]}, which cannot be observed"
        if isinstance(node, ast.Attribute) and node.attr in ("spawn", "start_processes"):
            return f"{path.name} starts processes that were not observed"
    return None


def other_computation(modules_before: Set[str]) -> str | None:
    """Why a trial that did nothing with torch may still have run a model."""
    for path, node in _source(modules_before):
        name = node.attr if isinstance(node, ast.Attribute) else None
        imported = list(_imports(node))
        words = {name, *(word for module in imported for word in module.split("."))}
        if isinstance(node, ast.MatMult) or words & _MATRIX_NAMES:
            return f"{path.name} does matrix work outside torch, which cannot be observed"
        if words & _OTHER_PROCESSES or name in ("system", "popen", "fork", "spawn"):
            return f"{path.name} may run other programs, which cannot be observed"
        for module in imported:
            top = module.partition(".")[0]
            if not _harmless(module) and _installed(top):
                return f"{path.name} uses {top}, which cannot be observed"
    return None


def _harmless(name: str) -> bool:
    parts = name.split(".")
    return parts[0] in _HARMLESS or ".".join(parts[:2]) in _HARMLESS


def _installed(top: str) -> bool:
    """Whether the trial imported `top`, and it is neither Python's nor the project's."""
    file = getattr(sys.modules.get(top), "__file__", None)
    return top not in sys.stdlib_module_names and file is not None and not _is_own(Path(file))


def _imports(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.level == 0:
        yield from (f"{node.module}.{alias.name}" for alias in node.names)


def _is_own(path: Path) -> bool:
    return (
        path.suffix == ".py"
        and not {"site-packages", "dist-packages"}.intersection(path.parts)
        and not path.is_relative_to(sysconfig.get_path("stdlib"))
        and not path.is_relative_to(Path(__file__).parents[1])
    )


def _source(modules_before: Set[str]) -> Iterator[tuple[Path, ast.AST]]:
    """Every node of the project files that were imported or run since observation began."""
    files = {
        vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if name not in modules_before and hasattr(module, "__dict__")
    }
    for path in sorted(Path(file) for file in files if isinstance(file, str)):
        if _is_own(path):
            try:
                tree = ast.parse(path.read_bytes())
            except (OSError, SyntaxError):
                continue
            yield from ((path, node) for node in ast.walk(tree))
