"""The project files and libraries that an arm reaches through imports, found without running it.

Closure refuses by these files before any trial starts. The libraries only decide what is loaded
ahead of time and how trials share GPUs. A trial's identity is measured, never read off its source.
"""

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from ablagate.evidence.code import parsed
from ablagate.runtime import command
from ablagate.runtime.tracking.places import code_name
from ablagate.study.plan import Arm

_TORCH = frozenset(
    {"torch", "torchvision", "torchrun", "lightning", "pytorch_lightning", "accelerate", "timm"}
    | {"transformers", "sentence_transformers", "diffusers", "torch_geometric", "deepspeed"}
)
_OTHER_GPU = frozenset({"jax", "tensorflow", "keras", "cupy", "xgboost", "onnxruntime", "vllm"})


class Sources:
    """Imports are sought in the root, `src/`, the entry file's folder, and then `elsewhere`."""

    def __init__(self, root: Path, arm: Arm, elsewhere: Iterable[str] = ()) -> None:
        self._root = root
        self._bases = [*dict.fromkeys([root / arm.cwd, root]), root / "src", *map(Path, elsewhere)]
        self.files: dict[str, bytes] = {}
        """By their names from the root."""
        self.trees: dict[str, ast.Module] = {}
        self.imported: dict[ast.alias, str] = {}
        """Each name that those trees import from the project, to the file that has it."""
        self.names: set[str] = set()
        """Every top-level module that is imported, and every program that is called."""
        module = arm.run.partition(":")[0] if arm.run else None
        arguments = [module] if module else list(arm.command or ())
        programs = command.programs(root, arguments, arm.cwd)
        if "-m" in arguments[:-1]:
            module = arguments[arguments.index("-m") + 1] + ".__main__"
        named = (code_name(root, os.path.normpath(root / arm.cwd / each)) for each in arguments)
        scripts = [name for name in named if name and name in programs]
        entries = [*self._module(module or "", self._bases), *scripts]
        self.entry = entries[-1] if entries else None
        self._bases[2:2] = [(root / name).parent for name in (*entries[-1:], *programs)]
        self._called(" ".join(arguments))
        waiting = [*entries, *programs]
        while waiting:
            if (name := waiting.pop()) not in self.files:
                waiting += self._read(name)

    @property
    def torch(self) -> bool:
        return not self.names.isdisjoint(_TORCH)

    @property
    def gpu_library(self) -> bool:
        return self.torch or not self.names.isdisjoint(_OTHER_GPU)

    def _called(self, text: str) -> None:
        self.names.update(Path(word).name.partition(".")[0] for word in text.split())

    def _read(self, name: str) -> Iterator[str]:
        """Take in one file, and yield those that it imports."""
        file = self._root / name
        content = self.files[name] = file.read_bytes()
        if (tree := parsed(name, content)) is None:
            self._called(content.decode(errors="replace"))
            return
        self.trees[name] = tree
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                level, package = getattr(node, "level", 0), getattr(node, "module", None)
                bases = file.parents[level - 1 : level] if level else self._bases
                for alias in node.names:
                    module = ".".join(filter(None, (package, alias.name)))
                    self.names.add("" if level else module.partition(".")[0])
                    for found in self._module(module, bases):
                        self.imported[alias] = found
                        yield found

    def _module(self, name: str, bases: Iterable[Path]) -> list[str]:
        """The files that importing `name` runs, from the first base that has any."""
        parts = name.split(".")
        for base in bases if name and parts[0] != "ablagate" else ():
            found = []
            for depth in range(1, len(parts) + 1):
                place = os.path.normpath(base.joinpath(*parts[:depth]))
                # A package shadows the module of its name.
                files = filter(os.path.isfile, (f"{place}/__init__.py", f"{place}.py"))
                found += [code_name(self._root, file) for file in files][:1]
            if any(found):
                return list(filter(None, found))
        return []
