"""The training data of one process, seen as it is delivered and again as it is used.

A batch from a DataLoader is training data once a backward pass follows it; a marked batch is so at
once. What a model or a loss is then given is recorded only where it is no tensor of the batches
just delivered. So an edit after the loader shows, and so does a batch that is used out of turn.

Only the digests are taken on the spot. The rest waits for many updates, to be done in one go:
that is several times cheaper, and an accelerator is then seldom waited for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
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
INPUT, LABEL, OTHER = range(3)
Use = tuple[Digest, int, tuple[Any, int, int] | None]
"""A digest and its role; and, if that role needs it to resemble a delivered field, its dtype, its
number of elements and its role otherwise."""


class DataLog:
    def __init__(self) -> None:
        self.tensor_type: Any = None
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
        self._label_kind: set[str] = set()
        self._known: set[int] = set()
        """The digests delivered during the update being recorded."""
        self._ahead: set[int] = set()
        """Those of the update before that it did not use, since a trainer may fetch ahead."""
        self._kinds: set[tuple[str, int]] = set()
        self._batches_due: list[_Batch] = []
        self._updates_due: list[tuple[int, list[Use], int]] = []
        """Each update's examples, its uses, and the batches due by its end."""
        self._fields: dict[str | int, int] = {}
        self._series = {
            name: Recorder() for name in ("batches", "inputs", "labels", "others", "sizes")
        }

    def deliver(self, batch: Any, *, marked: bool) -> None:
        if self.evaluated:
            self.settle()
        fields: _Batch = []
        try:
            parts: Any = batch if type(batch) in (list, tuple) else (None,)
            for index, part in enumerate(parts):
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
        self._updates_due.append((self.examples, self.uses, len(self._batches_due)))
        self.examples, self.uses = 0, []
        self.recent -= 1

    def trim(self) -> None:
        """Keep memory small, however many calls come before the next update."""
        if len(self.uses) > _MOST_HELD:
            self.record()
            digests, _ = self._used(self.uses, iter(self.fetch([use[0] for use in self.uses])))
            self.uses = [(digest, role, None) for role, digest in enumerate(digests)]

    def record(self) -> None:
        delivered = iter(self.fetch([field[3] for one in self._batches_due for field in one]))
        used = iter(self.fetch([use[0] for _, uses, _ in self._updates_due for use in uses]))
        batches, inputs, labels, others, sizes = self._series.values()
        done = 0
        for examples, uses, due in self._updates_due:
            for fields in self._batches_due[done:due]:
                batches.add(self._delivered(fields, delivered))
            given, seen = self._used(uses, used)
            done, self._ahead, self._known = due, self._known - seen, set()
            inputs.add(given[INPUT])
            labels.add(given[LABEL])
            others.add(given[OTHER])
            sizes.add(examples, _describe_size)
            self._total += examples
        if len(self._known) > _MOST_HELD:
            self._known.clear()
        for fields in self._batches_due[done:]:
            batches.add(self._delivered(fields, delivered))
        self._batches_due.clear()
        self._updates_due.clear()

    def data(self) -> Data:
        self.record()
        series = {name: recorder.series() for name, recorder in self._series.items()}
        fields = {str(name): f"{digest >> 32:08x}" for name, digest in self._fields.items()}
        examples = self._total if series["sizes"].length else self.examples
        return Data(
            fields=fields,
            label_kind=" ".join(sorted(self._label_kind)),
            examples=examples,
            **series,
        )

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

    def _delivered(self, fields: _Batch, digests: Iterator[int]) -> int:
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

    def _used(self, uses: list[Use], digests: Iterator[int]) -> tuple[list[int], set[int]]:
        """By role, the digest of what was not just delivered; and every digest."""
        combined, seen = [0, 0, 0], set()
        for _, role, layout in uses:
            self.used = True
            digest = next(digests)
            if digest in seen:
                continue
            seen.add(digest)
            if digest in self._known or digest in self._ahead:
                continue
            if layout and (kind := _layout(layout[0], (layout[1],))[0]) not in self._kinds:
                role = layout[2]
                if role == LABEL and not self._series["labels"].length:
                    self._label_kind.add(kind[0])
            combined[role] = _chain(combined[role], digest)
        return combined, seen


def _chain(before: int, digest: int) -> int:
    return (before * 0x9E3779B97F4A7C15 + digest) & _MASK


def _describe_size(examples: int) -> dict[str, str]:
    return {"examples": f"{examples:,}"}


@lru_cache(maxsize=1024)
def _layout(dtype: object, shape: tuple[int, ...]) -> tuple[tuple[str, int], int]:
    """What a reshaped edit of such a field would keep, and a digest of its dtype and shape."""
    name = str(dtype).removeprefix("torch.")
    return (name, math.prod(shape)), digest_text(f"{name} {tuple(shape)}")
