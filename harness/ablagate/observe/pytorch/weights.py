"""The parameters of one process: how many, which were trained, and their first and last values.

A model is a module that no other holds. It is adopted, with the layers that are never called,
when any part of it is first used. A model that is made from trained weights and is not trained
itself (an average, a reloaded checkpoint) is not counted again. No model is kept alive by this.
"""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from ablagate.evidence.observation import Faults, Weights
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.aliases import Aliases
from ablagate.observe.pytorch.buffers import STATISTICS, BufferLog
from ablagate.observe.pytorch.streams import Streams
from ablagate.observe.pytorch.tensors import ORDINARY, digest_weight, local, size, total, word_sum

_WRAPPERS = {"DistributedDataParallel", "DataParallel", "OptimizedModule", "AveragedModel"}
_LOOSE = "parameter"
"""The name of a tensor that no module holds."""
_MOST_NAMED = 4096
_CHECKPOINTS = 3
_SMALL_MODEL = 1 << 22


@dataclass(eq=False)
class Weight:
    tensor: torch.Tensor | None
    """None once its model is gone."""
    name: str
    counted: bool
    statistic: bool = False
    """A buffer of a normalisation layer, which only `frozen` looks at."""
    inherited: bool = False
    """Its values come from earlier training in this trial, so they are no initialisation."""
    late: bool = False
    """Its module was made after training began."""
    stray: bool = False
    checksum: int | None = None
    spread: tuple[float, float] | None = None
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
    def __init__(self, streams: Streams, guarded: Callable[[Any], Any]) -> None:
        self._on_death = guarded(self._release)
        self.modules: weakref.WeakValueDictionary[int, nn.Module] = weakref.WeakValueDictionary()
        """Every live module, by id."""
        self.inheritors: set[int] = set()
        """The ids of modules that were copied or loaded after training began."""
        self.latecomers: set[int] = set()
        self.held: set[int] = set()
        """The ids of the tensors that an optimizer was given."""
        self.loaded: set[int] = set()
        self.missed: dict[int, str] = {}
        """By module, the first key of its latest state dict, if none of that was loaded."""
        self.aliases = Aliases()
        self._buffers = BufferLog(guarded)
        self._streams = streams
        self._nan = ""
        self.updates = 0
        self.changed = ""
        self.unmeasured: list[Weight] = []
        self._all: list[Weight] = []
        self.live: dict[int, Weight] = {}
        """By the id of its tensor."""
        self._owners: dict[int, weakref.ref[nn.Module]] = {}
        self._models: dict[int, weakref.finalize[..., nn.Module]] = {}
        self.awaiting: list[Weight] = []
        self._zero: list[Weight] = []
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
            if any(id(tensor) not in self.live for tensor in module.parameters())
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
        new = {id(tensor): tensor for tensor in tensors if id(tensor) not in self.live}
        if not new:
            return
        self.adopt(
            module
            for module in list(self.modules.values())
            if any(id(tensor) in new for tensor in vars(module).get("_parameters", {}).values())
        )
        for key, tensor in new.items():
            if key not in self.live:
                self._add(tensor, _LOOSE, inherited=self.updates > 0)

    def owner(self, tensor: torch.Tensor) -> nn.Module | None:
        reference = self._owners.get(id(tensor))
        return reference() if reference else None

    def optimize(self, tensors: list[torch.Tensor], *, stepped: bool = False) -> bool:
        """`tensors` are about to be stepped, perhaps for the first time. True if all are new."""
        self.adopt_tensors(tensors)
        if not self.updates:
            self._forget_replaced()
        weights = [self.live[id(tensor)] for tensor in tensors]
        fresh = not any(weight.optimized or weight.inherited for weight in weights)
        for weight in weights:
            if not weight.optimized:
                weight.optimized = weight.counted = True
                if not stepped:
                    self._measure(weight)
                self.awaiting.append(weight)
        return fresh

    def of(self, module: nn.Module) -> list[Weight]:
        return [weight for one in module.parameters() if (weight := self.live.get(id(one)))]

    def load(self, module: nn.Module, keys: Iterable[str], missing: Iterable[str]) -> None:
        """`module` was given a state dict with `keys`, and found none for `missing`."""
        absent = {*missing}
        found = [one for name, one in module.named_parameters() if name not in absent]
        self.loaded.update(map(id, found))
        self.missed.pop(id(module), None)
        if absent and not found and {*keys}.isdisjoint(name for name, _ in module.named_buffers()):
            self.missed[id(module)] = next(iter(keys), "")
        elif self.updates:
            self.inheritors.update(map(id, module.modules()))

    def tensors(self) -> list[torch.Tensor]:
        return [w.tensor for w in self.live.values() if w.tensor is not None and not w.statistic]

    def is_optimized(self, module: nn.Module) -> bool:
        held = not self.held.isdisjoint(map(id, module.parameters()))
        return held or any(weight.optimized for weight in self.of(module))

    def measure_lazy(self) -> None:
        for weight in self.unmeasured:
            if not weight.initial:
                self._measure(weight)
        self.unmeasured = [weight for weight in self.unmeasured if not weight.initial]

    def find_gradients(self, update: int, *, may_wait: bool) -> None:
        """At a step. A gradient that was all zero is looked at again only if `may_wait`."""
        if may_wait and len(self._thawed) < 32:
            optimized = (weight for weight in self.live.values() if weight.optimized)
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
                elif local(gradient).any():
                    weight.trained, weight.size = True, weight.tensor.numel()
                    count += weight.size
                else:
                    self._zero.append(weight)
            if count != before:
                if len(self._trained) > 32:
                    self._trained.popitem()
                self._trained[update] = count

    def name(self, tensor: torch.Tensor) -> str:
        return self.live[id(tensor)].name

    def read_edited(self) -> None:
        """Catch weights that are edited for an evaluation, even if they are put back later."""
        written = self.aliases.take()
        for key, weight in self.live.items():
            if weight.tensor is not None and (
                key in written or _version(weight.tensor) != weight.version
            ):
                weight.version = _version(weight.tensor)
                self._read_final(weight)

    def read_all(self, calls: int) -> None:
        """For edits that torch does not count. A large model is read once in each doubling."""
        small = sum(weight.size for weight in self.live.values()) <= _SMALL_MODEL
        if calls > 1 and (small or calls >= 2 * self._reread_at):
            self._reread_at = calls
            for weight in self.live.values():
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
        self._release(list(self.live))
        counted = self._counted()
        initial: dict[str, str] = {}
        repeats: dict[str, int] = {}
        drawn: dict[str, str] = {}
        spreads, sums = {}, {}
        # Trained models come first, so that a teacher of the same build does not take their names.
        for weight in sorted(counted, key=lambda weight: not weight.optimized)[:_MOST_NAMED]:
            name = f"{weight.name}[{weight.shape}]"
            repeat = repeats[name] = repeats.get(name, 0) + 1
            if weight.initial and not weight.inherited:
                name += f"#{repeat}" * (repeat > 1)
                initial[name] = weight.initial
                if weight.checksum is not None:
                    sums[name] = weight.checksum
                if recipe := self._streams.recipes.get(weight.initial):
                    drawn[recipe] = f"{drawn.get(recipe, '')} {weight.initial}".lstrip()
                elif weight.spread:
                    spreads[name] = weight.spread
        learned = [w for w in counted if w.optimized and w.final != w.initial]
        if learned and not self._trained:  # The gradients never passed through `.grad`.
            self._trained[1] = sum(weight.size for weight in learned)
            for weight in learned:
                weight.trained = True
        finals = sorted(weight.final for weight in learned if weight.trained)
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
            learned=f"{digest_text(' '.join(finals)):x}" if finals else "",
            draws=f"{self._streams.digest:x}",
            drawn=drawn,
            spreads=spreads,
            sums=sums,
            buffers=self._buffers.initial,
            learned_buffers=self._buffers.finish(),
        )

    def faults(self, scored: list[list[Weight]], *, meant_to_train: bool) -> Faults:
        """After `finish`. `scored` holds the weights of the trained kind of model, scored last."""
        weights = [weight for weight in self._all if not weight.statistic]
        trained = [weight for weight in weights if weight.trained]
        began, ended = {w.initial for w in weights if w.optimized}, {w.final for w in trained}

        def untrained(weight: Weight) -> bool:
            anew = weight.late and not weight.inherited and weight.final not in ended
            return not weight.trained and (anew or weight.final in began or not weight.trainable)

        orphans = any(w.optimized and not w.trained and w.name == _LOOSE for w in weights)
        models = [model for model in scored if any(weight.trainable for weight in model)]
        return Faults(
            nan_weight=self._nan,
            idle=meant_to_train and all(weight.final == weight.initial for weight in weights),
            stale=bool(trained and models) and all(all(map(untrained, one)) for one in models),
            stray=next((weight.name for weight in weights if weight.stray and orphans), ""),
            missed_load=next(filter(None, self.missed.values()), ""),
        )

    def _measure(self, weight: Weight) -> None:
        before, streams = weight.initial, self._streams
        weight.measure()
        tensor = weight.tensor
        if weight.initial == before or weight.initial in streams.recipes or tensor is None:
            return
        weight.spread = None
        drawn = type(tensor) in ORDINARY and tensor.shape in streams.shapes and weight.size > 1
        if drawn and id(tensor) not in self.loaded and tensor.is_floating_point():
            deviation, mean = map(float, torch.std_mean(tensor.detach()))
            if 0 < deviation < math.inf:
                weight.spread = float(f"{mean:.4g}"), float(f"{deviation:.4g}")

    def _counted(self) -> list[Weight]:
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
                self.live[key].counted = False

    def _adopt_model(self, model: nn.Module) -> None:
        added = []
        for path, module in unwrap(model).named_modules():
            prefix = "".join(
                f"{part}." for part in path.split(".") if part not in ("", "_orig_mod")
            )
            for name, tensor in module._parameters.items():
                # `functional_call` puts plain tensors there for the length of one call.
                if isinstance(tensor, nn.Parameter) and id(tensor) not in self.live:
                    self._owners[id(tensor)] = weakref.ref(module)
                    self._add(tensor, prefix + name, inherited=id(module) in self.inheritors)
                    self._all[-1].late = id(module) in self.latecomers
                    added.append(id(tensor))
            self._buffers.adopt(module, prefix)
            for name in STATISTICS:
                buffer = dict(module._buffers.items()).get(name)  # A scripted one has no `get`.
                if buffer is not None and id(buffer) not in self.live:
                    self._add(buffer, prefix + name, statistic=True)
                    added.append(id(buffer))
        if added:
            for key in added:
                self.live[key].model = len(self._all)
            self._models[added[0]] = finalizer = weakref.finalize(model, self._on_death, added)
            finalizer.atexit = False

    def _add(
        self, tensor: torch.Tensor, name: str, *, inherited: bool = False, statistic: bool = False
    ) -> None:
        weight = Weight(tensor, name, self.updates == 0, statistic, inherited)
        self._measure(weight)
        if not size(tensor):
            self.unmeasured.append(weight)
        self.live[id(tensor)] = weight
        self._all.append(weight)

    def _release(self, keys: list[int]) -> None:
        for key in keys:
            self._owners.pop(key, None)
            self.aliases.forget(key)
            if weight := self.live.pop(key, None):
                self._read_final(weight)
                if (tensor := weight.tensor) is not None and weight.initial:
                    weight.stray = not weight.optimized and tensor.grad is not None
                    if not self.updates or local(tensor) is not tensor:
                        weight.checksum = word_sum(tensor)
                    moved = weight.final != weight.initial
                    if moved and not self._nan and total(tensor).isnan():
                        self._nan = weight.name
                weight.tensor = None

    def _read_final(self, weight: Weight) -> None:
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
