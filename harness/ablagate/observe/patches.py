"""Changes to other libraries that can be undone, and that wait for the library's import."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ablagate.imports import AfterImport


class Patches(ExitStack):
    """`close` undoes them all."""

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self.callback(setattr, owner, name, vars(owner)[name])
        setattr(owner, name, replacement)

    def on_import(self, name: str, action: Callable[[Any], None]) -> None:
        self.callback(AfterImport([name], action).withdraw)
