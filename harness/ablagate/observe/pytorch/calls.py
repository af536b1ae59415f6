"""Calls to modules that own parameters, and the precision that they ran in.

A call counts by its input shapes and, apart from those, its mode. Its module's name and class and
the order of calls do not count: a dropout layer renumbers a `Sequential`, and a moved norm is a
mechanism.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import Any

import torch

from ablagate.evidence.observation import Calls
from ablagate.evidence.series import Note, Recorder, Series
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.tensors import tensors_in

Formats = frozenset[tuple[str, torch.dtype]]
"""The devices and dtypes of some weights."""
Call = tuple[type, Any, bool, str | bool, tuple[int, bool]] | Formats
"""A call's class, input shapes, train mode and autocast, with the size of the top-level call's
input and whether that model is being trained; or the formats of the calls to come."""

_Switches = tuple[tuple[str, str], ...]
"""Global settings that change results, in words. Those of a GPU only where they are unusual."""

_MOST_KINDS = 12
_LONGEST_LIST = 1 << 14
_MASK = 2**64 - 1


@uncompiled
def shapes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The shapes of a call's tensors, in an order that passing one by name does not change."""
    found = tensors_in((*args, *kwargs.values()))
    return tuple(sorted(["nested" if one.is_nested else _shape_text(one.shape) for one in found]))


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
        self.digest = self.count = self.weighed = 0
        self.modes: set[tuple[bool, bool]] = set()
        """Whether a model is being trained, and a mode that it or a part of it was in."""
        self.kinds: Counter[str] = Counter()
        self.autocasts: set[str] = set()
        self.formats: Formats = frozenset()

    def add(self, calls: list[Call]) -> None:
        for call, count in Counter(calls).items():
            if isinstance(call, frozenset):
                self.formats |= call
                continue
            self.modes.add((call[4][1], call[2]))
            if call[1] is None:  # Dropout, of which only the mode counts.
                continue
            digest, kind = _describe(call[0], call[1])
            self.weighed += count * call[4][0]
            self.digest = (self.digest + digest * count) & _MASK
            self.count += count
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
            if call[3]:
                self.autocasts.add(str(call[3]))

    def merge(self, other: _Tally) -> None:
        self.digest = (self.digest + other.digest) & _MASK
        self.count += other.count
        self.weighed += other.weighed
        self.modes |= other.modes
        for kind, count in other.kinds.items():
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
        self.autocasts |= other.autocasts
        self.formats |= other.formats

    def mode(self, *, trained: bool) -> str:
        modes = {"train" if mode else "eval" for own, mode in self.modes if own == trained}
        return " and ".join(sorted(modes))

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
        self._counts, self._weighed, self._modes = Recorder(), Recorder(), Recorder()
        self._others = _Tally()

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
            times = len(list(same))
            self._count += tally.count * times
            self._others.modes |= tally.modes
            precision, mode = _precision(tally, switches), {"mode": tally.mode(trained=True)}
            for series, value, describe in (
                (self._training, tally.digest, tally.note),
                (self._counts, tally.count, None),
                (self._weighed, tally.weighed, None),
                (self._modes, digest_text(mode["mode"]), partial(_noted, mode)),
                (self._precision, digest_text(repr(precision)), partial(_noted, precision)),
            ):
                series.add(value, describe)
                series.repeat(times - 1, describe)
        self._due.clear()

    def finish(self) -> tuple[Calls, Series, Note]:
        """The calls, the precision at each update, and the precision of evaluation."""
        self.record()
        evaluation = self._evaluation
        evaluation.add(self.in_validation)
        evaluation.merge(self._take())
        modes = {
            "evaluation": evaluation.mode(trained=True) or evaluation.mode(trained=False),
            "other models": self._others.mode(trained=False),
        }
        calls = Calls(
            training=self._training.series(),
            count=self._count,
            evaluation=f"{evaluation.digest:x}",
            evaluation_count=evaluation.count,
            evaluation_kinds=evaluation.note(),
            compiled=self.compiled,
            counts=self._counts.series(),
            weighed=self._weighed.series(),
            evaluation_weighed=evaluation.weighed,
            modes=self._modes.series(),
            other_modes={name: mode for name, mode in modes.items() if mode},
        )
        precision = _precision(evaluation, _switches()) if evaluation.formats else {}
        return calls, self._precision.series(), precision

    def _take(self) -> _Tally:
        tally, self._overflow = self._overflow or _Tally(), None
        tally.add(self.in_update)
        return tally


def _noted(note: Note, _: int) -> Note:
    return note


def _switches() -> _Switches:
    *products, convolutions = private.float32_precisions()
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    unusual = {
        "cuDNN": not cudnn.enabled and "off",
        "cuDNN TF32": convolutions != "tf32" and "off",
        "cuDNN benchmark": cudnn.benchmark and "on",
        "cuDNN deterministic": cudnn.deterministic and "on",
        "float16 reductions": not matmul.allow_fp16_reduced_precision_reduction and "exact",
        "bfloat16 reductions": not matmul.allow_bf16_reduced_precision_reduction and "exact",
    }
    return (
        ("threads", str(torch.get_num_threads())),
        ("float32 products", " and ".join(sorted({*products} - {"none", "ieee"})) or "exact"),
        *((name, text) for name, text in unusual.items() if text),
    )


def _precision(tally: _Tally, switches: _Switches) -> Note:
    dtypes = {str(dtype).removeprefix("torch.") for _, dtype in tally.formats}
    return {
        "device": " and ".join(sorted({device for device, _ in tally.formats})),
        "dtype": " and ".join(sorted(dtypes)),
        "autocast": " and ".join(sorted(tally.autocasts)) or "off",
        **dict(switches),
    }


@lru_cache(maxsize=4096)
def _shape_text(shape: torch.Size) -> str:
    return f"[{'x'.join(map(str, shape))}]"


@lru_cache(maxsize=4096)
def _describe(kind: type, shape: Any) -> tuple[int, str]:
    inputs = _shape_text(shape) if isinstance(shape, torch.Size) else "".join(shape)
    call = f"on {inputs or 'no tensor'}"
    return digest_text(call), f"{kind.__name__} {call}"
