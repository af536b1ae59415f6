"""The observer of one Python process. It imports neither torch nor NumPy, but waits for them."""

from __future__ import annotations

import contextlib
import functools
import importlib
import random
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from ablagate.evidence.observation import Observation, Process
from ablagate.evidence.ranks import rank
from ablagate.observe import faults
from ablagate.observe import preflight as limits
from ablagate.observe.data import DataLog
from ablagate.observe.patches import Patches
from ablagate.observe.preflight import PreflightOver
from ablagate.observe.seeding import derive
from ablagate.study.checks import MEASURED_CHECKS

if TYPE_CHECKING:
    from types import ModuleType

    from ablagate.observe.pytorch.streams import Streams
    from ablagate.observe.pytorch.watch import Watch

Batch = TypeVar("Batch")
_MOST_SEEDS = 4

PRELOAD = (
    "numpy.ma",  # `np.unique` imports it.
    "numpy.random",
    "torch",
    "torch._dynamo",  # Otherwise imported by the first optimizer, which takes over a second.
    "torch.profiler._cupti_monitor",
)


def warm_up() -> None:
    """Do once, before forking, what every trial with torch would repeat."""
    with contextlib.suppress(Exception):  # Each trial then meets the fault, and reports it.
        importlib.import_module("ablagate.observe.pytorch.hooks")
        importlib.import_module("ablagate.observe.pytorch.work.tracer").tracer()


class Observer:
    def __init__(
        self, seed: int, *, trace_all: bool = False, preflight: int = 0, reseed: int | None = None
    ) -> None:
        """`preflight` is the updates after which to stop. `reseed` joins the script's own seeds."""
        self.stopped = False
        """Whether `PreflightOver` was raised."""
        self.on_work: Callable[[], None] = lambda: None
        """Is called at the first model call."""
        self.on_stop: Callable[[], None] = lambda: None
        self._seed, self._reseed = seed, reseed
        self._trace_all = trace_all
        self._preflight = preflight
        self._patches, self._hooks = Patches(), Patches()
        self._data = DataLog()
        self._watch: Watch | None = None
        self._streams: Streams | None = None
        self._fault: str | None = None
        self._seeds: dict[str, None] = {}
        self._started = 0

    def start(self) -> None:
        """Seed Python, NumPy and torch, and begin to watch."""
        self._started = time.time_ns()
        self._seed_and_watch(random, "seed", self._seed)
        self._patches.on_import(
            "numpy.random", lambda module: self._seed_and_watch(module, "seed", self._seed % 2**32)
        )
        self._patches.on_import("torch", self._meet_torch)

    def forked(self) -> bool:
        """Begin afresh in a forked process. False in a loader's worker, which only makes data."""
        if self._data.marking:
            return False
        self._started, self._data = time.time_ns(), DataLog()
        if before := self._watch:
            before.labels.close()
            self._hooks.close()
            watch = self._watch_torch()
            watch.weights.modules, watch.weights.held = before.weights.modules, before.weights.held
            if before.has_optimizer:
                watch.optimizer_made()
        return True

    def unfinished(self, why: str = "a process that ran a model was killed") -> Observation:
        """What stands for this process if it never gets to `finish`."""
        unseen = dict.fromkeys(MEASURED_CHECKS, why)
        return Observation(processes=(Process(rank(), self._started, True, unseen),))

    def batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield `batches`, and record them as the training data."""
        data, iterator, walk = self._data, iter(batches), object()
        while True:
            nested, data.marking = data.marking, True
            try:
                batch = next(iterator)
            except StopIteration:
                return
            finally:
                data.marking = nested
            if not nested:
                data.walk = walk
                data.deliver(batch, marked=True)
            if self._preflight and data.marked > limits.BATCHES and not self._sees_torch():
                self._stop()
            yield batch

    def finish(self) -> Observation:
        """Stop watching, and return what was seen."""
        self._hooks.close()
        self._patches.close()
        process = self._watch.finish() if self._watch else Process()
        try:
            data = self._data.data()
        except Exception:
            self._fault = self._fault or faults.describe()
        if self._fault:
            return replace(self.unfinished(self._fault), stopped=self.stopped)
        unseen = dict(process.unseen)
        if self._data.marked and not process.active:
            unseen = dict.fromkeys(MEASURED_CHECKS, "it trains outside torch, which cannot be seen")
        if self._data.opaque:
            unseen["data"] = f"a batch holds {self._data.opaque}, which cannot be read"
        elif self._data.delivers and not (self._watch and self._watch.fault):
            unseen.pop("data", None)
        process = replace(
            process,
            rank=rank(),
            started=self._started,
            active=process.active or self._data.delivers,
            unseen=unseen,
            data=replace(data, rows=self._watch.rows if self._watch else ""),
            seeds=tuple(self._seeds),
        )
        if not process.active:
            return Observation(processes=(process,), stopped=self.stopped)
        flops = self._watch.work.total if self._watch else 0
        return Observation(
            parameters=None if "parameters" in unseen else process.weights.total,
            updates=None if "updates" in unseen else process.updates,
            calls=None if "modules" in unseen else process.model_calls,
            flops=None if "flops" in unseen or not self._trace_all else flops,
            processes=(process,),
            stopped=self.stopped,
        )

    def _sees_torch(self) -> bool:
        return self._watch is not None and self._watch.active

    def _seed_and_watch(self, owner: Any, name: str, first: int | None = None) -> None:
        """Note each seed that the script gives `owner.name`, and mix `reseed` into it."""
        original = getattr(owner, name)
        if first is not None:
            original(first)

        @functools.wraps(original)
        def seed(*args: Any, **kwargs: Any) -> Any:
            given = next(iter((*args, *kwargs.values())), None)
            if given is not None and not self._data.marking and len(self._seeds) < _MOST_SEEDS:
                self._seeds[str(given)[:24]] = None
            if given is not None and self._reseed is not None:
                args, kwargs = (derive(self._reseed, str(given)) % 2**32,), {}
            result = original(*args, **kwargs)
            if self._streams and owner.__name__ in ("torch", "torch.random"):
                self._streams.seeded()
            return result

        self._patches.replace(owner, name, seed)

    def _meet_torch(self, torch: ModuleType) -> None:
        # Seeding every kind of accelerator takes milliseconds, even where none is built in.
        kinds = (torch.version.cuda, torch.version.hip, getattr(torch.version, "xpu", None))
        accelerated = any(kinds) or torch.backends.mps.is_built()
        (torch if accelerated else torch.default_generator).manual_seed(self._seed)
        for owner in (torch, torch.random):
            self._seed_and_watch(owner, "manual_seed")
        for name in ("manual_seed", "manual_seed_all"):
            self._seed_and_watch(torch.cuda, name)
        self._fault = faults.too_old(torch.__version__)
        try:
            if not self._fault:
                from ablagate.observe.pytorch.streams import Streams

                self._streams = Streams()
                self._streams.install(self._patches)
                self._watch_torch()
        except Exception:
            self._fault, self._watch = faults.describe(), None
            self._hooks.close()

    def _watch_torch(self) -> Watch:
        from ablagate.observe.pytorch import hooks, watch

        assert self._streams
        self._watch = watch.Watch(
            self._data,
            self._streams,
            trace_all=self._trace_all,
            limit=self._preflight,
            stop=self._stop,
            begun=lambda: self.on_work(),
        )
        hooks.install(self._watch, self._hooks)
        return self._watch

    def _stop(self) -> None:
        self.stopped = True
        self.on_stop()
        raise PreflightOver
