"""Which of the tensors that models and losses are given count as training data.

What a model produced is not data, since it differs with the mechanism. Where batches are
delivered, the first call on each gets the data; other constants are recorded apart, since they may
belong to the mechanism.
"""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakSet

import torch
from torch import Tensor

from ablagate.observe.data import INPUT, LABEL, OTHER, DataLog
from ablagate.observe.pytorch.tensors import digest, tensors_in

_MOST_CALLS_UNTRAINED = 64
"""Calls are read up to this many in a trial that gives no sign of training."""
_has_storage = torch._C._has_storage


class InputLog:
    def __init__(self, data: DataLog) -> None:
        self.expects_training = False
        self.examples = 0
        """The length of the batch in training."""
        self.feeds_back = False
        """Whether a model's output has ever come back as a constant."""
        self.idle = False
        self._data = data
        self._outputs: WeakSet[torch.UntypedStorage] = WeakSet()
        self._has_outputs = False
        self._without_gradient: Sequence[Tensor] | None = None
        """The inputs of the latest call without gradients on this batch."""
        self._opening: Sequence[Tensor] | None = None
        """The inputs of the first call since a batch was delivered."""
        self._taught = False
        """Whether a model has also run without gradients on the batch in training."""
        self.calls = 0
        """Calls with gradients since the latest backward pass."""

    def call(self, tensors: Sequence[Tensor], gradient: bool) -> None:
        data = self._data
        if data.fresh:
            data.fresh, self._opening, self._without_gradient = False, tensors, None
        if not gradient:
            self._without_gradient, self._taught = tensors, self.calls > 0
            return
        self.calls += 1
        first = self.calls == 1
        if not first:
            self.idle = not self.expects_training and self.calls > _MOST_CALLS_UNTRAINED
            if self.idle:
                return
            data.trim()
        if not self.examples and tensors:
            try:
                self.examples = tensors[0].shape[0]
            except (IndexError, RuntimeError):  # A scalar, or a nested tensor.
                self.examples = tensors[0].ndim and tensors[0].size(0)
        if before := self._without_gradient:
            self._taught |= any(one is other for one in tensors for other in before)
        if data.pending or data.recent > 0:
            opening, self._opening = self._opening or (tensors if first else ()), None
            for tensor in opening:
                self._use(tensor, INPUT, True, None if tensor is opening[0] else OTHER)
            for tensor in () if first or before else tensors:
                self._use(tensor, OTHER, False, None)
            return
        uses = len(data.uses)
        for tensor in tensors:
            self._use(tensor, INPUT, first, None)
        if before and first and len(data.uses) == uses:
            # A head on a frozen backbone: the data is what the backbone was given.
            for tensor in before:
                self._use(tensor, INPUT, True, None)

    def target(self, tensor: Tensor, otherwise: int = LABEL) -> None:
        """A loss was given `tensor`. After a call without gradients, it may be a teacher's."""
        if self._data.pending or self._data.recent > 0:
            if self._without_gradient is None:
                self._use(tensor, LABEL, False, otherwise)
        elif not (self._taught and tensor.is_floating_point()):
            self._use(tensor, LABEL, False, None)

    def produced(self, result: object) -> None:
        """Remember tensors that came from a model, with their views, for as long as they live."""
        for tensor in tensors_in(result):
            if _has_storage(tensor):
                self._outputs.add(tensor.untyped_storage())
                self._has_outputs = True

    def is_produced(self, tensor: Tensor) -> bool:
        found = _has_storage(tensor) and tensor.untyped_storage() in self._outputs
        self.feeds_back |= found
        return found

    def optimizer_made(self) -> None:
        """The calls so far were dry runs, unless a backward pass says otherwise."""
        if not self.expects_training:
            self.calls = self.examples = 0
            self.idle = False
            self._data.uses.clear()
        self.expects_training = True

    def evaluation_ended(self) -> None:
        self._opening = self._without_gradient = None

    def backward(self) -> None:
        data = self._data
        if data.pending:
            data.commit()
        elif data.recent <= 0:
            data.examples += self.examples
        if self._has_outputs:
            self._has_outputs = len(self._outputs) > 0
        self.expects_training = True
        self.calls = self.examples = 0
        self._taught = self.idle = data.evaluated = False
        self._opening = self._without_gradient = None

    def _use(self, tensor: Tensor, role: int, first: bool, otherwise: int | None) -> None:
        """With `otherwise`, it has `role` only if it could be a delivered tensor, altered."""
        if tensor.requires_grad and not (first and tensor.is_leaf):
            return
        if type(tensor) is torch.nn.Parameter or (self._has_outputs and self.is_produced(tensor)):
            return
        layout = None if otherwise is None else (tensor.dtype, tensor.numel(), otherwise)
        self._data.uses.append((digest(tensor), role, layout))
