"""CUDA graphs. A capture must not be disturbed, and a replay runs no Python."""

from __future__ import annotations

import functools
from typing import Any
from weakref import WeakKeyDictionary

import torch

from ablagate.observe.patches import Patches
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.watch import Watch


def install(watch: Watch, patches: Patches) -> None:
    kind = torch.cuda.CUDAGraph
    begin, end, replay = kind.capture_begin, kind.capture_end, kind.replay
    steps: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
    sinks = []

    @uncompiled
    @functools.wraps(begin)
    def begin_unwatched(graph: Any, *args: Any, **kwargs: Any) -> None:
        begin(graph, *args, **kwargs)
        watch.labels.close()
        sinks.append(watch.sink)
        watch.sink, watch.captured = None, []

    @uncompiled
    @functools.wraps(end)
    def end_and_watch(graph: Any) -> None:
        if sinks:
            stepped = watch.captured or []
            steps[graph] = max(map(stepped.count, stepped), default=0)
            watch.sink, watch.captured = sinks.pop(), None
        end(graph)

    @uncompiled
    @functools.wraps(replay)
    def replay_and_count(graph: Any) -> None:
        replay(graph)
        watch.replayed(steps.get(graph, 0))

    patches.replace(kind, "capture_begin", begin_unwatched)
    patches.replace(kind, "capture_end", end_and_watch)
    patches.replace(kind, "replay", replay_and_count)
