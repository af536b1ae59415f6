"""Finds the labels: the tensors without a gradient that a loss combines with a model's output.

It listens only between a model's return and the next model call or backward pass, so it never
runs inside a model, and it calls every function exactly as it was asked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ablagate.observe.pytorch.tensors import passthrough

_LOSSES = frozenset(
    function
    for name, function in vars(functional).items()
    if name.endswith("_loss") or "cross_entropy" in name or name == "kl_div"
)
_LONGEST_LOSS = 256
"""Functions. What goes on for longer is no loss, and is left alone."""


class LabelWatch(TorchFunctionMode):
    def __init__(self, on_target: Callable[[Tensor], None]) -> None:
        self.pushed = False
        self.candidate: Tensor | None = None
        """The first constant of a batch's length that met the output outside a known loss."""
        self._on_target = on_target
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
        if self._remaining:
            self._remaining -= 1
            if func in _LOSSES:
                self._known_loss(args)
            elif len(args) > 1 and self._examples:
                self._other_function(args)
        return func(*args, **(kwargs or {}))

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
                constant = tensor.ndim and not tensor.requires_grad and not tensor.is_nested
                if constant and tensor.numel() % self._examples == 0:
                    self.candidate, self._examples = tensor, 0
                    return
