"""Writes to weights through `.data`.

Each tensor that `.data` hands out has a count of edits of its own, apart from its parameter's. So
it is kept until the next step or call, and asked then. That waits for no device.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ablagate.observe.pytorch.tensors import first_values

_SAMPLES = 4


class Aliases:
    def __init__(self) -> None:
        self.held: dict[int, Tensor | None] = {}
        """By the id of a parameter, its latest alias; None once it is known to be written."""
        self._before: dict[int, tuple[Tensor, Tensor]] = {}
        """The first few of those parameters, each with the values that it began with."""

    def given(self, parameter: Tensor, alias: Tensor) -> None:
        if len(self._before) < _SAMPLES and id(parameter) not in self._before:
            self._before[id(parameter)] = parameter, first_values(alias)
        self.held[id(parameter)] = None if _written(self.held.get(id(parameter), alias)) else alias

    def replaced(self, parameter: Tensor, old: Tensor, new: Tensor) -> None:
        """A move to another device or dtype is no write."""
        self.given(parameter, old)
        if (old.device, old.dtype) == (new.device, new.dtype) and old.data_ptr() != new.data_ptr():
            self.held[id(parameter)] = None
        elif self.held[id(parameter)] is not None:
            self.forget(id(parameter))  # The alias would keep the old memory alive.

    def forget(self, key: int) -> None:
        self.held.pop(key, None)
        self._before.pop(key, None)

    def take(self, *, scored: bool = False) -> set[int]:
        """The ids of the parameters that were written since the last `take`.

        None were, if other weights were only swapped in to be `scored`, and then put back.
        """
        written = {key for key, alias in self.held.items() if _written(alias)}
        before = [self._before[key] for key in written.intersection(self._before)]
        self.held, self._before = {}, {}
        undone = scored and before and all(_holds(one, values) for one, values in before)
        return set() if undone else written


def _written(alias: Tensor | None) -> bool:
    return alias is None or (not alias.is_inference() and alias._version > 0)


def _holds(parameter: Tensor, values: Tensor) -> bool:
    return torch.equal(first_values(parameter).to(values), values)
