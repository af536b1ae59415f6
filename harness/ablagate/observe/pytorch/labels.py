"""Finds the labels: the tensors without a gradient that a loss combines with a model's output.

It listens only between a model's return and the next model call or backward pass, so it never
runs inside a model, and it calls every function exactly as it was asked. Listening is dear. Once
it has shown that the labels are simply the target saved in the loss's graph, or that the model is
given them itself, only the sampled updates listen. After a call outside training it always does.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.inputs import InputLog
from ablagate.observe.pytorch.private import passthrough
from ablagate.observe.pytorch.scoring import ScoreLog
from ablagate.observe.pytorch.tensors import tensors_in
from ablagate.observe.pytorch.work.operators import setting

_LOSSES = frozenset(
    function
    for name, function in vars(functional).items()
    if name.endswith("_loss") or "cross_entropy" in name or name == "kl_div"
)
_COMPARISONS = frozenset({"eq", "ne", "sub", "rsub", "gather"})
_CHOICES = frozenset({"multinomial", "normal", "bernoulli", "argmax", "numpy"})
_EXITS = frozenset({Tensor.numpy, Tensor.tolist, Tensor.__array__})
_RESHAPES = re.compile(
    r"view.*|reshape.*|expand.*|repeat|narrow|split|chunk|(un)?squeeze|flatten|[gs]etitem|get|cat"
    r"|stack|contiguous|clone|detach|to|cpu|float|double|long|transpose|permute"
)
_NEAREST_NODES = 32
_LONGEST_LOSS = 256
"""Functions. What goes on for longer is no loss, and is left alone."""


class LabelWatch(TorchFunctionMode):
    def __init__(self, inputs: InputLog, scores: ScoreLog, fail: Callable[[], None]) -> None:
        self.fail = fail
        self.scoring = False
        """Whether the latest call was outside training."""
        self.differentiated = False
        """Whether `autograd.grad` was heard."""
        self.acting = 0
        """How often an action may have been chosen from the output of one call."""
        self._scores = scores
        self._training = False
        self.pushed = False
        self.routine = False
        """Whether the labels can be had without listening."""
        self._inputs = inputs
        self._in_graph = False
        self._gaps = 0
        self._heard: list[Tensor] = []
        self._candidate: Tensor | None = None
        """The first constant of a batch's length that met the output outside a known loss."""
        self._examples = 0
        self._remaining = 0

    def listen(self, *, gradient: bool) -> None:
        self._training = gradient
        if gradient:
            self._gaps += 1
            self._candidate = None
            self._examples = self._inputs.examples
        self._remaining = _LONGEST_LOSS * (1 + 3 * self.scoring)
        if not self.pushed:
            _push_under_others(self)
            self.pushed = True

    def close(self) -> None:
        """Stop listening. While one of its own functions runs, the mode can only fall silent."""
        self._remaining = 0
        if private.count_modes():
            mode = private.pop_mode()
            if mode is self:
                self.pushed = False
            else:
                self.close()
                private.push_mode(mode)

    def backward(self, loss: object) -> None:
        """Hand over the labels of the pass that is ending."""
        if self.pushed:
            self.close()
        calls, heard = self._inputs.calls, self._heard
        if self._gaps < calls and self._in_graph:
            # Learning has shown that no hook runs when it is read.
            target = getattr(getattr(loss, "grad_fn", None), "_saved_target", None)
            target = _saved_target(loss) if target is None else target
            if target is None:
                self.routine = False
            else:
                self._inputs.target(target)
        if self._gaps:
            self._learn(loss, simple=calls == 1 and self._candidate is None)
            for target in heard:
                self._inputs.target(target)
            if self._candidate is not None:
                self._inputs.target(self._candidate)
            self._gaps, self._heard, self._candidate = 0, [], None

    def _learn(self, loss: object, *, simple: bool) -> None:
        self._in_graph = False
        if simple and len(self._heard) == 1 and (saved := _saved_target(loss)) is not None:
            self._in_graph = _same_memory(saved, self._heard[0])
        self.routine = simple and (self._in_graph or not self._heard)

    @passthrough
    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **kwargs) if kwargs else func(*args)
        if self._remaining:
            try:
                self._hear(func, args, result)
            except Exception:
                self._remaining = 0
                self.fail()
        return result

    def _hear(self, func: Any, args: tuple[Any, ...], result: Any) -> None:
        if not isinstance(result, Tensor):
            if isinstance(result, tuple) and result and isinstance(result[0], Tensor):
                self.differentiated |= func is torch.autograd.grad
                self._follow(func, args, result)
            elif func is Tensor.__setitem__:
                self._follow(func, args[2:], args[0])
            elif func in _EXITS and self._inputs.is_produced(args[0]):
                self._inputs.lost = True
            return
        self._remaining -= 1
        self._inputs.lost |= not self._remaining
        if not result.requires_grad or not self._training:
            self._follow(func, args, result)
        elif func in _LOSSES:
            self._candidate, self._examples = None, 0
            if not self._inputs.idle and len(self._heard) < _LONGEST_LOSS:
                self._heard += [one for one in tensors_in(args) if not one.requires_grad]
        elif self._examples and len(args) > 1:
            self._find_constant(args)
        if self.scoring and self._training and result.requires_grad:
            self._follow(func, args, ())

    def _follow(self, func: Any, args: tuple[Any, ...], result: object) -> None:
        """A detached or thresholded output is still the model's, and no label."""
        inputs, name = self._inputs, getattr(func, "__name__", "")
        # These take only a shape, a dtype or a device from the output.
        if name.startswith("new_") or name.endswith("_like") or name == "broadcast_tensors":
            return
        if name == "to" or name.endswith("_as"):
            args = args[:1]
        tensors = tensors_in(args)
        constants = [one for one in tensors if not (one.requires_grad or inputs.is_produced(one))]
        if len(constants) == len(tensors):
            return
        self.acting += name in _CHOICES
        if self.scoring and not _RESHAPES.fullmatch(name := name.strip("_")):
            numbers = (setting(one) for one in args if type(one) in (int, float))
            self._scores.applied(" ".join((name, *numbers)))
            for constant in constants if func in _LOSSES or name in _COMPARISONS else ():
                self._scores.label(constant)
        inputs.produced(result)

    def _find_constant(self, args: tuple[Any, ...]) -> None:
        for argument in args:
            # Of `scores[rows, labels]`, only the last index is a label.
            tensor = argument[-1] if type(argument) is tuple and argument else argument
            if not isinstance(tensor, Tensor) or tensor.requires_grad or not tensor.ndim:
                continue
            if tensor.numel() % self._examples == 0 and not self._inputs.is_produced(tensor):
                self._candidate, self._examples = tensor, 0
                return


def _push_under_others(mode: TorchFunctionMode) -> None:
    """Each mode of the user's pops the top one as it ends, so ours goes beneath them.

    That of `set_default_device` insists on the very bottom, and makes its own way there.
    """
    others = [private.pop_mode() for _ in range(private.count_modes())][::-1]
    default = private.default_device_mode()
    others.insert(bool(others) and others[0] is default, mode)
    for each in others:
        private.push_mode(each)


def _saved_target(loss: object) -> Tensor | None:
    """The target of the nearest of torch's losses behind `loss`, if it can be read harmlessly."""
    nodes = [getattr(loss, "grad_fn", None)]
    for node in nodes:
        if hasattr(type(node), "_saved_target"):
            return private.saved(node, "target")
        if node is not None and len(nodes) < _NEAREST_NODES:
            nodes += [earlier for earlier, _ in node.next_functions]
    return None


def _same_memory(one: Tensor, other: Tensor) -> bool:
    plain = all(type(tensor) is Tensor and private.has_storage(tensor) for tensor in (one, other))
    return plain and (one.data_ptr(), one.nbytes) == (other.data_ptr(), other.nbytes)
