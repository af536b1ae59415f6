"""The training data of one process, seen as it is delivered and again as it is used.

A batch from a DataLoader is training data once a backward pass follows it; a marked batch is so at
once. What a model or a loss is then given is recorded only where it is none of the delivered
tensors, so that an edit after the loader shows, and the same data twice does not.

Only the digests are taken on the spot. The rest waits for many updates, to be done in one go:
that is several times cheaper, and an accelerator is then seldom waited for.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from ablagate.evidence.observation import Data
from ablagate.evidence.series import Recorder
from ablagate.observe.digests import Digest, Opaque, digest_leaf, digest_text, leaves

QUEUED = 256
"""Batches or updates that wait to be recorded."""
_PREFETCHED = 8
"""Updates that may pass between a batch's delivery and its use."""
_MOST_HELD = 4096
_MOST_FIELDS = 8
_MASK = 2**64 - 1

_Batch = list[tuple[str | int, Any, Any, Digest]]
"""The path, dtype, shape and digest of each field."""
Use = tuple[Digest, bool, Any]
"""A digest; whether of a label; and its dtype and shape, if it counts only as a field's edit."""


class DataLog:
    def __init__(self) -> None:
        self.tensor_type: type | None = None
        self.digest_tensor: Callable[[Any], Digest] = id
        self.fetch: Callable[[list[Digest]], list[int]] = list
        """Turns digests that lie on an accelerator into ints, with one wait."""
        self.opaque: str | None = None
        self.delivers = False
        """Whether any training batch came from a loader or was marked."""
        self.marking = False
        self.marked = 0
        self.fresh = False
        """A batch has been delivered, and no model has been called since."""
        self.evaluated = False
        """The latest model call was not one of training."""
        self.pending: list[_Batch] = []
        self.recent = 0
        """For how many more updates the data in use counts as delivered."""
        self.uses: list[Use] = []
        self.examples = 0
        self.used = False
        self._total = 0
        self._known: set[int] = set()
        self._known_before: set[int] = set()
        self._kinds: set[tuple[str, int]] = set()
        self._batches_due: list[_Batch] = []
        self._updates_due: list[tuple[int, list[Use]]] = []
        self._fields: dict[str | int, int] = {}
        self._series = {name: Recorder() for name in ("batches", "inputs", "labels", "sizes")}

    def deliver(self, batch: Any, *, marked: bool) -> None:
        if self.evaluated:
            self.settle()
        fields: _Batch = []
        try:
            for index, part in enumerate(batch if type(batch) in (list, tuple) else (None,)):
                if type(part) is not self.tensor_type:
                    fields = self._read(batch)
                    break
                fields.append((index, part.dtype, part.shape, self.digest_tensor(part)))
        except (Opaque, RuntimeError, TypeError, ValueError) as error:
            self.opaque = str(error) if isinstance(error, Opaque) else "an irregular array"
        self.fresh = True
        self.pending.append(fields)
        self.marked += marked
        if marked or len(self.pending) > _MOST_HELD:
            self.commit()

    def settle(self) -> bool:
        """Forget the pending batches if a model was only evaluated on them, and say if so."""
        evaluated, self.evaluated = self.evaluated, False
        if evaluated:
            self.pending.clear()
        return evaluated

    def commit(self) -> None:
        """Take the pending batches as training data."""
        self.delivers, self.recent = True, _PREFETCHED
        for fields in self.pending:
            for field in fields:
                if field[2]:
                    self.examples += field[2][0]
                    break
            else:
                self.examples += 1
        self._batches_due += self.pending
        self.pending.clear()
        if len(self._batches_due) > _MOST_HELD:
            self.record()

    def update(self) -> None:
        self._updates_due.append((self.examples, self.uses))
        self.examples, self.uses = 0, []
        self.recent -= 1

    def trim(self) -> None:
        """Keep memory small, however many calls come before the next update."""
        if len(self.uses) > _MOST_HELD:
            self.record()
            digests = self._used(self.uses, iter(self.fetch([use[0] for use in self.uses])))
            self.uses = [(digests[0], False, None), (digests[1], True, None)]

    def record(self) -> None:
        due = [field[3] for fields in self._batches_due for field in fields]
        due += [use[0] for _, uses in self._updates_due for use in uses]
        digests = iter(self.fetch(due))
        if len(self._known) > _MOST_HELD:
            self._known_before, self._known = self._known, set()
        batches, inputs, labels, sizes = self._series.values()
        for fields in self._batches_due:
            batches.add(self._delivered(fields, digests))
        for examples, uses in self._updates_due:
            given = self._used(uses, digests)
            inputs.add(given[0])
            labels.add(given[1])
            sizes.add(examples, _describe_size)
            self._total += examples
        self._batches_due.clear()
        self._updates_due.clear()

    def data(self) -> Data:
        self.record()
        series = {name: recorder.series() for name, recorder in self._series.items()}
        fields = {str(name): f"{digest >> 32:08x}" for name, digest in self._fields.items()}
        examples = self._total if series["sizes"].length else self.examples
        return Data(fields=fields, examples=examples, **series)

    def _read(self, batch: object) -> _Batch:
        return [
            (
                path,
                getattr(leaf, "dtype", None),
                getattr(leaf, "shape", (len(leaf),) if type(leaf) is list else ()),
                digest_leaf(leaf, self.digest_tensor),
            )
            for path, leaf in leaves(batch)
        ]

    def _delivered(self, fields: _Batch, digests: Any) -> int:
        combined = 0
        for path, dtype, shape, _ in fields:
            digest = next(digests)
            kind, layout = _layout(dtype, shape)
            self._known.add(digest)
            if len(self._kinds) < 16 * _MOST_HELD:
                self._kinds.add(kind)
            digest ^= layout
            combined = _chain(combined, digest)
            if path in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields[path] = _chain(self._fields.get(path, 0), digest)
        return combined

    def _used(self, uses: list[Use], digests: Any) -> list[int]:
        """The digests of the inputs and of the labels that were not delivered, each once."""
        combined, seen = [0, 0], set()
        for _, label, layout in uses:
            self.used = True
            digest = next(digests)
            if digest in self._known or digest in seen or digest in self._known_before:
                continue
            if layout is None or _layout(*layout)[0] in self._kinds:
                seen.add(digest)
                combined[label] = _chain(combined[label], digest)
        return combined


def _chain(before: int, digest: int) -> int:
    return (before * 0x9E3779B97F4A7C15 + digest) & _MASK


def _describe_size(examples: int) -> dict[str, str]:
    return {"examples": f"{examples:,}"}


@lru_cache(maxsize=1024)
def _layout(dtype: object, shape: tuple[int, ...]) -> tuple[tuple[str, int], int]:
    """What a reshaped edit of such a field would keep, and a digest of its dtype and shape."""
    name = str(dtype).removeprefix("torch.")
    return (name, math.prod(shape)), digest_text(f"{name} {tuple(shape)}")
