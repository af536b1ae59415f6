"""Calls to modules that own parameters, and the precision that they ran in.

A call counts by its input shapes and its mode. Its module's name and class and the order of calls
do not count: a dropout layer renumbers a `Sequential`, and a moved norm is a mechanism.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import torch

from ablagate.evidence.observation import Calls
from ablagate.evidence.series import Note, Recorder, Series
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.tensors import tensors_in, uncompiled

Formats = frozenset[tuple[str, torch.dtype]]
"""The devices and dtypes of some weights."""
Call = tuple[type, Any, bool, str | bool] | Formats
"""A call's class, input shapes, train mode and autocast; or the formats of the calls to come."""

_Switches = tuple[int, str, str]
"""Threads, and how float32 matrices are multiplied on a GPU and on the CPU."""

_MOST_KINDS = 12
_LONGEST_LIST = 1 << 14
_MASK = 2**64 - 1


@uncompiled
def shapes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The shapes of a call's tensors, in an order that passing one by name does not change."""
    found = tensors_in((args, kwargs))
    return tuple(sorted("nested" if one.is_nested else _shape_text(one.shape) for one in found))


def formats_of(weights: Iterable[torch.Tensor]) -> Formats:
    return frozenset(("cpu" if one.is_cpu else one.device.type, one.dtype) for one in weights)


@uncompiled
def autocast() -> str:
    devices = ("cuda", "cpu", "mps", "xpu")
    kinds = (torch.get_autocast_dtype(one) for one in devices if torch.is_autocast_enabled(one))
    return " ".join(str(kind).removeprefix("torch.") for kind in kinds)


class _Tally:
    """A multiset of calls, in bounded space."""

    def __init__(self) -> None:
        self.digest = self.count = 0
        self.kinds: Counter[str] = Counter()
        self.autocasts: set[str] = set()
        self.formats: Formats = frozenset()

    def add(self, calls: list[Call]) -> None:
        for call, count in Counter(calls).items():
            if isinstance(call, frozenset):
                self.formats |= call
                continue
            digest, kind = _describe(call[0], call[1], call[2])
            self.digest = (self.digest + digest * count) & _MASK
            self.count += count
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
            if call[3]:
                self.autocasts.add(str(call[3]))

    def merge(self, other: _Tally) -> None:
        self.digest = (self.digest + other.digest) & _MASK
        self.count += other.count
        for kind, count in other.kinds.items():
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
        self.autocasts |= other.autocasts
        self.formats |= other.formats

    def note(self, _: int = 0) -> dict[str, str]:
        kinds = {kind: f"{count:,}" for kind, count in self.kinds.items()}
        if len(kinds) == _MOST_KINDS:
            kinds["..."] = "more"
        return {"calls": f"{self.count:,}", **kinds}


class CallLog:
    def __init__(self) -> None:
        self.compiled = False
        self.in_update: list[Call] = []
        self.in_validation: list[Call] = []
        self._overflow: _Tally | None = None
        self._previous: list[Call] | None = None
        self._switches = _switches()
        self._latest = (_Tally(), self._switches)
        self._due: list[tuple[_Tally, _Switches]] = []
        self._evaluation = _Tally()
        self._count = 0
        self._training = Recorder()
        self._precision = Recorder()

    def trim(self) -> None:
        """Keep memory small, however many calls come before the next update."""
        if len(self.in_update) > _LONGEST_LIST:
            self._overflow = self._take()
            self.in_update.clear()
        if len(self.in_validation) > _LONGEST_LIST:
            self._evaluation.add(self.in_validation)
            self.in_validation.clear()

    def update(self, sampled: bool) -> None:
        if sampled:
            self._switches = _switches()
        if sampled or self.in_update != self._previous or self._overflow:
            self._previous = None if self._overflow else self.in_update.copy()
            self._latest = (self._take(), self._switches)
        self.in_update.clear()
        self._due.append(self._latest)

    def record(self) -> None:
        for (tally, switches), same in itertools.groupby(self._due):
            precision = _precision(tally, switches)
            digest = digest_text(repr(precision))
            for _ in same:
                self._count += tally.count
                self._training.add(tally.digest, tally.note)
                self._precision.add(digest, lambda _: precision)  # noqa: B023
        self._due.clear()

    def finish(self) -> tuple[Calls, Series, Note]:
        """The calls, the precision at each update, and the precision of evaluation."""
        self.record()
        evaluation = self._evaluation
        evaluation.add(self.in_validation)
        evaluation.merge(self._take())
        calls = Calls(
            training=self._training.series(),
            count=self._count,
            evaluation=f"{evaluation.digest:x}",
            evaluation_count=evaluation.count,
            evaluation_kinds=evaluation.note(),
            compiled=self.compiled,
        )
        precision = _precision(evaluation, _switches()) if evaluation.formats else {}
        return calls, self._precision.series(), precision

    def _take(self) -> _Tally:
        tally, self._overflow = self._overflow or _Tally(), None
        tally.add(self.in_update)
        return tally


def _switches() -> _Switches:
    products = torch._C._get_fp32_precision_getter
    return torch.get_num_threads(), products("cuda", "matmul"), products("mkldnn", "matmul")


def _precision(tally: _Tally, switches: _Switches) -> Note:
    threads, *products = switches
    dtypes = {str(dtype).removeprefix("torch.") for _, dtype in tally.formats}
    return {
        "device": " and ".join(sorted({device for device, _ in tally.formats})),
        "dtype": " and ".join(sorted(dtypes)),
        "autocast": " and ".join(sorted(tally.autocasts)) or "off",
        "threads": str(threads),
        "float32 products": " and ".join(sorted({*products} - {"none", "ieee"})) or "exact",
    }


@lru_cache(maxsize=4096)
def _shape_text(shape: torch.Size) -> str:
    return f"[{'x'.join(map(str, shape))}]"


@lru_cache(maxsize=4096)
def _describe(kind: type, shape: Any, training: bool) -> tuple[int, str]:
    inputs = _shape_text(shape) if isinstance(shape, torch.Size) else "".join(shape)
    call = f"on {inputs or 'no tensor'} in {'train' if training else 'eval'} mode"
    return digest_text(call), f"{kind.__name__} {call}"
