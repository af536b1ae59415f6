"""Turns the events of a training loop into measurements. `hooks` supplies the events."""

from __future__ import annotations

import functools
import traceback
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from ablagate.evidence.observation import MEASURED_CHECKS, TRAINING_CHECKS, Process
from ablagate.observe import preflight
from ablagate.observe.data import DataLog
from ablagate.observe.pytorch import tensors
from ablagate.observe.pytorch.calls import Call, CallLog
from ablagate.observe.pytorch.inputs import InputLog
from ablagate.observe.pytorch.optimizers import OptimizerLog
from ablagate.observe.pytorch.tensors import Function, tensors_in, uncompiled
from ablagate.observe.pytorch.weights import WeightLog
from ablagate.observe.pytorch.work import WorkLog, next_sampled


@dataclass
class _Model:
    """What is remembered of a module that was called at top level."""

    weights: list[weakref.ref[Tensor]]
    """One weight of each device and dtype."""
    optimized: bool = False
    checked_at: int = -1
    """How many optimizers had been seen when `optimized` was last found false."""


def _in_custom_function() -> bool:
    """Reentrant checkpointing runs its training pass there, with both kinds of gradient off."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()


def _event(method: Function) -> Function:
    """A fault of ours must not end someone's training. It leaves the trial unobserved instead."""

    @uncompiled
    @functools.wraps(method)
    def guarded(watch: Watch, *args: Any) -> Any:
        if watch.fault is None:
            try:
                return method(watch, *args)
            except Exception as error:
                traceback.print_exc()
                watch.fault = f"observation failed with {type(error).__name__}; see its log"
        return None

    return cast("Function", guarded)


