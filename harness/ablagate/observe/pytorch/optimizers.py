"""The class and settings of the optimizers at every update."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ablagate.evidence.series import Note, Recorder, Series
from ablagate.observe.digests import digest_text

_IMMUTABLE = (float, int, bool, str, type(None))
_PLATEAU = ("mode", "factor", "patience", "threshold", "threshold_mode", "cooldown", "eps")
_MASK = 2**64 - 1
_MOST_GROUPS = 8
"""In a note. The digest covers every group."""


class _Settings:
    """One optimizer's settings, spelled out again only where they changed."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.note = {"class": type(optimizer).__name__}
        self.digest = digest_text(self.note["class"])
        self.lowered: dict[int, tuple[float, float]] = {}
        """By group: the rate that a reactive schedule set, and the rate without that schedule."""
        self._groups: list[dict[str, Any]] = []
        self._parts: dict[tuple[int, str], int] = {}

    def read(self, optimizer: Optimizer, *, may_wait: bool) -> None:
        groups = optimizer.param_groups
        try:
            if groups == self._groups:
                return
        except (RuntimeError, ValueError):  # A setting became an array, which has no truth value.
            pass
        self._groups += [{} for _ in groups[len(self._groups) :]]
        for index, (group, before) in enumerate(zip(groups, self._groups, strict=False)):
            for name, value in group.items():
                if name in before and before[name] is value:
                    continue
                if name == "params" or (optimizer.defaults and name not in optimizer.defaults):
                    before[name] = value
                elif may_wait or not isinstance(value, torch.Tensor) or value.is_cpu:
                    # What can change in place is read again at every update.
                    before[name] = value if _is_immutable(value) else ...
                    if name == "lr" and index in self.lowered:
                        actual, nominal = self.lowered[index]
                        value = nominal if value == actual else value
                    self.put(index, name, _text(value))

    def put(self, index: int, name: str, text: str) -> None:
        label = f"group {index + 1} {name}" if index else name
        part = digest_text(f"{label} {text}")
        self.digest = (self.digest + part - self._parts.get((index, name), 0)) & _MASK
        self._parts[index, name] = part
        if index < _MOST_GROUPS:
            self.note[label] = text


class OptimizerLog:
    def __init__(self) -> None:
        self.groups: list[int] = []
        self._settings: WeakKeyDictionary[Optimizer, _Settings] = WeakKeyDictionary()
        self._stepped: list[_Settings] = []
        self._series = Recorder()

    def step(self, optimizer: Optimizer, *, same_update: bool, may_wait: bool) -> None:
        """Record a step. Several optimizers may step on one backward pass, as one update."""
        if not same_update:
            self._record()
        settings = self._of(optimizer)
        settings.read(optimizer, may_wait=may_wait)
        self._stepped.append(settings)

    def has_stepped(self, optimizer: Optimizer) -> bool:
        """Whether `optimizer` has had its turn in the latest update."""
        return self._settings.get(optimizer) in self._stepped

    def plateau(self, schedule: ReduceLROnPlateau, rates: list[float]) -> None:
        """Let a reactive schedule's own settings stand for what it did to `rates`."""
        self._record()
        settings = self._of(schedule.optimizer)
        names = (*_PLATEAU, "min_lrs")
        for name in names:
            settings.put(0, f"plateau {name}", _text(getattr(schedule, name)))
        for index, group in enumerate(schedule.optimizer.param_groups):
            actual, nominal = settings.lowered.get(index, (None, None))
            before = rates[index] if nominal is None or rates[index] != actual else nominal
            settings.lowered[index] = (float(group["lr"]), before)

    def finish(self) -> Series:
        self._record()
        return self._series.series()

    def _of(self, optimizer: Optimizer) -> _Settings:
        settings = self._settings.get(optimizer)
        if settings is None:
            settings = self._settings[optimizer] = _Settings(optimizer)
            if len(self.groups) < 4 * _MOST_GROUPS:
                groups = optimizer.param_groups[:_MOST_GROUPS]
                self.groups += [sum(map(size, group["params"])) for group in groups]
        return settings

    def _record(self) -> None:
        if self._stepped:
            digest = 0
            for settings in self._stepped:
                digest = (digest * 31 + settings.digest) & _MASK
            self._series.add(digest, self._describe)
            self._stepped.clear()

    def _describe(self) -> Note:
        note = {}
        for index, settings in enumerate(self._stepped[:_MOST_GROUPS]):
            prefix = f"optimizer {index + 1} " if index else ""
            note.update({prefix + name: text for name, text in settings.note.items()})
        return note


def size(tensor: torch.Tensor) -> int:
    """The scalars in a tensor; none in a lazy one that has yet to take shape."""
    return 0 if torch.nn.parameter.is_lazy(tensor) else tensor.numel()


def _is_immutable(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return isinstance(value, _IMMUTABLE)


def _text(value: Any) -> str:
    """A setting in words, in which 0 and 0.0, or 0.3 and 0.1 * 3, are the same."""
    if isinstance(value, float) or type(value) is int:
        return f"{value:.12g}"
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, (*_IMMUTABLE, torch.dtype)):
        return str(value) or "''"
    if hasattr(value, "tolist"):
        return _text(value.tolist())
    return str(getattr(value, "__name__", type(value).__name__))
