"""Changes to other libraries that can be undone, and that wait for the library's import."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Patches(ExitStack):
    """`close` undoes them all."""

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, replacement)

    def on_import(self, name: str, action: Callable[[Any], None]) -> None:
        """Call `action` with a module as soon as it is imported, which this never causes."""
        if module := sys.modules.get(name):
            action(module)
        else:
            finder = _ImportWatch(name, action)
            sys.meta_path.insert(0, finder)
            self.callback(finder.withdraw)


class _ImportWatch:
    def __init__(self, name: str, action: Callable[[Any], None]) -> None:
        self._name = name
        self._action = action
        self._searching = False

    def withdraw(self) -> None:
        # A new list, since an import in progress may be walking the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec is None or spec.loader is None:
            return None
        loader, execute = spec.loader, spec.loader.exec_module

        def execute_then_act(module: ModuleType) -> None:
            del loader.exec_module
            execute(module)
            self.withdraw()
            self._action(module)

        loader.exec_module = execute_then_act  # type: ignore[method-assign]
        return spec
