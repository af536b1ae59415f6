"""The observer of one Python process. It imports neither torch nor NumPy, but waits for them."""

from __future__ import annotations

import importlib
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

from ablagate.evidence.observation import Observation, Process
from ablagate.evidence.ranks import rank
from ablagate.observe import preflight as limits
from ablagate.observe.data import DataLog
from ablagate.observe.patches import Patches
from ablagate.observe.preflight import PreflightOver
from ablagate.study.checks import MEASURED_CHECKS

if TYPE_CHECKING:
    from types import ModuleType

    from ablagate.observe.pytorch.watch import Watch

Batch = TypeVar("Batch")

PRELOAD = (
    "numpy.random",
    "torch",
    "torch._dynamo",  # Otherwise imported by the first optimizer, which takes over a second.
    "torch.profiler._cupti_monitor",
    "ablagate.observe.pytorch.hooks",
)


def warm_up() -> None:
    """Do once, before forking, what every trial with torch would repeat."""
    importlib.import_module("ablagate.observe.pytorch.tracer").tracer()


class Observer:
    def __init__(self, seed: int, *, trace_all: bool = False, preflight: bool = False) -> None:
        self.stopped = False
        """Whether `PreflightOver` was raised."""
        self._seed = seed
        self._trace_all = trace_all
        self._preflight = preflight
        self._patches = Patches()
        self._data = DataLog()
        self._watch: Watch | None = None
        self._started = 0

    def start(self) -> None:
        """Seed Python, NumPy and torch, and begin to watch."""
        self._started = time.time_ns()
        random.seed(self._seed)
        self._patches.on_import("numpy.random", lambda module: module.seed(self._seed % 2**32))
        self._patches.on_import("torch", self._watch_torch)

    def batches(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Yield `batches`, and record them as the training data."""
        data, iterator = self._data, iter(batches)
        while True:
            nested, data.marking = data.marking, True
            try:
                batch = next(iterator)
            except StopIteration:
                return
            finally:
                data.marking = nested
            if not nested:
                data.deliver(batch, marked=True)
            if self._preflight and data.marked > limits.BATCHES and not self._sees_torch():
                self._stop()
            yield batch

    def finish(self) -> Observation:
        """Stop watching, and return what was seen."""
        self._patches.close()
        process = self._watch.finish() if self._watch else Process()
        data = self._data.data()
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
            data=data,
        )
        if not process.active:
            return Observation(processes=(process,), stopped=self.stopped)
        flops = self._watch.work.total if self._watch else 0
        return Observation(
            parameters=None if "parameters" in unseen else process.weights.total,
            updates=None if "updates" in unseen else self._watch.updates if self._watch else 0,
            calls=None if "modules" in unseen else process.model_calls,
            flops=None if "flops" in unseen or not self._trace_all else flops,
            processes=(process,),
            stopped=self.stopped,
        )

    def _sees_torch(self) -> bool:
        return self._watch is not None and self._watch.active

    def _watch_torch(self, torch: ModuleType) -> None:
        from ablagate.observe.pytorch import hooks, watch

        # Seeding every kind of accelerator takes milliseconds, even where none is built in.
        seeded = torch if torch.accelerator.current_accelerator() else torch.default_generator
        seeded.manual_seed(self._seed)
        stop = self._stop if self._preflight else None
        self._watch = watch.Watch(self._data, trace_all=self._trace_all, stop=stop)
        hooks.install(self._watch, self._patches)

    def _stop(self) -> None:
        self.stopped = True
        raise PreflightOver
