"""The buffers of models, such as masks, tables and codebooks, as they began and as they ended.

Normalisation statistics are not among them: `weights` treats those as weights.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from torch import nn

from ablagate.observe.pytorch.tensors import digest_weight, size

STATISTICS = ("running_mean", "running_var")
_IGNORED = (*STATISTICS, "num_batches_tracked")
_MOST = 256


class BufferLog:
    def __init__(self, guarded: Callable[[Any], Any]) -> None:
        self.initial: dict[str, str] = {}
        """`name[shape]` to its digest at first use."""
        self._learned: dict[str, str] = {}
        self._on_death = guarded(self._read_final)
        self._finalizers: list[weakref.finalize[..., nn.Module]] = []

    def adopt(self, module: nn.Module, prefix: str) -> None:
        state = {}
        for name, buffer in module._buffers.items():
            if buffer is None or name in _IGNORED or not size(buffer) or len(self.initial) >= _MOST:
                continue
            label = f"{prefix}{name}[{'x'.join(map(str, buffer.shape))}]"
            if label not in self.initial:
                self.initial[label] = digest_weight(buffer)
                if buffer.is_floating_point() and name not in module._non_persistent_buffers_set:
                    state[name] = label
        if state:
            self._finalizers.append(
                weakref.finalize(module, self._on_death, module._buffers, state)
            )
            self._finalizers[-1].atexit = False

    def finish(self) -> dict[str, str]:
        """The floating-point buffers of the state dict that changed, each to its final digest."""
        for finalizer in self._finalizers:
            finalizer()
        return self._learned

    def _read_final(self, buffers: Any, labels: dict[str, str]) -> None:
        for name, buffer in buffers.items():
            label = labels.get(name)
            if (
                label
                and buffer is not None
                and (now := digest_weight(buffer)) != self.initial[label]
            ):
                self._learned[label] = now
