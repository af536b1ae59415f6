"""Watches what each DataLoader delivers, and gives it a random stream of its own.

While a loader without a generator works, torch's global CPU generator is swapped for a private
one. The order of its batches and their augmentation then depend on the seed alone, and not on how
many numbers the model has drawn.
"""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    TensorDataset,
    default_collate,
)

from ablagate.observe.digests import digest_bytes
from ablagate.observe.patches import Patches
from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.tensors import head
from ablagate.observe.pytorch.watch import Watch
from ablagate.observe.seeding import generator


class _Stream:
    def __init__(self, name: str, *, draws_once: bool) -> None:
        self.draws_once = draws_once
        # The script's own seed counts, so that one that ignores the trial's seed is found out.
        self._state = generator(torch.initial_seed(), name).get_state()

    def run(self, function: Callable[[Any], Any], argument: object) -> Any:
        if threading.current_thread() is not threading.main_thread():
            return function(argument)  # A swap would race with the model's own draws.
        shared = torch.default_generator
        state = shared.get_state()
        shared.set_state(self._state)
        try:
            return function(argument)
        finally:
            self._state = shared.get_state()
            shared.set_state(state)


def install(watch: Watch, patches: Patches) -> None:
    begin, advance = DataLoader.__iter__, private.LoaderIterator.__next__
    data = watch.data
    passes: Counter[str] = Counter()

    @watch.guarded
    def prepare(loader: DataLoader[Any]) -> tuple[_Stream | None, str]:
        source = "" if data.source else _source(loader.dataset)
        if loader.generator is not None:
            return None, source
        kind = _kind(loader)
        passes[kind] += 1
        return _Stream(f"{kind}, pass {passes[kind]}", draws_once=_draws_once(loader)), source

    @uncompiled
    @functools.wraps(begin)
    def iterate(loader: DataLoader[Any]) -> Any:
        if watch.labels.pushed:
            watch.labels.close()
        stream, source = prepare(loader) or (None, "")
        nested, data.marking = data.marking, True  # which also tells a fork that it is a worker
        try:
            iterator: Any = stream.run(begin, loader) if stream else begin(loader)
        finally:
            data.marking = nested
        iterator._ablagate_stream = stream
        iterator._ablagate_walk = object(), source
        return iterator

    @uncompiled
    @functools.wraps(advance)
    def deliver(iterator: Any) -> Any:
        if watch.labels.pushed:
            watch.labels.close()
        stream = getattr(iterator, "_ablagate_stream", None)
        if stream and stream.draws_once:
            iterator._ablagate_stream = None
        nested, data.marking = data.marking, True
        try:
            batch = stream.run(advance, iterator) if stream else advance(iterator)
        except StopIteration:
            if data.settle():
                watch.inputs.evaluation_ended()
                watch.labels.listen(gradient=False)
            raise
        finally:
            data.marking = nested
        if not nested:
            data.walk, data.loading = getattr(iterator, "_ablagate_walk", (None, ""))
            try:
                data.deliver(batch, marked=False)
            except Exception:
                watch.fail()
        return batch

    patches.replace(DataLoader, "__iter__", iterate)
    patches.replace(private.LoaderIterator, "__next__", deliver)


def _draws_once(loader: DataLoader[Any]) -> bool:
    """Whether, after its first batch, a pass is sure to draw nothing in this process."""
    sampler = loader.batch_sampler
    plain = type(loader.dataset) is TensorDataset and loader.collate_fn is default_collate
    return (
        type(sampler) is BatchSampler
        and type(sampler.sampler) in (RandomSampler, SequentialSampler)
        and (plain or loader.num_workers > 0)
    )


def _source(dataset: Any) -> str:
    """What can be known of a data set without reading from it."""
    if type(dataset) is TensorDataset:
        return " ".join(f"{len(one)} {digest_bytes(head(one)):x}" for one in dataset.tensors)
    return f"{type(dataset).__name__} of {_length(dataset)}"


def _length(dataset: Any) -> object:
    sized = hasattr(dataset, "__len__") and not isinstance(dataset, IterableDataset)
    return len(dataset) if sized else "a stream"


def _kind(loader: DataLoader[Any]) -> str:
    """Tells loaders apart without their order of creation, which an extra one would shift."""
    return f"{type(loader.sampler).__name__} of {_length(loader.dataset)}"
