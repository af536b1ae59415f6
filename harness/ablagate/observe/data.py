"""The training data of one process, seen as it is delivered and again as it is used.

A batch from a DataLoader is training data once a backward pass follows it; a marked batch is so at
once. What a model or a loss is then given is recorded only where it is none of the delivered
tensors, so that an edit after the loader shows, and the same data twice does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ablagate.evidence.observation import Data
from ablagate.evidence.series import Recorder
from ablagate.observe.digests import Digest, Opaque, digest_leaf, digest_text, leaves

_QUEUED = 256
"""Batches or updates that wait to be recorded, so that an accelerator is seldom waited for."""
_PREFETCHED = 8
"""Updates that may pass between a batch's delivery and its use."""
_MOST_PENDING = 4096
_MOST_FIELDS = 8
_MASK = 2**64 - 1

_Field = tuple[str, Any, Any, Digest]
"""Path, dtype, shape and digest."""
_Batch = tuple[int, list[_Field]]
"""Examples and fields."""


class DataLog:
    def __init__(self) -> None:
        self.digest_tensor: Callable[[Any], Digest] = id
        self.fetch: Callable[[list[Digest]], list[int]] = list
        """Turns digests that lie on an accelerator into ints, with one wait."""
        self.opaque: str | None = None
        self.delivers = False
        """Whether any training batch came from a loader or was marked."""
        self.marking = False
        self.marked = 0
        self.used = False
        self.fresh = False
        """A batch has been delivered, and no model has been called since."""
        self._pending: list[_Batch] = []
        self._since_delivery = _PREFETCHED + 1
        self._evaluated = False
        self._known: set[int] = set()
        self._known_before: set[int] = set()
        self._kinds: set[tuple[str, int]] = set()
        self._inputs: list[Digest] = []
        self._labels: list[Digest] = []
        self._inputs_seen: set[int] = set()
        self._pass_examples = self._examples = self._total = 0
        self._batches_due: list[_Batch] = []
        self._updates_due: list[tuple[list[Digest], list[Digest]]] = []
        self._fields: dict[str, int] = {}
        self._series = {name: Recorder() for name in ("batches", "inputs", "labels", "sizes")}

    @property
    def loaded(self) -> bool:
        """Whether the data in use was delivered lately, and not, say, loaded once and sliced."""
        return self._since_delivery <= _PREFETCHED or bool(self._pending)

    def deliver(self, batch: object, *, marked: bool) -> None:
        self.settle()
        fields, examples = [], 0
        try:
            for path, leaf in leaves(batch):
                shape = getattr(leaf, "shape", (len(leaf),) if type(leaf) is list else ())
                digest = digest_leaf(leaf, self.digest_tensor)
                fields.append((path, getattr(leaf, "dtype", None), shape, digest))
                examples = examples or (shape[0] if shape else 0)
        except (Opaque, RuntimeError, TypeError, ValueError) as error:
            self.opaque = str(error) if isinstance(error, Opaque) else "an unreadable tensor"
        self.fresh = True
        self._pending.append((examples or 1, fields))
        self._know(fields)
        self.marked += marked
        if marked or len(self._pending) > _MOST_PENDING:
            self.commit()

    def model_called(self, *, training: bool) -> None:
        self._evaluated = not training
        self.fresh = False

    def settle(self) -> bool:
        """Forget the pending batches if a model was only evaluated on them, and say if so."""
        evaluated, self._evaluated = self._evaluated, False
        if evaluated:
            self._pending.clear()
        return evaluated

    def commit(self) -> None:
        """Take the pending batches as training data."""
        if self._pending:
            self.delivers = True
            self._since_delivery = 0
            self._examples += sum(examples for examples, _ in self._pending)
            self._batches_due += self._pending
            self._pending.clear()
            if len(self._batches_due) >= _QUEUED:
                self._record()

    def resembles_batch(self, tensor: Any) -> bool:
        """Whether `tensor` could be a part of a recent batch, edited."""
        return (_dtype_name(tensor.dtype), tensor.numel()) in self._kinds

    def use(self, tensor: Any, *, label: bool) -> None:
        digest = self.digest_tensor(tensor)
        self.used = True
        if not (label or self._pass_examples):
            self._pass_examples = tensor.shape[0] if tensor.ndim else 1
        used = self._labels if label else self._inputs
        if type(digest) is int and (
            digest in self._known or digest in self._known_before or digest in self._inputs_seen
        ):
            return
        if type(digest) is int:
            self._inputs_seen.add(digest)
        used.append(digest)
        if len(used) > _MOST_PENDING:
            used[:] = [_combine(self.fetch(used))]
            self._inputs_seen.clear()

    def backward(self) -> None:
        self.commit()
        if not self.loaded:
            self._examples += self._pass_examples
        self._pass_examples = 0
        self._evaluated = False

    def update(self) -> None:
        examples = self._examples
        self._series["sizes"].add(examples, lambda: {"examples": f"{examples:,}"})
        self._total += examples
        self._since_delivery += 1
        self._examples = 0
        self._updates_due.append((self._inputs, self._labels))
        self._inputs, self._labels = [], []
        self._inputs_seen.clear()
        if len(self._updates_due) >= _QUEUED:
            self._record()

    def data(self) -> Data:
        self._record()
        series = {name: recorder.series() for name, recorder in self._series.items()}
        fields = {name: f"{digest >> 32:08x}" for name, digest in self._fields.items()}
        examples = self._total if series["sizes"].length else self._examples
        return Data(fields=fields, examples=examples, **series)

    def _know(self, fields: list[_Field]) -> None:
        """Remember recent tensors. A trainer may fetch many batches before it uses the first."""
        if len(self._known) > _MOST_PENDING:
            self._known_before, self._known = self._known, set()
        if len(self._kinds) > _MOST_PENDING:
            self._kinds.clear()
        for _, dtype, shape, digest in fields:
            if type(digest) is int:
                self._known.add(digest)
            self._kinds.add(_kind(dtype, shape))

    def _record(self) -> None:
        due = [field[3] for _, fields in self._batches_due for field in fields]
        due += [digest for used in self._updates_due for part in used for digest in part]
        digests = iter(self.fetch(due))
        for _, fields in self._batches_due:
            parts = []
            for path, dtype, shape, _ in fields:
                part = next(digests) ^ _digest_layout(dtype, shape)
                parts.append(part)
                if path in self._fields or len(self._fields) < _MOST_FIELDS:
                    self._fields[path] = _combine([self._fields.get(path, 0), part])
            self._series["batches"].add(_combine(parts))
        for used in self._updates_due:
            for name, given in zip(("inputs", "labels"), used, strict=True):
                self._series[name].add(_combine([next(digests) for _ in given]))
        self._batches_due.clear()
        self._updates_due.clear()


def _combine(digests: list[int]) -> int:
    combined = 0
    for digest in digests:
        combined = (combined * 0x9E3779B97F4A7C15 + digest) & _MASK
    return combined


@lru_cache(maxsize=64)
def _dtype_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


@lru_cache(maxsize=1024)
def _kind(dtype: object, shape: tuple[int, ...]) -> tuple[str, int]:
    return _dtype_name(dtype), math.prod(shape)


@lru_cache(maxsize=1024)
def _digest_layout(dtype: object, shape: tuple[int, ...]) -> int:
    return digest_text(f"{_dtype_name(dtype)} {tuple(shape)}")
