"""Which of the tensors that models and losses are given count as training data.

What a model produced is not data, since it differs with the mechanism. Where batches are
delivered, only the first call on each is read, because later inputs may depend on the model.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ablagate.observe.data import DataLog
from ablagate.observe.pytorch.labels import LabelWatch, Outputs
from ablagate.observe.pytorch.tensors import tensors_in

_MOST_CALLS_UNTRAINED = 64
"""Calls are read up to this many in a trial that gives no sign of training."""


class InputLog:
    def __init__(self, data: DataLog) -> None:
        self._outputs = Outputs()
        self.labels = LabelWatch(self._target, self._outputs)
        self.expects_training = False
        self._data = data
        self._without_gradient: list[Tensor] | None = None
        """The inputs of the latest call without gradients on this batch."""
        self._opening: list[Tensor] | None = None
        """The inputs of the first call since a batch was delivered."""
        self._taught = False
        """Whether a model has also run without gradients on the batch in training."""
        self._calls = 0
        self._examples = 0

    def call(self, tensors: list[Tensor], *, gradient: bool) -> None:
        data = self._data
        if data.fresh:
            self._opening, self._without_gradient = tensors, None
        if not gradient:
            self._without_gradient = tensors
            self._taught = self._calls > 0
            return
        self._calls += 1
        self.labels.candidate = None
        if self._idle:
            return
        if before := self._without_gradient:
            self._taught |= any(one is other for one in tensors for other in before)
        first = self._calls == 1
        if first:
            batched = tensors and tensors[0].ndim and not tensors[0].is_nested
            self._examples = tensors[0].shape[0] if batched else 0
        if data.loaded:
            opening, self._opening = self._opening or (tensors if first else []), None
            for index, tensor in enumerate(opening):
                if (index == 0 or data.resembles_batch(tensor)) and self._is_data(tensor, True):
                    data.use(tensor, label=False)
            return
        own = [tensor for tensor in tensors if self._is_data(tensor, first)]
        if first and not own:
            # A head on a frozen backbone: the data is what the backbone was given.
            own = [tensor for tensor in before or () if self._is_data(tensor, True)]
        for tensor in own:
            data.use(tensor, label=False)

    def evaluation_ended(self) -> None:
        self._opening = self._without_gradient = None

    @property
    def _idle(self) -> bool:
        return not self.expects_training and self._calls > _MOST_CALLS_UNTRAINED

    def returned(self, result: object, *, gradient: bool) -> None:
        if self._idle:
            return
        for tensor in tensors_in(result):
            self._outputs.add(tensor)
        if gradient:
            self.labels.listen(self._examples)

    def backward(self) -> None:
        if self.labels.candidate is not None:
            candidate, self.labels.candidate = self.labels.candidate, None
            self._target(candidate)
        self._calls = 0
        self._taught = False
        self._opening = self._without_gradient = None
        self._data.backward()

    def _target(self, tensor: Tensor) -> None:
        data = self._data
        # After a call without gradients, a target may be a teacher's, however it was reshaped.
        if data.loaded:
            if self._without_gradient is not None or not data.resembles_batch(tensor):
                return
        elif self._taught and tensor.is_floating_point():
            return
        if self._is_data(tensor, False):
            data.use(tensor, label=True)

    def _is_data(self, tensor: Tensor, first: bool) -> bool:
        if tensor.requires_grad and not (first and tensor.is_leaf):
            return False
        if isinstance(tensor, torch.nn.Parameter):
            return False
        return tensor not in self._outputs
