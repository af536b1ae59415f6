"""Calls to modules that own parameters, and the precision that they ran in.

A call counts by its input shapes and its mode. Its module's name and class and the order of calls
do not count: a dropout layer renumbers a `Sequential`, and a moved norm is a mechanism.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Any

import torch

from ablagate.evidence.observation import Calls
from ablagate.evidence.series import Note, Recorder, Series
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.tensors import tensors_in

Call = tuple[type, Any, bool, Any]
"""Class, input shape or shapes, train mode, and the dtype computed in or the autocast in force."""

_MOST_KINDS = 12
_LONGEST_LIST = 1 << 14
_MASK = 2**64 - 1


def shapes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The shapes of a call's tensors, in an order that passing one by name does not change."""
    found = tensors_in((args, kwargs))
    return tuple(sorted("nested" if one.is_nested else _shape_text(one.shape) for one in found))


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

    def add(self, calls: list[Call]) -> None:
        for call, count in Counter(calls).items():
            digest, kind = _describe(call[0], call[1], call[2])
            self.digest = (self.digest + digest * count) & _MASK
            self.count += count
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
            if call[3]:
                self.autocasts.add(call[3])

    def merge(self, other: _Tally) -> None:
        self.digest = (self.digest + other.digest) & _MASK
        self.count += other.count
        for kind, count in other.kinds.items():
            if kind in self.kinds or len(self.kinds) < _MOST_KINDS:
                self.kinds[kind] += count
        self.autocasts |= other.autocasts

    def note(self) -> dict[str, str]:
        kinds = {kind: f"{count:,}" for kind, count in self.kinds.items()}
        if len(kinds) == _MOST_KINDS:
            kinds["..."] = "more"
        return {"calls": f"{self.count:,}", **kinds}


class CallLog:
    def __init__(self) -> None:
        self.compiled = False
        self.in_update: list[Call] = []
        self.in_validation: list[Call] = []
        self.formats: set[tuple[str, torch.dtype]] = set()
        """The devices and dtypes of the weights and inputs of this update's top-level calls."""
        self.validation_formats: set[tuple[str, torch.dtype]] = set()
        self._overflow: _Tally | None = None
        self._previous: list[Call] | None = None
        self._tally = _Tally()
        self._evaluation = _Tally()
        self._count = 0
        self._training = Recorder()
        self._precision = Recorder()
        self._setting: tuple[Any, ...] = ()
        self._setting_digest = 0

    def trim(self) -> None:
        """Keep memory small, however many calls come before the next update."""
        if len(self.in_update) > _LONGEST_LIST:
            self._overflow = self._overflow or _Tally()
            self._overflow.add(self.in_update)
            self.in_update.clear()
        if len(self.in_validation) > _LONGEST_LIST:
            self._evaluation.add(self.in_validation)
            self.in_validation.clear()

    def update(self) -> None:
        if self._overflow or self.in_update != self._previous:
            self._previous = None if self._overflow else self.in_update.copy()
            self._tally = self._take()
        self.in_update.clear()
        self._count += self._tally.count
        self._training.add(self._tally.digest, self._tally.note)
        setting = (self.formats, self._tally.autocasts, _switches())
        if setting != self._setting:
            self._setting = (self.formats.copy(), *setting[1:])
            self._setting_digest = digest_text(repr(self._describe_setting()))
        self._precision.add(self._setting_digest, self._describe_setting)
        self.formats.clear()

    def finish(self) -> tuple[Calls, Series, Note]:
        """The calls, the precision at each update, and the precision of evaluation."""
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
        formats = self.formats | self.validation_formats
        precision = _precision(formats, evaluation.autocasts, _switches()) if formats else {}
        return calls, self._precision.series(), precision

    def _take(self) -> _Tally:
        tally, self._overflow = self._overflow or _Tally(), None
        tally.add(self.in_update)
        return tally

    def _describe_setting(self) -> Note:
        return _precision(*self._setting)


_MATMUL_PRECISION = torch._C._get_fp32_precision_getter


def _switches() -> tuple[int, str, str]:
    return (
        torch.get_num_threads(),
        _MATMUL_PRECISION("cuda", "matmul"),
        _MATMUL_PRECISION("mkldnn", "matmul"),
    )


def _precision(
    formats: set[tuple[str, torch.dtype]], autocasts: set[str], switches: tuple[int, str, str]
) -> Note:
    threads, *products = switches
    reduced = sorted({kind for kind in products if kind not in ("none", "ieee")})
    return {
        "device": " and ".join(sorted({device for device, _ in formats})),
        "dtype": " and ".join(sorted({str(dtype).removeprefix("torch.") for _, dtype in formats})),
        "autocast": " and ".join(sorted(autocasts)) or "off",
        "threads": str(threads),
        "float32 products": " and ".join(reduced) or "exact",
    }


@lru_cache(maxsize=4096)
def _shape_text(shape: torch.Size) -> str:
    return f"[{'x'.join(map(str, shape))}]"


@lru_cache(maxsize=4096)
def _describe(kind: type, shape: Any, training: bool) -> tuple[int, str]:
    inputs = _shape_text(shape) if isinstance(shape, torch.Size) else "".join(shape)
    call = f"on {inputs or 'no tensor'} in {'train' if training else 'eval'} mode"
    return digest_text(call), f"{kind.__name__} {call}"
