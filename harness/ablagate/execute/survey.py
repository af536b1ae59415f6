"""Guess from an arm's source, without running it, which frameworks it uses.

The guess decides what is loaded ahead of time and how trials share GPUs. What goes into a trial's
identity is measured, never guessed.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ablagate.evidence.code import parsed
from ablagate.execute import command
from ablagate.execute.tracking import holds_code
from ablagate.study.plan import Arm

MAX_FILES = 200

_TORCH = frozenset(
    {"torch", "torchvision", "torchrun", "lightning", "pytorch_lightning", "accelerate", "timm"}
    | {"transformers", "sentence_transformers", "diffusers", "torch_geometric", "deepspeed"}
)
_OTHER_GPU = frozenset({"jax", "tensorflow", "keras", "cupy", "xgboost", "onnxruntime", "vllm"})


class Survey(NamedTuple):
    torch: bool
    numpy: bool
    may_use_gpus: bool


def survey(root: Path, arm: Arm) -> Survey:
    folders = [root, *(Path(p) for p in sys.path if p and holds_code(root, str(Path(p).resolve())))]
    words = [word for argument in arm.command or () for word in argument.split()]
    if arm.run is not None:
        module = arm.run.partition(":")[0]
        words += [module, f"{module}.py"]
    programs = command.programs(root, words)
    words += [w for name in programs if name.endswith(".sh") for w in str(programs[name]).split()]
    names = {Path(word).name.partition(".")[0] for word in words}
    waiting = [root / name for name in programs if name.endswith(".py")]
    waiting += [file for word in words for file in _files(word, folders)]
    seen: set[Path] = set()
    while waiting and len(seen) < MAX_FILES and not names & _TORCH:
        if (file := waiting.pop()) in seen:
            continue
        seen.add(file)
        for level, module in _imports(file):
            names.add("" if level else module.partition(".")[0])
            waiting += _files(
                module, list(file.parents[level - 1 : level] or [file.parent, *folders])
            )
    torch = bool(names & _TORCH)
    return Survey(torch, "numpy" in names, torch or arm.run is None or bool(names & _OTHER_GPU))


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(parsed(file.name, file.read_bytes()) or ast.Pass()):
        match node:
            case ast.Import(names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module, names, level):
                yield from ((level, ".".join(filter(None, (module, a.name)))) for a in names)


def _files(module: str, folders: list[Path]) -> Iterator[Path]:
    """The files that importing `module` from any of `folders` would run."""
    parts = module.split(".")
    if all(part.isidentifier() and len(part) < 200 for part in parts):
        for folder in folders:
            for depth in range(1, len(parts) + 1):
                base = folder.joinpath(*parts[:depth])
                yield from filter(Path.is_file, (base.with_suffix(".py"), base / "__init__.py"))
