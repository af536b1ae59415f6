"""Finds the labels: the tensors without a gradient that a loss combines with a model's output.

It listens only between a model's return and the next model call or backward pass, so it never
runs inside a model, and it calls every function exactly as it was asked.
"""

from __future__ import annotations

from typing import Any

from torch import Tensor
from torch._C import (
    _len_torch_function_stack,
    _pop_torch_function_stack,
    _push_on_torch_function_stack,
)
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ablagate.observe.pytorch.inputs import InputLog
from ablagate.observe.pytorch.tensors import passthrough, tensors_in

_LOSSES = frozenset(
    function
    for name, function in vars(functional).items()
    if name.endswith("_loss") or "cross_entropy" in name or name == "kl_div"
)
_LONGEST_LOSS = 256
"""Functions. What goes on for longer is no loss, and is left alone."""


class LabelWatch(TorchFunctionMode):
    def __init__(self, inputs: InputLog) -> None:
        self.pushed = False
        self.candidate: Tensor | None = None
        """The first constant of a batch's length that met the output outside a known loss."""
        self._inputs = inputs
        self._examples = 0
        self._remaining = 0

    def listen(self) -> None:
        self.candidate = None
        self._examples = self._inputs.examples
        self._remaining = _LONGEST_LOSS
        # A mode of the user's would pop ours in place of its own.
        if not self.pushed and not _len_torch_function_stack():
            _push_on_torch_function_stack(self)
            self.pushed = True

    def close(self) -> None:
        """Stop listening. While one of its own functions runs, the mode can only fall silent."""
        self._remaining = 0
        if _len_torch_function_stack():
            mode = _pop_torch_function_stack()
            if mode is self:
                self.pushed = False
            else:
                self.close()
                _push_on_torch_function_stack(mode)

    @passthrough
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs) if kwargs else func(*args)
        if not self._remaining or not isinstance(result, Tensor):
            return result
        self._remaining -= 1
        if not result.requires_grad:
            self._follow(args, result)
        elif func in _LOSSES:
            self.candidate, self._examples = None, 0
            for tensor in args[1:]:
                if isinstance(tensor, Tensor):
                    self._inputs.target(tensor)
            # Some write the target first, which a symmetric loss does not mind.
            if args and not args[0].requires_grad:
                self._inputs.target(args[0])
        elif self._examples and len(args) > 1:
            self._find_constant(args)
        return result

    def _follow(self, args: tuple[Any, ...], result: Tensor) -> None:
        """A detached or thresholded output is still the model's, and no label."""
        inputs = self._inputs
        if any(one.requires_grad or inputs.is_produced(one) for one in tensors_in(args)):
            inputs.produced(result)

    def _find_constant(self, args: tuple[Any, ...]) -> None:
        for argument in args:
            # Of `scores[rows, labels]`, only the last index is a label.
            tensor = argument[-1] if type(argument) is tuple and argument else argument
            if not isinstance(tensor, Tensor) or tensor.requires_grad or not tensor.ndim:
                continue
            if tensor.numel() % self._examples == 0 and not self._inputs.is_produced(tensor):
                self.candidate, self._examples = tensor, 0
                return
