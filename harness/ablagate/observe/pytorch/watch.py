"""Turns the events of a training loop into measurements. `hooks` supplies the events.

Between torch's kernels the processor's caches are cold, and each Python call costs microseconds.
So an ordinary update makes few of them: a helper is called only when it has something to do.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from threading import get_ident
from typing import Any

import torch
from torch import Tensor, is_grad_enabled, nn
from torch.optim import Optimizer

from ablagate.evidence.observation import TRAINING_CHECKS, Process, Weights
from ablagate.evidence.ranks import rank
from ablagate.observe import faults, preflight
from ablagate.observe.data import QUEUED, DataLog
from ablagate.observe.digests import finished
from ablagate.observe.pytorch import private, tensors
from ablagate.observe.pytorch.buffers import STATISTICS
from ablagate.observe.pytorch.calls import Call, CallLog
from ablagate.observe.pytorch.inputs import InputLog
from ablagate.observe.pytorch.labels import LabelWatch
from ablagate.observe.pytorch.models import Model, Models
from ablagate.observe.pytorch.optimizers import OptimizerLog, Settings
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.scoring import Scored, ScoreLog
from ablagate.observe.pytorch.steps import Optimized, StepLog, spread
from ablagate.observe.pytorch.streams import Streams
from ablagate.observe.pytorch.tensors import tensors_in
from ablagate.observe.pytorch.weights import WeightLog
from ablagate.observe.pytorch.work.log import WorkLog, next_sampled
from ablagate.study.checks import MEASURED_CHECKS

_OPERATORS_AT = frozenset({2, *(4**power for power in range(20))})


class Watch:
    def __init__(
        self,
        data: DataLog,
        streams: Streams,
        *,
        trace_all: bool,
        limit: int,
        stop: Callable[[], None],
        begun: Callable[[], None],
    ) -> None:
        """Calls `stop` after `limit` updates, unless that is 0, and `begun` at the first call."""
        data.tensor_type, data.digest_tensor = Tensor, tensors.digest
        self.data, self.streams = data, streams
        self.inputs = InputLog(data, streams.noise)
        self.scores = ScoreLog()
        self.labels = LabelWatch(self.inputs, self.scores, self.fail)
        self.calls = CallLog()
        self.weights = WeightLog(streams, self.guarded)
        self.between = StepLog()
        self.models = Models(self.weights)
        self.optimizers = OptimizerLog()
        self.work = WorkLog(trace_all=trace_all)
        self.work.tracer.draw = streams.draw
        self.inside = False
        """Whether a top-level call is in progress."""
        self.mode = True
        """Whether that call is in train mode."""
        self.top = (0, False)
        """The size of its input, and whether its model is being trained."""
        self.sink: list[Call] | None = self.calls.in_update
        """Where calls go; nowhere while a backward pass repeats them."""
        self.boundary: tuple[Any, ...] | None = None
        """The input shapes of the compiled code that is running."""
        self.entered_eagerly: set[int] = set()
        """The modules there whose calls were recorded before their graphs ran."""
        self.fault: str | None = None
        self.captured: list[int] | None = None
        """While a CUDA graph is captured, the id of the optimizer of each step in it."""
        self.has_optimizer = False
        self._replays = self._replayed_steps = 0
        self._unknown: str | None = None
        self.steps = self.stepping = 0
        self._limit, self._stop, self._begun = limit, stop, begun
        self._model_calls = 0
        self._next_look = 1
        self._opening = self.rows = ""
        self._gradient = self._evaluated = self._unstepped = self._swapped = False
        self._closure = self._in_train_mode = self._stepped_by_hand = self._drops = False
        self._dropouts = self._nodes = 0
        self._by_hand: list[tuple[Tensor, bytes]] = []
        """Until there is an optimizer: some weights, with their values before this update."""

    @property
    def active(self) -> bool:
        seen = self._model_calls or self.between.passes or self.has_optimizer or self.fault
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
            if self._by_hand:
                self._look_for_update()
            plain = len(args) == 1 and not kwargs and type(args[0]) is Tensor
            given = args if plain else tensors_in((*args, *kwargs.values()))
            self._model_calls += 1
            if self._model_calls == self._next_look:
                self._look_around(given)
            if not self.weights.updates and not self.weights.changed:
                self.models.look_for_edits(model)
            gradient = self._gradient = is_grad_enabled() or _in_custom_function()
            mode = self.mode = module is None or module.training
            training = gradient and mode
            trained = (model is not None and model.trained) or self.models.is_trained(model)
            validation = trained and not gradient
            self.labels.scoring = not training
            if not training:
                self._score(model, given, certain=validation and not self.inputs.calls)
            self.inputs.call(given, gradient)
            self.data.evaluated = not training
            if gradient and not self.has_optimizer:
                self._expect_update_by_hand()
            if self.inputs.taught and self.inputs.calls == 1 and gradient:
                self.scores.retract()
            if self.work.tracer.on or not training or self.work.sampled:
                if self.stepping:
                    self.work.set_aside()
                    self._closure, self.work.tracer.unknown = True, self._unknown
                self.work.call(self.weights.updates, training=training, validation=validation)
                self._dropouts = len(self.work.tracer.dropouts)
            self.sink = self.calls.in_validation if validation else self.calls.in_update
            if model:
                self.sink.append(model.formats)
            own = trained or (gradient and not self.has_optimizer)
            self.inside, self.top = True, (given[0].numel() if given else 1, own)
            streams = self.streams
            if not streams.inside and get_ident() == streams.thread:
                streams.swap()
                self._swapped = True
            return True
        except Exception:
            self.fail()
            return False

    @uncompiled
    def leave(self, result: object) -> None:
        try:
            self.inside = False
            if self._swapped:
                self._swapped = False
                self.streams.swap()
            if self.weights.unmeasured:
                self.weights.measure_lazy()
            inputs, labels, tracer = self.inputs, self.labels, self.work.tracer
            if tracer.on and self.mode:
                self._drops = len(tracer.dropouts) > self._dropouts
            if labels.scoring and (call := self.scores.latest):
                call.dropout = (
                    len(tracer.dropouts) > self._dropouts
                    if tracer.on
                    else self.mode and self._drops
                )
                del tracer.dropouts[self._dropouts :]
                self.scores.returned(tensors_in(result))
            elif inputs.idle:
                return
            if self._gradient:
                inputs.output = result
            # Until an output is seen to come back as an input, only sampled updates look for it.
            if labels.scoring or inputs.feeds_back or self.work.sampled:
                inputs.produced(result)
                labels.listen(gradient=self._gradient)
            elif not labels.routine or inputs.calls > 1:
                labels.listen(gradient=True)
        except Exception:
            self.fail()

    @uncompiled
    def begin_backward(self, loss: object) -> None:
        try:
            work, update = self.work, self.weights.updates + 1
            self.labels.backward(loss)
            self.inputs.backward()
            self.between.begin_backward(loss, update, not self._unstepped, work.sampled)
            if not self._unstepped and update in _OPERATORS_AT:
                self.between.trace(loss, update, work.tracer.dropouts if update <= 16 else None)
            if (nodes := private.count_nodes() - self._nodes) not in work.graphs or work.sampled:
                work.note_graph(loss, nodes, update)
            self._nodes += nodes
            if work.tracer.on or work.sampled:
                work.backward(begins=True)
            self.sink = None
        except Exception:
            self.fail()

    @uncompiled
    def end_backward(self) -> None:
        try:
            self.sink = self.calls.in_update
            self._unstepped = True
            self.work.passes += 1
            self._trained_on_calls()
            if self.work.sampled:
                self.work.backward(begins=False)
                self.between.end_backward()
            if not self.has_optimizer:
                self._backward_without_optimizer()
        except Exception:
            self.fail()

    def replayed(self, steps: int) -> None:
        """A CUDA graph ran, with that many optimizer steps in it."""
        try:
            self._replays += 1
            self._replayed_steps += steps
            for _ in range(steps):
                self.inputs.backward()
                self._end_update()
        except Exception:
            self.fail()

    def optimizer_made(self) -> None:
        if self._by_hand and self._unstepped:
            self._look_for_update()
        self.has_optimizer, self._by_hand, self.data.before_delivery = True, [], None
        self.inputs.optimizer_made()

    @uncompiled
    def begin_step(self, optimizer: Optimizer, *_: object) -> None:
        try:
            if self.captured is not None:
                return
            self.stepping += 1
            if self.stepping > 1:  # A subclass or a wrapper passing the step on.
                return
            if self.labels.pushed:
                self.labels.close()
            settings = self.optimizers.known.get(id(optimizer)) or self.optimizers.meet(optimizer)
            if self.work.tracer.on:
                self.work.book()
                self._unknown = self.work.tracer.unknown
            if self.work.sampled or optimizer.param_groups != settings.groups:
                self._read(optimizer, settings)
            log, update = self.between, self.weights.updates + 1
            if self.weights.aliases.held:
                log.written(self.weights.aliases.take(scored=self._evaluated))
            log.begin_step(log.optimized[id(optimizer)], optimizer.state, update, self.work.sampled)
            if self._unstepped and self.work.sampled:  # A step may clear its gradients.
                self.weights.find_gradients(self.weights.updates + 1, may_wait=False)
        except Exception:
            self.fail()

    @uncompiled
    def end_step(self, optimizer: Optimizer, *_: object) -> None:
        try:
            if self.captured is not None:
                self.captured.append(id(optimizer))
                return
            self.stepping -= 1
            if self.stepping:
                return
            self.steps += 1
            if self.work.tracer.on:
                self.work.set_aside()
                if not self._closure:  # An optimizer's own kernels are no part of `flops`.
                    self.work.tracer.unknown = self._unknown
                self._closure = False
            log, updates = self.optimizers, self.weights.updates
            settings, optimized = log.known[id(optimizer)], self.between.optimized[id(optimizer)]
            soon = self.work.sampled or updates + 2 == self.work.next
            self.between.end_step(optimized, optimizer.state, updates + 1, soon)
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
                self._trained_on_calls()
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
            self.work.tracer.draw = None

    def _process(self) -> Process:
        if self._by_hand:
            self._limit = 0
            self._look_for_update()
        self._record()
        updates = self.weights.updates
        for given, _ in self.inputs.given if not self.labels.scoring else ():  # Never trained on.
            call = Scored(updates, object(), given, dropout=self._drops, elements=given[1])
            self.scores.begin(call, certain=True)
        scoring, self.rows, scored = self.scores.finish(updates)
        weights = self.weights.finish()
        found = self.weights.faults(
            [model.weights for model in scored if model.trained],
            meant_to_train=self.between.passes > 0 and (self.has_optimizer or self._in_train_mode),
        )
        calls, precision, evaluation_precision = self.calls.finish()
        optimizer, settings = self.optimizers.finish()
        return Process(
            active=self.active,
            unseen=self._unseen(weights),
            updates=updates,
            model_calls=self._model_calls,
            weights=weights,
            optimizer=optimizer,
            settings=settings,
            groups=tuple(self.optimizers.groups),
            members=f"{self.optimizers.members:x}",
            calls=calls,
            work=self.work.finish(updates),
            precision=precision,
            evaluation_precision=dict(evaluation_precision),
            steps=replace(self.between.finish(), replays=self._replays),
            scoring=scoring,
            faults=replace(found, infinite_loss=self.between.infinite_at),
            opening=self._opening,
            acting=self.labels.acting,
        )

    def fail(self) -> None:
        self.fault = self.fault or faults.describe()

    def guarded(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, uncompiled. If it raises, the trial goes on unobserved."""

        @uncompiled
        def call(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception:
                return self.fail()

        return call

    def _unseen(self, weights: Weights) -> dict[str, str]:
        if self.fault or self.stepping:
            return dict.fromkeys(MEASURED_CHECKS, self.fault or "an optimizer step never returned")
        unseen = {}
        if kernel := self.work.tracer.unknown:
            checks = ("flops", "backward") if self.between.passes else ("flops",)
            unseen = dict.fromkeys(checks, f"the work of {kernel} cannot be counted")
        if self._replays:
            hidden = ["flops", *["backward"] * bool(self.between.passes or self._replayed_steps)]
            hidden += ["modules", "evaluation"] * (not self.calls.compiled)
            hidden += ["data", "optimizer", "gradients"] * bool(self._replayed_steps)
            why = f"it replayed CUDA graphs {self._replays:,} times, and a replay runs no Python"
            unseen |= dict.fromkeys(hidden, why)
        if self._stepped_by_hand:
            why = "it updates its weights without a torch optimizer"
            unseen["optimizer"] = why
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
            held = [tensor for group in optimizer.param_groups for tensor in group["params"]]
            self.models.optimized += 1
            if self.weights.optimize(held) and self.weights.updates > 2:
                self.scores.new_model()
            if not settings.tensors:
                self.optimizers.note_groups(optimizer, self.weights.name)
                weakref.finalize(
                    optimizer, self.between.optimized.pop, id(optimizer)
                ).atexit = False
            self.between.optimized[id(optimizer)] = Optimized(held)
            settings.tensors = count

    def _score(self, model: Model | None, given: Sequence[Tensor], *, certain: bool) -> None:
        data, self._evaluated = self.data, True
        call = Scored(self.weights.updates, object(), None, model)
        if given:
            call.source = data.walk if data.fresh else self.scores.along(given[0])
            call.elements = given[0].numel()
            tokens = given[0].dtype is torch.int64 and given[0].ndim == 2
            call.tokens = call.elements * tokens
            inputs = [one for one in given if self.inputs.is_data(one)]
            # Beside what a model made, a mask or a position follows from that.
            if inputs and (inputs[0] is given[0] or not tokens):
                found = [(tensors.digest(one), one) for one in inputs]
                rows = [pair for pair in found if pair[0][1] == found[0][0][1]]
                call.inputs, main = max(rows, key=lambda pair: pair[0][2])  # The widest.
                call.telling = main.is_floating_point() or main.numel() >= 4 * call.inputs[1]
                call.labels = [(str(one.dtype), held) for held, one in rows if one is not main]
                for _, dtype, _, digest in data.pending[-1] if data.fresh and data.pending else ():
                    if type(digest) is tuple and digest[1] == call.inputs[1] and digest[2] <= 2:
                        call.labels.append((str(dtype), digest))
        self.scores.begin(call, certain=certain)

    def _trained_on_calls(self) -> None:
        """The calls since the backward pass before this one were training, or served it."""
        given, uses = self.inputs.given, self.data.passes[-1]
        label = uses[-1][0] if uses else None
        for inputs, reached in given:
            if reached:
                labels = label if type(label) is tuple and label[1] == inputs[1] else inputs
                self.scores.trained.append((inputs, labels, self.weights.updates + 1))
        given.clear()
        if self.scores.undecided:
            if self.between.passes == 1 and self.scores.undecided[1:]:  # Features made ahead.
                self.scores.decide()
            self.scores.undecided.clear()
        if len(self.scores.trained) > 4 * QUEUED:
            self.scores.record()

    def _expect_update_by_hand(self) -> None:
        if not self._by_hand or not (self._unstepped or self.labels.differentiated):
            trainable = [one for one in self.weights.tensors() if one.requires_grad]
            self._by_hand = [(one, tensors.head(one)) for one in spread(trainable)]
            self.data.before_delivery = self._look_for_update

    def _backward_without_optimizer(self) -> None:
        weights = self.weights
        self._in_train_mode |= self.mode and self._gradient
        if self.work.sampled or weights.awaiting:
            trainable = [one for one in weights.tensors() if one.requires_grad]
            weights.optimize(trainable)
            weights.find_gradients(weights.updates + 1, may_wait=False)
            self.between.by_hand(trainable)
        if not self._model_calls:  # No weights are known, so each pass is taken for an update.
            self._stepped_by_hand = True
            self._end_update()

    def _look_for_update(self) -> None:
        """Without an optimizer, an update is a change of weights after a gradient was computed."""
        if not (self._unstepped or self.labels.differentiated):
            return
        if any(tensors.head(one) != before for one, before in self._by_hand):
            if not self._unstepped:
                self.weights.optimize(self.weights.tensors(), stepped=True)
                self.labels.backward(None)
                self.inputs.backward()
                self._trained_on_calls()
            self.models.optimized += not self._stepped_by_hand
            self._stepped_by_hand, self._by_hand = True, []
            self._end_update()

    def _record(self) -> None:
        self.data.generates = self.inputs.has_data and len(self.models.met) > 1
        self.data.generates &= self.inputs.has_noise
        self.data.record()
        self.calls.record()
        self.scores.record()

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
            work.tracer.dropouts.clear()
        if updates % QUEUED == 0 or updates == 2:
            self._record()
        if updates == self._limit:
            self._stop()

    def _look_around(self, given: Sequence[Tensor]) -> None:
        """What costs too much for every call. It is done at least once in 512."""
        if self._model_calls == 1:
            self._opening = "".join(
                f"{one:x}" for one in finished([*map(tensors.digest, given[:1])])
            )
            self._begun()
        most = preflight.CALLS * self._limit // preflight.UPDATES
        if self._limit and self._model_calls > most and not self.inputs.expects_training:
            self._stop()
        rank()  # while there is a process group to ask
        self._next_look = next_sampled(self._next_look)
        if not self.weights.updates and not self.weights.changed:
            self.weights.read_all(self._model_calls)
        self.calls.trim()
        self.work.tracer.find_extensions()


def _in_custom_function() -> bool:
    """Reentrant checkpointing runs its training pass there, with both kinds of gradient off."""
    return not private.forward_gradients() and not torch.is_inference_mode_enabled()
