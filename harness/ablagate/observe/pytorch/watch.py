"""Turns the events of a training loop into measurements. `hooks` supplies the events.

Between torch's kernels the processor's caches are cold, and each Python call costs microseconds.
So an ordinary update makes few of them: a helper is called only when it has something to do.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.optim import Optimizer

from ablagate.evidence.observation import TRAINING_CHECKS, Process, Weights
from ablagate.observe import preflight
from ablagate.observe.data import QUEUED, DataLog
from ablagate.observe.pytorch import tensors
from ablagate.observe.pytorch.calls import Call, CallLog
from ablagate.observe.pytorch.inputs import InputLog
from ablagate.observe.pytorch.labels import LabelWatch
from ablagate.observe.pytorch.models import Models
from ablagate.observe.pytorch.optimizers import OptimizerLog, Settings
from ablagate.observe.pytorch.tensors import tensors_in, uncompiled
from ablagate.observe.pytorch.weights import STATISTICS, WeightLog
from ablagate.observe.pytorch.work import WorkLog, next_sampled
from ablagate.study.checks import MEASURED_CHECKS


class Watch:
    def __init__(
        self, data: DataLog, *, trace_all: bool, stop: Callable[[], None] | None = None
    ) -> None:
        data.tensor_type, data.digest_tensor, data.fetch = Tensor, tensors.digest, tensors.fetch
        self.data = data
        self.inputs = InputLog(data)
        self.labels = LabelWatch(self.inputs)
        self.calls = CallLog()
        self.weights = WeightLog()
        self.models = Models(self.weights)
        self.optimizers = OptimizerLog()
        self.work = WorkLog(trace_all=trace_all)
        self.inside = False
        """Whether a top-level call is in progress."""
        self.mode = True
        """Whether that call is in train mode."""
        self.sink: list[Call] | None = self.calls.in_update
        """Where calls go; nowhere while a backward pass repeats them."""
        self.boundary: tuple[Any, ...] | None = None
        """The input shapes of the compiled code that is running."""
        self.entered_eagerly: set[int] = set()
        """The modules there whose calls were recorded before their graphs ran."""
        self.fault: str | None = None
        self.has_optimizer = False
        self.steps = self.stepping = 0
        self._stop = stop
        self._model_calls = 0
        self._outputs: Any = 0
        self._next_look = 1
        self._gradient = self._evaluated = self._unstepped = False
        self._has_backward = self._stepped_by_hand = False

    @property
    def updates(self) -> int:
        """Backward passes that fed no optimizer and changed nothing, as for saliency, are none."""
        return self.weights.updates if self.steps or self.weights.changed else 0

    @property
    def active(self) -> bool:
        seen = self._model_calls or self._has_backward or self.has_optimizer or self.fault
        return bool(seen or self.work.tracer.seen or self.work.tracer.unknown)

    @uncompiled
    def enter(self, module: nn.Module | None, args: tuple[Any, ...], kwargs: Any) -> bool:
        """A top-level call begins, of a module or a compiled function. False if it is no model."""
        try:
            model = self.models.known.get(id(module))
            if model is None and module is not None and (model := self.models.meet(module)) is None:
                return False
            if self.labels.pushed:
                self.labels.close()
            self._model_calls += 1
            if self._model_calls == self._next_look:
                self._look_around()
            gradient = self._gradient = is_grad_enabled() or _in_custom_function()
            training = gradient and (module is None or module.training)
            validation = not gradient and self.models.is_trained(model)
            plain = len(args) == 1 and not kwargs and type(args[0]) is Tensor
            self.inputs.call(args if plain else tensors_in((*args, *kwargs.values())), gradient)
            self.data.evaluated = not training
            self._evaluated |= not training
            if self.work.tracer.on or not training or self.work.sampled:
                if self.stepping:
                    self.work.set_aside()
                self.work.call(self.weights.updates, training=training, validation=validation)
            self.sink = self.calls.in_validation if validation else self.calls.in_update
            if model:
                self.sink.append(model.formats)
            self.inside, self.mode = True, module is None or module.training
            return True
        except Exception:
            self.fail()
            return False

    @uncompiled
    def leave(self, result: object) -> None:
        try:
            self.inside = False
            if self.weights.unmeasured:
                self.weights.measure_lazy()
            inputs = self.inputs
            if self.data.evaluated:
                self._outputs += tensors.totals(result)
            if inputs.idle:
                return
            # Until an output is seen to come back as an input, only sampled updates look for it.
            careful = inputs.feeds_back or self.work.sampled
            if careful or not self._gradient:
                inputs.produced(result)
            if self._gradient and (careful or not self.labels.routine or inputs.calls > 1):
                self.labels.listen()
        except Exception:
            self.fail()

    @uncompiled
    def begin_backward(self, loss: object) -> None:
        try:
            self.labels.backward(loss)
            self.inputs.backward()
            if self.work.tracer.on or self.work.sampled:
                self.work.backward(begins=True)
            self.sink = None
        except Exception:
            self.fail()

    @uncompiled
    def end_backward(self) -> None:
        try:
            self.sink = self.calls.in_update
            self._has_backward = self._unstepped = True
            self.work.passes += 1
            if self.work.sampled:
                self.work.backward(begins=False)
            if not self.has_optimizer:
                self.weights.optimize([one for one in self.weights.tensors() if one.requires_grad])
                self._stepped_by_hand = True
                self._end_update()
        except Exception:
            self.fail()

    @uncompiled
    def begin_step(self, optimizer: Optimizer, *_: object) -> None:
        try:
            self.stepping += 1
            if self.stepping > 1:  # A subclass or a wrapper passing the step on.
                return
            if self.labels.pushed:
                self.labels.close()
            settings = self.optimizers.known.get(id(optimizer)) or self.optimizers.meet(optimizer)
            if self.work.tracer.on:
                self.work.book()
            if self.work.sampled or optimizer.param_groups != settings.groups:
                self._read(optimizer, settings)
            if self._unstepped and self.work.sampled:  # A step may clear its gradients.
                self.weights.find_gradients(self.weights.updates + 1, may_wait=False)
        except Exception:
            self.fail()

    @uncompiled
    def end_step(self, optimizer: Optimizer, *_: object) -> None:
        try:
            self.stepping -= 1
            if self.stepping:
                return
            self.steps += 1
            if self.work.tracer.on:
                self.work.set_aside()
            log, updates = self.optimizers, self.weights.updates
            settings = log.known[id(optimizer)]
            # Another optimizer's step on the same backward pass belongs to the same update.
            if not self._unstepped and settings.stepped_at != updates and log.due:
                settings.stepped_at = updates
                log.due.append((updates, settings, settings.shown, log.clip))
                log.clip = None
                self.weights.find_gradients(updates, may_wait=False)
                return
            if len(log.due) >= QUEUED:
                log.record()
            settings.stepped_at = updates + 1
            log.due.append((updates + 1, settings, settings.shown, log.clip))
            log.clip = None
            if not self._unstepped:  # The gradients came from `autograd.grad` or `torch.func`.
                self.labels.backward(None)
                self.inputs.backward()
            self._end_update()
        except Exception:
            self.fail()

    def finish(self) -> Process:
        self.labels.close()
        try:
            return self._process()
        except Exception:
            self.fail()
            return Process(active=True, unseen=self._unseen(Weights()))
        finally:
            self.work.tracer.switch(False)

    def _process(self) -> Process:
        self.data.record()
        updates = self.weights.updates
        weights = self.weights.finish()
        calls, precision, evaluation_precision = self.calls.finish()
        return Process(
            active=self.active,
            unseen=self._unseen(weights),
            updates=updates,
            model_calls=self._model_calls,
            weights=weights,
            optimizer=self.optimizers.finish(),
            groups=tuple(self.optimizers.groups),
            members=f"{self.optimizers.members:x}",
            calls=calls,
            work=self.work.finish(updates),
            precision=precision,
            evaluation_precision=dict(evaluation_precision),
            outputs=repr(float(self._outputs)),
        )

    def fail(self) -> None:
        """A fault of ours must not end someone's training. It leaves the trial unobserved."""
        if self.fault is None:
            traceback.print_exc()
            self.fault = f"observation failed with {type(sys.exception()).__name__}; see its log"

    def _unseen(self, weights: Weights) -> dict[str, str]:
        if self.fault or self.stepping:
            return dict.fromkeys(MEASURED_CHECKS, self.fault or "an optimizer step never returned")
        unseen = {}
        if kernel := self.work.tracer.unknown:
            checks = ("flops", "backward") if self._has_backward else ("flops",)
            unseen = dict.fromkeys(checks, f"the work of {kernel} cannot be counted")
        if self._stepped_by_hand and (weights.changed or not weights.total):
            unseen["optimizer"] = "it updates its weights without a torch optimizer"
            if not weights.total:
                why = "its weights are in neither a module nor an optimizer"
                unseen |= dict.fromkeys(("parameters", "trained", "init", "updates"), why)
        if not self.weights.updates:
            if weights.changed and not weights.changed.endswith(STATISTICS):
                why = f"{weights.changed} changed without a step of a torch optimizer"
                unseen |= dict.fromkeys(TRAINING_CHECKS, why)
        elif not self.data.used:
            unseen["data"] = "no loader or model call shows its batches; mark them with t.batches"
        return unseen

    def _read(self, optimizer: Optimizer, settings: Settings) -> None:
        settings.read(optimizer, may_wait=self.work.sampled)
        count = 0
        for group in optimizer.param_groups:
            count += len(group["params"])
        if count != settings.tensors:
            if self._stepped_by_hand and not self.models.optimized:
                self._stepped_by_hand = self.weights.has_changed()
            self.models.optimized += 1
            self.weights.optimize([p for group in optimizer.param_groups for p in group["params"]])
            if not settings.tensors:
                self.optimizers.note_groups(optimizer, self.weights.name)
            settings.tensors = count

    def _end_update(self) -> None:
        weights, work = self.weights, self.work
        updates = weights.updates = weights.updates + 1
        # After the step, since a closure computes its gradients within it.
        if weights.awaiting or work.sampled:
            weights.find_gradients(updates, may_wait=work.sampled)
        if weights.saving:
            weights.keep_saved(evaluated=self._evaluated)
        self._evaluated = self._unstepped = False
        self.data.update()
        self.calls.update(work.sampled)
        if work.passes != work.usual_passes:
            work.note_passes(updates)
        work.passes = 0
        if work.sampled or work.used or updates + 1 == work.next:
            work.update(updates)
        if updates % QUEUED == 0:
            self.data.record()
            self.calls.record()
        if self._stop and updates >= preflight.UPDATES:
            self._stop()

    def _look_around(self) -> None:
        """What costs too much for every call. It is done at least once in 512."""
        if self._stop and self._model_calls > preflight.CALLS and not self.inputs.expects_training:
            self._stop()
        self._next_look = next_sampled(self._next_look)
        if not self.weights.updates and not self.weights.changed:
            self.weights.look_for_edits(self._model_calls)
        self.calls.trim()
        self.work.tracer.find_extensions()


def _in_custom_function() -> bool:
    """Reentrant checkpointing runs its training pass there, with both kinds of gradient off."""
    return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
