"""Act on a library as soon as it is imported, without ever causing that."""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class AfterImport:
    """Calls `action` once with each of the modules `names`: now, if it is loaded already."""

    def __init__(self, names: Iterable[str], action: Callable[[Any], None]) -> None:
        self._action, self._waiting = action, {*names}
        for name in self._waiting & sys.modules.keys():
            self._act(name)
        if self._waiting:
            sys.meta_path.insert(0, self)

    def withdraw(self) -> None:
        # A new list, since an import in progress may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        self._waiting.remove(name)  # so that other finders, which may ask us in turn, can answer
        try:
            finders = (each.find_spec(name, path, target) for each in list(sys.meta_path))
            spec = next(filter(None, finders), None)
        finally:
            self._waiting.add(name)
        if spec is not None and spec.loader is not None:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and name in self._waiting:
                    self._act(name)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec

    def _act(self, name: str) -> None:
        self._waiting.remove(name)
        if not self._waiting:
            self.withdraw()
        self._action(sys.modules[name])
