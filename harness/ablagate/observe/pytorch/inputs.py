"""Which of the tensors that models and losses are given count as training data.

What a model produced is not data, since it differs with the mechanism. Where batches are
delivered, the first call on each gets the data; other constants are recorded apart, since they may
belong to the mechanism.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from ablagate.observe.data import INPUT, LABEL, NOISE, OTHER, DataLog
from ablagate.observe.pytorch.private import has_storage
from ablagate.observe.pytorch.tensors import digest, tensors_in

_MOST_CALLS_UNTRAINED = 64
"""Calls are read up to this many in a trial that gives no sign of training."""


class InputLog:
    def __init__(self, data: DataLog, noise: WeakSet[torch.UntypedStorage]) -> None:
        self.given: list[list[Any]] = []
        """Since the latest backward pass: each call's main input, and whether it counts as trained
        on. Only the last call is taken on trust, since an earlier one may be validation."""
        self.output: object = None
        """What the latest call with gradients returned."""
        self.has_noise = self.has_data = False
        self._noise = noise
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
        self.taught = False
        """Whether a model has also run without gradients on the batch in training."""
        self.lost = False
        """Whether such a call's output may since have gone where it cannot be followed."""
        self.calls = 0
        """Calls with gradients since the latest backward pass."""

    def call(self, tensors: Sequence[Tensor], gradient: bool) -> None:
        data = self._data
        if data.fresh:
            data.fresh, self._opening, self._without_gradient = False, tensors, None
        if not gradient:
            self._without_gradient, self.taught = tensors, self.calls > 0
            return
        self.calls += 1
        first = self.calls == 1
        if not first:
            self.idle = not self.expects_training and self.calls > _MOST_CALLS_UNTRAINED
            if self.idle:
                return
            data.trim()
            if self.given and self.given[-1][1] and self.output is not None:
                _await_gradient(self.given[-1], self.output)
        self.output = None
        if not self.examples and tensors:
            try:
                self.examples = tensors[0].shape[0]
            except (IndexError, RuntimeError):  # A scalar, or a nested tensor.
                self.examples = tensors[0].ndim and tensors[0].size(0)
        if before := self._without_gradient:
            self.taught |= any(one is other for one in tensors for other in before)
        uses = data.uses
        start = len(uses)
        if data.pending or data.recent > 0:
            opening, self._opening = self._opening or (tensors if first else ()), None
            for tensor in opening:
                self._use(tensor, INPUT, True, None if tensor is opening[0] else OTHER)
            for tensor in () if first or before else tensors:
                self._use(tensor, OTHER, False, None)
        else:
            for tensor in tensors:
                self._use(tensor, INPUT if tensor is tensors[0] else OTHER, first, None)
            if before and first and len(uses) == start:
                # A head on a frozen backbone: the data is what the backbone was given.
                for tensor in before:
                    self._use(tensor, INPUT, True, None)
        if len(uses) > start and len(self.given) < 16 * _MOST_CALLS_UNTRAINED:
            main = uses[start][0]
            for other, _, _ in uses[start + 1 :]:
                main = other if other[1] == main[1] and other[2] > main[2] else main
            self.given.append([main, True])

    def is_data(self, tensor: Tensor) -> bool:
        """Whether a tensor outside training is neither a model's work nor a generator's noise."""
        if type(tensor) is torch.nn.Parameter or (tensor.requires_grad and not tensor.is_leaf):
            return False
        noise = self._data.generates and self._is_noise(tensor)
        return not noise and not (self._has_outputs and self.is_produced(tensor))

    def target(self, tensor: Tensor) -> None:
        """A loss was given `tensor`. If a teacher's output was lost track of, it may be that."""
        if self._data.pending or self._data.recent > 0:
            if not (self.lost and self._without_gradient):
                self._use(tensor, LABEL, False, LABEL)
        elif not (self.lost and self.taught and tensor.is_floating_point()):
            self._use(tensor, LABEL, False, None)

    def produced(self, result: object) -> None:
        """Remember tensors that came from a model, with their views, for as long as they live."""
        for tensor in tensors_in(result):
            if has_storage(tensor):
                self._outputs.add(tensor.untyped_storage())
                self._has_outputs = True

    def is_produced(self, tensor: Tensor) -> bool:
        found = has_storage(tensor) and tensor.untyped_storage() in self._outputs
        self.feeds_back |= found
        return found

    def optimizer_made(self) -> None:
        """The calls so far were dry runs, unless a backward pass says otherwise."""
        if not self.expects_training:
            self.calls = self.examples = 0
            self.idle = False
            self._data.uses.clear()
            self.given.clear()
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
        data.passes.append(data.uses)
        data.uses, self.output = [], None
        if len(data.passes) > 1:
            data.trim()
        self.expects_training = True
        self.calls = self.examples = 0
        self.taught = self.lost = self.idle = data.evaluated = False
        self._opening = self._without_gradient = None

    def _use(self, tensor: Tensor, role: int, first: bool, otherwise: int | None) -> None:
        """With `otherwise`, it has `role` only if it could be a delivered tensor, altered."""
        if tensor.requires_grad and not (first and tensor.is_leaf):
            return
        if type(tensor) is torch.nn.Parameter or (self._has_outputs and self.is_produced(tensor)):
            return
        if role != LABEL:
            if self._noise.data and self._is_noise(tensor):  # type: ignore[attr-defined]
                role, otherwise, self.has_noise = NOISE, None, True
            else:
                self.has_data = True
        layout = None if otherwise is None else (tensor.dtype, tensor.numel(), otherwise)
        self._data.uses.append((digest(tensor), role, layout))

    def _is_noise(self, tensor: Tensor) -> bool:
        """Whether it is the whole of a random draw."""
        whole = tensor._base is None and has_storage(tensor)
        return whole and tensor.untyped_storage() in self._noise


def _await_gradient(given: list[Any], output: object) -> None:
    given[1] = False
    for tensor in tensors_in(output):
        if tensor.grad_fn is not None:
            tensor.grad_fn.register_prehook(lambda _: given.__setitem__(1, True))
