"""What happens to gradients, weights and optimizer state outside an optimizer's steps.

torch counts a tensor's edits, and those counts are read at every update. Sampled updates also read
the first values of some tensors, which show an edit's factor, and one made from outside torch.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ablagate.evidence.observation import Edit, Steps
from ablagate.evidence.series import Recorder
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.private import count_edits
from ablagate.observe.pytorch.tensors import first_values, head, local
from ablagate.observe.pytorch.work.operators import operators, setting

_READ_ON_CPU, _READ_ON_DEVICE = 32, 4
_EARLY_UPDATES = 16
_VERSIONS, _ZEROS = itertools.repeat("_version"), itertools.repeat(0)


class Optimized:
    """The tensors of one optimizer, as its latest step left them."""

    def __init__(self, tensors: list[Tensor]) -> None:
        self.tensors = tensors
        self.few = spread(tensors)
        self.witness: Tensor | None = None
        """A small tensor that gets gradients, which stands for the rest in ordinary updates."""
        self.versions: list[int] = []
        self.state: list[Any] = []
        self.values: dict[str, list[bytes]] = {}
        self.gradients: list[Any] = []
        self.held = self.kept = self.partly_kept = self.written = False

    def stamps(self) -> list[Any]:
        gradients = (tensor.grad for tensor in self.tensors)
        return [(id(one), one._version) for one in gradients if one is not None]

    def read(self, kind: str, state: Any = None) -> list[bytes]:
        tensors: Any = self.few
        if kind == "edits":
            tensors = [one.grad for one in tensors]
        elif kind == "state":
            tensors = [part for one in tensors[:4] for part in state.get(one, {}).values()]
        return [head(one) for one in tensors if isinstance(one, Tensor)]


class StepLog:
    def __init__(self) -> None:
        self.optimized: dict[int, Optimized] = {}
        self.passes = 0
        self.infinite_at = 0
        """The first update whose loss was not finite."""
        self.excused = False
        """Whether torch's own clipping or scaling has edited this update's gradients."""
        self._edits: dict[str, Edit] = {}
        self._operators = Recorder()
        self._dropouts: list[float] = []
        self._first_gradient = 0.0
        self._origin: tuple[Tensor, Tensor] | None = None
        self._moved: tuple[float, ...] = ()

    def begin_backward(self, loss: Any, update: int, first: bool, sampled: bool) -> None:
        """`first` is whether no backward pass has run since the latest step."""
        self.passes += 1
        if type(loss) is Tensor and (sampled or loss.is_cpu) and not loss.ndim:
            self.infinite_at = self.infinite_at or (0 if abs(loss.item()) < math.inf else update)
        for one in self.optimized.values():
            if one.witness is None:
                continue
            gradient = one.witness.grad
            if not first:
                if one.held and gradient is None:
                    self._note("dropping", update)
            elif gradient is None:
                one.kept = False
            elif sampled or gradient.is_cpu:
                one.kept = _norm(gradient) != 0
            if first and sampled and any(_norm(t.grad) for t in one.few if t.grad is not None):
                one.partly_kept = True
            one.held = True

    def end_backward(self) -> None:
        """In a sampled update."""
        for one in self.optimized.values():
            one.gradients = [one.stamps(), one.read("edits")]

    def trace(self, loss: object, update: int, dropouts: list[float] | None) -> None:
        """Dropout shows only in traced updates, so later ones repeat what the early ones showed."""
        self._dropouts = self._dropouts if dropouts is None else dropouts.copy()
        found = operators(loss)
        for name in [name for name in found if name.startswith("dropout")]:
            del found[name]
        found.update(f"dropout p={setting(share)}" for share in self._dropouts)
        note = {name: str(count) for name, count in sorted(found.items())}
        self._operators.length = update - 1
        self._operators.add(digest_text(repr(note)), lambda _: note)

    def written(self, ids: set[int]) -> None:
        """Those tensors were written through `.data`."""
        for one in self.optimized.values() if ids else ():
            one.written |= not ids.isdisjoint(map(id, one.tensors))

    def begin_step(self, one: Optimized, state: Any, update: int, sampled: bool) -> None:
        if one.kept:
            self._note("clearing", update)
        if one.versions:
            if one.written or one.versions != list(map(count_edits, one.tensors)):
                self._note("weights", update)
            if one.state != _state_stamps(state.get(one.witness)):
                self._note("state", update)
        if not sampled:
            return
        if one.partly_kept:
            one.partly_kept = False
            self._note("clearing", update, count=0)
        for kind, before in one.values.items():
            if before != (after := one.read(kind, state)):
                self._note(kind, update, count=0, factor=_factor(before, after))
        if (
            one.gradients
            and not self.excused
            and one.gradients != [one.stamps(), one.read("edits")]
        ):
            self._note("edits", update, count=0)
        one.gradients = []
        if one.witness is None or one.witness.grad is None:
            moving = (tensor for tensor in one.tensors if tensor.grad is not None)
            one.witness = min(moving, key=Tensor.numel, default=one.witness)
        if update == 1 and not self._first_gradient:
            self._begin(one.tensors)

    def end_step(self, one: Optimized, state: Any, update: int, next_sampled: bool) -> None:
        one.versions = list(map(count_edits, one.tensors))
        one.state = _state_stamps(state.get(one.witness))
        one.held = one.written = self.excused = False
        if next_sampled or one.values:
            kinds = ("weights", "state") if next_sampled else ()
            one.values = {kind: one.read(kind, state) for kind in kinds}
        if self._origin:
            tensor, began = self._origin
            moved = (_as_doubles(tensor) - began).tensor_split(4)
            self._moved = tuple(_finite(part.sum().item()) for part in moved)
            self._origin = self._origin if update < _EARLY_UPDATES else None

    def by_hand(self, tensors: list[Tensor]) -> None:
        if not self._first_gradient:
            self._begin(tensors)

    def finish(self) -> Steps:
        return Steps(
            passes=self.passes,
            edits=self._edits,
            operators=self._operators.series(),
            first_gradient=self._first_gradient,
            moved=self._moved,
        )

    def _begin(self, tensors: list[Tensor]) -> None:
        moving = [tensor for tensor in tensors if tensor.grad is not None]
        self._first_gradient = _finite(math.hypot(*(_norm(tensor.grad) for tensor in moving)))
        if moving:
            largest = max(moving, key=Tensor.numel)
            self._origin = largest, _as_doubles(largest)

    def _note(self, kind: str, update: int, count: int = 1, factor: float | None = None) -> None:
        edit = self._edits.get(kind) or Edit(update)
        self._edits[kind] = replace(edit, count=edit.count + count, factor=edit.factor or factor)


def spread(tensors: list[Tensor]) -> list[Tensor]:
    """The few whose values are read, from the last to the first."""
    most = _READ_ON_CPU if all(tensor.is_cpu for tensor in tensors) else _READ_ON_DEVICE
    return tensors[:: -max(1, math.ceil(len(tensors) / most))]


def _state_stamps(state: dict[str, Any] | None) -> list[Any]:
    values = state.values() if state else ()
    return [*map(id, values), *map(getattr, values, _VERSIONS, _ZEROS)]


def _norm(gradient: Any) -> float:
    values = local(gradient)
    return float(
        torch.linalg.vector_norm(values.coalesce().values() if values.is_sparse else values)
    )


def _as_doubles(tensor: Tensor) -> Tensor:
    return first_values(tensor).real.to("cpu", torch.float64)


def _finite(number: float) -> float:
    return number if math.isfinite(number) else 0.0


def _factor(before: list[bytes], after: list[bytes]) -> float | None:
    """The one number by which an edit multiplied all the float32 values that it changed."""
    changed = [pair for pair in zip(before, after, strict=False) if pair[0] != pair[1]]
    old, new = (b"".join(pair[side] for pair in changed) for side in (0, 1))
    if len(old) != len(new) or len(old) % 4 or len(old) < 16:
        return None
    with np.errstate(all="ignore"):
        ratios = np.frombuffer(new, np.float32).astype(float) / np.frombuffer(old, np.float32)
        ratios = ratios[np.isfinite(ratios)]
        return float(ratios.mean()) if len(ratios) and np.ptp(ratios) < 1e-6 else None
