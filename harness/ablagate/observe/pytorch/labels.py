"""Finds the labels: the tensors without a gradient that a loss combines with a model's output.

It listens only between a model's return and the next model call or backward pass, so it never
runs inside a model, and it calls every function exactly as it was asked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ablagate.observe.pytorch.tensors import passthrough, tensors_in

_LOSSES = frozenset(
    function
    for name, function in vars(functional).items()
    if name.endswith("_loss") or "cross_entropy" in name or name == "kl_div"
)
_LONGEST_LOSS = 256
"""Functions. What goes on for longer is no loss, and is left alone."""


class Outputs:
    """The live tensors that a model produced, or that were made from those, with their views."""

    def __init__(self) -> None:
        self._storages: WeakSet[torch.UntypedStorage] = WeakSet()

    def add(self, tensor: Tensor) -> None:
        if _has_storage(tensor):
            self._storages.add(tensor.untyped_storage())

    def __contains__(self, tensor: Tensor) -> bool:
        return _has_storage(tensor) and tensor.untyped_storage() in self._storages


def _has_storage(tensor: Tensor) -> bool:
    """Sparse tensors, and those inside `vmap`, have none."""
    return torch._C._has_storage(tensor)


class LabelWatch(TorchFunctionMode):
    def __init__(self, on_target: Callable[[Tensor], None], outputs: Outputs) -> None:
        self.pushed = False
        self.candidate: Tensor | None = None
        """The first constant of a batch's length that met the output outside a known loss."""
        self._on_target = on_target
        self._outputs = outputs
        self._examples = 0
        self._remaining = 0

    def listen(self, examples: int) -> None:
        self.candidate = None
        self._examples = examples
        self._remaining = _LONGEST_LOSS
        # A mode of the user's would pop ours in place of its own.
        if not self.pushed and not torch._C._len_torch_function_stack():
            torch._C._push_on_torch_function_stack(self)
            self.pushed = True

    def close(self) -> None:
        """Stop listening. While one of its own functions runs, the mode can only fall silent."""
        self._remaining = 0
        above = []
        for _ in range(torch._C._len_torch_function_stack()):
            mode = torch._C._pop_torch_function_stack()
            if mode is self:
                self.pushed = False
                break
            above.append(mode)
        for mode in reversed(above):
            torch._C._push_on_torch_function_stack(mode)

    @passthrough
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if self._remaining:
            self._remaining -= 1
            if func in _LOSSES:
                self._known_loss(args)
            elif type(result) is Tensor and not result.requires_grad:
                if any(one.requires_grad or one in self._outputs for one in tensors_in(args)):
                    self._outputs.add(result)
            elif len(args) > 1 and self._examples:
                self._other_function(args)
        return result

    def _known_loss(self, args: tuple[Any, ...]) -> None:
        tensors = [one for one in args if isinstance(one, Tensor)]
        if any(tensor.requires_grad for tensor in tensors):
            self.candidate, self._examples = None, 0
            for tensor in tensors:
                if not tensor.requires_grad:
                    self._on_target(tensor)

    def _other_function(self, args: tuple[Any, ...]) -> None:
        # Of `scores[rows, labels]`, only the last index is a label.
        parts = (one[-1] if type(one) is tuple and one else one for one in args)
        tensors = [one for one in parts if isinstance(one, Tensor)]
        if any(tensor.requires_grad for tensor in tensors):
            for tensor in tensors:
                constant = tensor.ndim and not (tensor.requires_grad or tensor in self._outputs)
                if constant and tensor.numel() % self._examples == 0:
                    self.candidate, self._examples = tensor, 0
                    return