class Watch:
    def __init__(
        self, data: DataLog, *, trace_all: bool, stop: Callable[[], None] | None = None
    ) -> None:
        data.digest_tensor, data.fetch = tensors.digest, tensors.fetch
        self.data = data
        self.inputs = InputLog(data)
        self.labels = self.inputs.labels
        self.calls = CallLog()
        self.weights = WeightLog()
        self.optimizers = OptimizerLog()
        self.work = WorkLog(trace_all=trace_all)
        self.inside = False
        """Whether a top-level call is in progress."""
        self.sink: list[Call] | None = self.calls.in_update
        """Where calls go; nowhere while a backward pass repeats them."""
        self.boundary: tuple[Any, ...] | None = None
        """The input shapes of the compiled code that is running."""
        self.entered_eagerly: set[int] = set()
        """The modules there whose calls were recorded before their graphs ran."""
        self.fault: str | None = None
        self.has_optimizer = False
        self.inner_gradients = False
        self.formats = self.calls.formats
        self.steps = 0
        self._stop = stop
        self._models: dict[int, _Model] = {}
        self._sizes: weakref.WeakKeyDictionary[Optimizer, int] = weakref.WeakKeyDictionary()
        self._optimized = 0
        self._model_calls = 0
        self._next_look = 1
        self._next_extension_search = 1
        self._gradient = False
        self._evaluated = False
        self._backward_depth = self._backwards = self._backwards_at_update = 0
        self.stepping = 0
        self._stepped_by_hand = False

    @property
    def active(self) -> bool:
        seen = self._model_calls or self._backwards or self.has_optimizer
        return bool(seen or self.fault or self.work.tracer.seen or self.work.tracer.unknown)

    @property
    def flops(self) -> int:
        return self.work.total

    @_event
    def enter(self, module: nn.Module | None, args: tuple[Any, ...], kwargs: Any) -> bool:
        """A top-level call begins, of a module or a compiled function. False if it is no model."""
        model = None
        if module is not None:
            model = self._models.get(id(module)) or self._meet(module)
            if model is None:
                return False
        if self.labels.pushed:
            self.labels.close()
        updates = self.weights.updates
        if self._stop and self._model_calls >= preflight.CALLS and not self.inputs.expects_training:
            self._stop()
        self._model_calls += 1
        if self._model_calls == self._next_look:
            self._look_around()
        gradient = self._gradient = torch.is_grad_enabled() or _in_custom_function()
        training = gradient and (module is None or module.training)
        validation = not gradient and self._is_trained(module, model)
        self._evaluated |= not training
        given = tensors_in((*args, *kwargs.values()) if kwargs else args)
        formats = self.formats = self.calls.validation_formats if validation else self.calls.formats
        for reference in model.weights if model else ():
            if (weight := reference()) is not None:
                formats.add(("cpu" if weight.is_cpu else weight.device.type, weight.dtype))
        self.inputs.call(given, gradient=gradient)
        self.data.model_called(training=training)
        self.work.call(updates, training=training, validation=validation)
        self.calls.trim()
        self.sink = self.calls.in_validation if validation else self.calls.in_update
        self.inside = True
        return True

    @_event
    def leave(self, result: object) -> None:
        self.inside = False
        if self.weights.unmeasured:
            self.weights.measure_lazy()
        self.inputs.returned(result, gradient=self._gradient)

    @_event
    def begin_backward(self) -> None:
        self._backward_depth += 1
        if self._backward_depth > 1:
            return
        if self.labels.pushed:
            self.labels.close()
        self._backwards += 1
        self.inputs.expects_training = True
        self.inputs.backward()
        self.work.backward(begins=True)
        self.sink = None

    @_event
    def end_backward(self) -> None:
        self._backward_depth -= 1
        if self._backward_depth:
            return
        self.work.backward(begins=False)
        self.sink = self.calls.in_update
        if not self.has_optimizer:
            self.weights.optimize([one for one in self.weights.tensors() if one.requires_grad])
            self.weights.find_gradients(may_wait=self.work.sampled)
            self._stepped_by_hand = True
            self._end_update()

    @_event
    def begin_step(self, optimizer: Optimizer, *_: object) -> None:
        self.stepping += 1
        if self.stepping > 1:  # A subclass or a wrapper passing the step on.
            return
        if self.labels.pushed:
            self.labels.close()
        size = 0
        for group in optimizer.param_groups:
            size += len(group["params"])
        if self._sizes.get(optimizer) != size:
            self._sizes[optimizer] = size
            self._optimized += 1
            self.weights.optimize([p for group in optimizer.param_groups for p in group["params"]])

    @_event
    def end_step(self, optimizer: Optimizer, *_: object) -> None:
        self.stepping -= 1
        if self.stepping:
            return
        self.steps += 1
        # After the step, since a closure computes its gradients within it.
        self.weights.find_gradients(may_wait=self.work.sampled)
        without_backward = self._backwards == self._backwards_at_update
        joins = without_backward and self.steps > 1 and not self.optimizers.has_stepped(optimizer)
        self.optimizers.step(optimizer, same_update=joins, may_wait=self.work.sampled)
        if not joins:
            if without_backward:  # The gradients came from `autograd.grad` or `torch.func`.
                self.inputs.backward()
            self._end_update()

    def finish(self) -> Process:
        self.labels.close()
        updates = self.weights.updates
        weights = self.weights.finish()
        calls, precision, evaluation_precision = self.calls.finish()
        work = self.work.finish(updates)
        unseen = {}
        if kernel := self.work.tracer.unknown:
            why = f"the work of {kernel} cannot be counted"
            unseen = dict.fromkeys(("flops", "backward") if self._backwards else ("flops",), why)
        if self._stepped_by_hand and (weights.changed or not weights.total):
            unseen["optimizer"] = "it updates its weights without a torch optimizer"
            if not weights.total:
                why = "its weights are in neither a module nor an optimizer"
                unseen |= dict.fromkeys(("parameters", "trained", "init"), why)
        if updates and not self.data.used:
            unseen["data"] = "no loader or model call shows its batches; mark them with t.batches"
        if not updates and weights.changed and self.inner_gradients:
            why = "its weights changed without a backward pass or an optimizer"
            unseen |= dict.fromkeys(TRAINING_CHECKS, why)
        if self.fault:
            unseen = dict.fromkeys(MEASURED_CHECKS, self.fault)
        return Process(
            active=self.active,
            unseen=unseen,
            updates=updates,
            model_calls=self._model_calls,
            weights=weights,
            optimizer=self.optimizers.finish(),
            groups=tuple(self.optimizers.groups),
            calls=calls,
            work=work,
            precision=precision,
            evaluation_precision=dict(evaluation_precision),
        )

    def _end_update(self) -> None:
        self._backwards_at_update = self._backwards
        updates = self.weights.updates = self.weights.updates + 1
        self.weights.keep_saved(evaluated=self._evaluated)
        self._evaluated = False
        self.data.update()
        self.calls.update()
        self.work.update(updates)
        if self._stop and updates >= preflight.UPDATES:
            self._stop()

    def models_changed(self, *_: object) -> None:
        """Some module gained a parameter or a child, so each is looked at anew when next called."""
        self._models.clear()

    def _meet(self, module: nn.Module) -> _Model | None:
        kinds = {(one.device.type, one.dtype): one for one in module.parameters()}
        if not kinds:
            return None
        self.weights.adopt([module])
        model = self._models[id(module)] = _Model([weakref.ref(one) for one in kinds.values()])
        weakref.finalize(module, self._models.pop, id(module), None).atexit = False
        return model

    def _is_trained(self, module: nn.Module | None, model: _Model | None) -> bool:
        if module is None or model is None:
            return self._optimized > 0
        if not model.optimized and model.checked_at != self._optimized:
            model.checked_at = self._optimized
            model.optimized = self.weights.is_optimized(module)
        return model.optimized

    def _look_around(self) -> None:
        """Checks that cost too much for every call."""
        self._next_look = next_sampled(self._next_look)
        if not self.weights.updates and not self.weights.changed:
            self.weights.look_for_edits()
        if self._model_calls >= self._next_extension_search:
            self._next_extension_search = 64 * self._model_calls
            self.work.tracer.find_extensions()
