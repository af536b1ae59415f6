"""The parameters of one process: how many, which were trained, and their first and last values.

A model is a module that no other holds. It is adopted, with the layers that are never called,
when any part of it is first used. A model that is made from trained weights and is not trained
itself (an average, a reloaded checkpoint) is not counted again. No model is kept alive by this.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ablagate.evidence.observation import Weights
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.tensors import digest_weight, size, uncompiled

_WRAPPERS = {"DistributedDataParallel", "DataParallel", "OptimizedModule", "AveragedModel"}
STATISTICS = ("running_mean", "running_var")
_MOST_NAMED = 4096
_CHECKPOINTS = 3
_SMALL_MODEL = 1 << 22


@dataclass(eq=False)
class _Weight:
    tensor: torch.Tensor | None
    """None once its model is gone."""
    name: str
    counted: bool
    statistic: bool = False
    """A buffer of a normalisation layer, which only `frozen` looks at."""
    inherited: bool = False
    """Its values come from earlier training in this trial, so they are no initialisation."""
    model: int = 0
    optimized: bool = False
    trained: bool = False
    trainable: bool = False
    size: int = 0
    shape: str = ""
    version: int = 0
    initial: str = ""
    final: str = ""

    def measure(self) -> None:
        tensor = self.tensor
        if tensor is not None and not is_lazy(tensor):
            self.size, self.shape = tensor.numel(), "x".join(map(str, tensor.shape))
            self.trainable = tensor.requires_grad
            self.version = _version(tensor)
            self.initial = self.final = digest_weight(tensor)


class WeightLog:
    def __init__(self) -> None:
        self.modules: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
        """Every live module, by id."""
        self.inheritors: set[int] = set()
        """The ids of modules that were copied or loaded after training began."""
        self.updates = 0
        self.changed = ""
        self.unmeasured: list[_Weight] = []
        self._all: list[_Weight] = []
        self._live: dict[int, _Weight] = {}
        self._owners: dict[int, weakref.ref[nn.Module]] = {}
        self._models: dict[int, weakref.finalize[..., nn.Module]] = {}
        self.awaiting: list[_Weight] = []
        self._zero: list[_Weight] = []
        self._trained: dict[int, int] = {}
        self._thawed: dict[int, int] = {}
        self._reread_at = 1
        self.saving: dict[str, set[str]] = {}
        self._saved: deque[tuple[str, set[str]]] = deque(maxlen=_CHECKPOINTS)

    def adopt(self, modules: Iterable[nn.Module]) -> None:
        """Take in the models that hold `modules`."""
        modules = [
            module
            for module in modules
            if any(id(tensor) not in self._live for tensor in module.parameters())
        ]
        if not modules:
            return
        live = list(self.modules.values())
        parents = {id(child): parent for parent in live for child in _children(parent)}
        models = {}
        for module in modules:
            visited = set()
            while id(module) in parents and id(module) not in visited:
                visited.add(id(module))
                module = parents[id(module)]
            models[id(module)] = module
        for model in models.values():
            self._adopt_model(model)

    def adopt_tensors(self, tensors: Iterable[torch.Tensor]) -> None:
        """Take in the models that hold `tensors`; a tensor that none holds stands alone."""
        new = {id(tensor): tensor for tensor in tensors if id(tensor) not in self._live}
        if not new:
            return
        self.adopt(
            module
            for module in list(self.modules.values())
            if any(id(tensor) in new for tensor in vars(module).get("_parameters", {}).values())
        )
        for key, tensor in new.items():
            if key not in self._live:
                self._add(tensor, "parameter", inherited=self.updates > 0)

    def owner(self, tensor: torch.Tensor) -> nn.Module | None:
        reference = self._owners.get(id(tensor))
        return reference() if reference else None

    def optimize(self, tensors: list[torch.Tensor]) -> None:
        """`tensors` are about to be stepped, perhaps for the first time."""
        self.adopt_tensors(tensors)
        if not self.updates:
            self._forget_replaced()
        for weight in (self._live[id(tensor)] for tensor in tensors):
            if not weight.optimized:
                weight.optimized = weight.counted = True
                weight.measure()
                self.awaiting.append(weight)

    def tensors(self) -> list[torch.Tensor]:
        return [w.tensor for w in self._live.values() if w.tensor is not None and not w.statistic]

    def is_optimized(self, module: nn.Module) -> bool:
        weights = (self._live.get(id(tensor)) for tensor in module.parameters())
        return any(weight is not None and weight.optimized for weight in weights)

    def measure_lazy(self) -> None:
        for weight in self.unmeasured:
            if not weight.initial:
                weight.measure()
        self.unmeasured = [weight for weight in self.unmeasured if not weight.initial]

    def find_gradients(self, update: int, *, may_wait: bool) -> None:
        """At a step. A gradient that was all zero is looked at again only if `may_wait`."""
        if may_wait and len(self._thawed) < 32:
            optimized = (weight for weight in self._live.values() if weight.optimized)
            thawed = sum(
                w.size for w in optimized if w.tensor is not None and w.tensor.requires_grad
            )
            if thawed != next(reversed(self._thawed.values()), None):
                self._thawed[update] = thawed
        if may_wait and self._zero:
            self.awaiting += self._zero
            self._zero = []
        if any(weight.tensor is None or weight.tensor.grad is not None for weight in self.awaiting):
            awaiting, self.awaiting = self.awaiting, []
            count = before = max(self._trained.values(), default=0)
            for weight in awaiting:
                if weight.tensor is None:
                    continue
                if (gradient := weight.tensor.grad) is None:
                    self.awaiting.append(weight)
                elif getattr(gradient, "_local_tensor", gradient).any():
                    weight.trained, weight.size = True, weight.tensor.numel()
                    count += weight.size
                else:
                    self._zero.append(weight)
            if count != before:
                if len(self._trained) > 32:
                    self._trained.popitem()
                self._trained[update] = count

    def has_changed(self) -> bool:
        for weight in self._live.values():
            if not weight.statistic:
                self._read_final(weight)
        return bool(self.changed)

    def name(self, tensor: torch.Tensor) -> str:
        return self._live[id(tensor)].name

    def look_for_edits(self, calls: int) -> None:
        """Catch weights that are edited for an evaluation, even if they are put back later.

        An edit through `.data` leaves no trace but the values. Those of a large model are read
        only once in each doubling of the calls.
        """
        small = sum(weight.size for weight in self._live.values()) <= _SMALL_MODEL
        reread = calls > 1 and (small or calls >= 2 * self._reread_at)
        if reread:
            self._reread_at = calls
        for weight in self._live.values():
            if weight.tensor is not None and (reread or _version(weight.tensor) != weight.version):
                weight.version = _version(weight.tensor)
                self._read_final(weight)

    def save(self, destination: str, tensors: list[torch.Tensor]) -> None:
        if len(self.saving) < 4 * _CHECKPOINTS or destination in self.saving:
            self.saving[destination] = {digest_weight(tensor) for tensor in tensors}

    def keep_saved(self, *, evaluated: bool) -> None:
        """Training goes on. A checkpoint from before counts as a result only if it was scored."""
        if self.saving:
            for destination, digests in self.saving.items() if evaluated else ():
                others = [pair for pair in self._saved if pair[0] != destination]
                self._saved = deque([*others, (destination, digests)], maxlen=_CHECKPOINTS)
            self.saving = {}

    def finish(self) -> Weights:
        for finalizer in self._models.values():
            finalizer.detach()
        self._release(list(self._live))
        counted = self._counted()
        initial: dict[str, str] = {}
        repeats: dict[str, int] = {}
        # Trained models come first, so that a teacher of the same build does not take their names.
        for weight in sorted(counted, key=lambda weight: not weight.optimized)[:_MOST_NAMED]:
            name = f"{weight.name}[{weight.shape}]"
            repeat = repeats[name] = repeats.get(name, 0) + 1
            if weight.initial and not weight.inherited:
                initial[name if repeat == 1 else f"{name}#{repeat}"] = weight.initial
        final = dict.fromkeys(weight.final for weight in self._all[-_MOST_NAMED:] if weight.final)
        saved = set().union(*self.saving.values(), *(digests for _, digests in self._saved))
        fixed = [weight.name for weight in counted if not weight.trainable]
        untrained = [weight.name for weight in counted if weight.trainable and not weight.trained]
        return Weights(
            total=sum(weight.size for weight in counted),
            trainable=sum(weight.size for weight in counted if weight.trainable),
            trained=self._trained,
            thawed=self._thawed,
            untrained=tuple(untrained[:4]) if self.updates else (),
            fixed=f"{digest_text(' '.join(sorted(fixed))):x}" if fixed else "",
            initial=initial,
            final=" ".join(final),
            saved=" ".join(sorted(saved.difference(final))[:_MOST_NAMED]),
            statistics=" ".join(w.initial for w in self._all[:_MOST_NAMED] if w.statistic),
            changed=self.changed,
        )

    def _counted(self) -> list[_Weight]:
        """Without the models that began as mere copies of one that is trained."""
        weights = [weight for weight in self._all if weight.counted and not weight.statistic]
        trained = {(weight.name, weight.initial) for weight in weights if weight.optimized}
        distinct = {w.model for w in weights if w.optimized or (w.name, w.initial) not in trained}
        return [weight for weight in weights if weight.model in distinct]

    def _forget_replaced(self) -> None:
        """A head that was swapped after a dry run is no part of the model that is trained."""
        for key, reference in self._owners.items():
            held = getattr(reference(), "_parameters", {}).values()
            if not any(id(tensor) == key for tensor in held):
                self._live[key].counted = False

    def _adopt_model(self, model: nn.Module) -> None:
        added = []
        for path, module in unwrap(model).named_modules():
            prefix = "".join(
                f"{part}." for part in path.split(".") if part not in ("", "_orig_mod")
            )
            for name, tensor in module._parameters.items():
                # `functional_call` puts plain tensors there for the length of one call.
                if isinstance(tensor, nn.Parameter) and id(tensor) not in self._live:
                    self._owners[id(tensor)] = weakref.ref(module)
                    self._add(tensor, prefix + name, inherited=id(module) in self.inheritors)
                    added.append(id(tensor))
            for name in STATISTICS:
                buffer = dict(module._buffers.items()).get(name)  # A scripted one has no `get`.
                if buffer is not None and id(buffer) not in self._live:
                    self._add(buffer, prefix + name, statistic=True)
                    added.append(id(buffer))
        if added:
            for key in added:
                self._live[key].model = len(self._all)
            self._models[added[0]] = finalizer = weakref.finalize(model, self._release, added)
            finalizer.atexit = False

    def _add(
        self, tensor: torch.Tensor, name: str, *, inherited: bool = False, statistic: bool = False
    ) -> None:
        weight = _Weight(tensor, name, self.updates == 0, statistic, inherited)
        weight.measure()
        if not size(tensor):
            self.unmeasured.append(weight)
        self._live[id(tensor)] = weight
        self._all.append(weight)

    @uncompiled
    def _release(self, keys: list[int]) -> None:
        for key in keys:
            self._owners.pop(key, None)
            if weight := self._live.pop(key, None):
                self._read_final(weight)
                weight.tensor = None

    def _read_final(self, weight: _Weight) -> None:
        if weight.tensor is not None and weight.initial:
            weight.final = digest_weight(weight.tensor)
            if weight.final != weight.initial and not self.changed:
                self.changed = weight.name


def _version(tensor: torch.Tensor) -> int:
    return 0 if is_lazy(tensor) or tensor.is_inference() else tensor._version


def _children(module: nn.Module) -> Iterable[nn.Module | None]:
    children: dict[str, nn.Module | None] = vars(module).get("_modules", {})
    return children.values()


def unwrap(model: nn.Module) -> nn.Module:
    while type(model).__name__ in _WRAPPERS:
        model = next(model.children())
    return model
