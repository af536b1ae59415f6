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
from ablagate.observe.digests import (
    BASE,
    Digest,
    Opaque,
    digest_leaf,
    digest_text,
    finished,
    leaves,
)

QUEUED = 256
"""Batches or updates that wait to be recorded."""
_PREFETCHED = 8
"""Updates that may pass between a batch's delivery and its use."""
_MOST_HELD = 4096
_MOST_FIELDS = 8
_MASK = 2**64 - 1

_Batch = list[tuple[str | int, Any, Any, Digest]]
"""The path, dtype, shape and digest of each field."""
INPUT, LABEL, OTHER, NOISE = range(4)
Use = tuple[Digest, int, tuple[Any, int, int] | None]
"""A digest and its role; and, if that role needs it to resemble a delivered field, its dtype, its
number of elements and its role otherwise."""


class DataLog:
    def __init__(self) -> None:
        self.tensor_type: Any = None
        self.digest_tensor: Callable[[Any], Digest] = id
        self.before_delivery: Callable[[], None] | None = None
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
        self.walk: object = None
        """Equal for the batches of one walk through a loader."""
        self.source = self.loading = ""
        self.generates = False
        """Whether models are given data as well as noise, which is then no data itself."""
        self.uses: list[Use] = []
        self.passes: list[list[Use]] = []
        """The uses of this update's earlier backward passes."""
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
        self._updates_due: list[tuple[int, list[list[Use]], int]] = []
        """Each update's examples, its uses, and the batches due by its end."""
        self._fields: dict[str | int, int] = {}
        self._field_digests: dict[int, str | int] = {}
        self._input_field: str | int | None = None
        self._series = {
            name: Recorder() for name in ("batches", "inputs", "labels", "others", "sizes", "fed")
        }

    def deliver(self, batch: Any, *, marked: bool) -> None:
        if self.before_delivery:
            self.before_delivery()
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
        self.delivers, self.recent, self.source = True, _PREFETCHED, self.source or self.loading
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
        self._updates_due.append((self.examples, self.passes, len(self._batches_due)))
        self.examples, self.passes = 0, []
        self.recent -= 1

    def trim(self) -> None:
        """Keep memory small, however many calls and passes come before the next update."""
        if len(self.uses) > _MOST_HELD or len(self.passes) > _MOST_HELD:
            self.record()
            passes = [*self.passes, self.uses]
            digests = finished([use[0] for uses in passes for use in uses])
            given = self._used(passes, iter(digests))[0]
            self.passes, self.uses = [[(one, role, None) for role, one in enumerate(given)]], []

    def record(self) -> None:
        delivered = iter(finished([field[3] for one in self._batches_due for field in one]))
        used = iter(
            finished([use[0] for _, each, _ in self._updates_due for uses in each for use in uses])
        )
        batches, inputs, labels, others, sizes, fed = self._series.values()
        done = 0
        for examples, passes, due in self._updates_due:
            for fields in self._batches_due[done:due]:
                batches.add(self._delivered(fields, delivered))
            given, seen, whole = self._used(passes, used)
            done, self._ahead, self._known = due, self._known - seen, set()
            inputs.add(given[INPUT])
            labels.add(given[LABEL])
            others.add(given[OTHER])
            sizes.add(examples, _describe_size)
            fed.add(whole if done or batches.length else 0)
            self._total += examples
        if len(self._known) > _MOST_HELD:
            self._known.clear()
        for fields in self._batches_due[done:]:
            batches.add(self._delivered(fields, delivered))
        self._batches_due.clear()
        self._updates_due.clear()

    def data(self) -> Data:
        self.record()
        series: dict[str, Any] = {
            name: recorder.series() for name, recorder in self._series.items()
        }
        fields = {str(name): f"{digest >> 32:08x}" for name, digest in self._fields.items()}
        examples = self._total if series["sizes"].length else self.examples
        return Data(
            fields=fields,
            label_kind=" ".join(sorted(self._label_kind)),
            examples=examples,
            input_field=str(self._input_field),
            source=self.source,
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
        if self._input_field is None and fields:
            self._input_field = max(fields, key=lambda field: math.prod(field[2]))[0]
        for path, dtype, shape, _ in fields:
            digest = next(digests)
            kind, layout = _layout(dtype, shape)
            self._known.add(digest)
            if not self.used:
                self._field_digests = {
                    **dict(list(self._field_digests.items())[-64:]),
                    digest: path,
                }
            if len(self._kinds) < 16 * _MOST_HELD:
                self._kinds.add(kind)
            digest ^= layout
            combined = _chain(combined, digest)
            if path in self._fields or len(self._fields) < _MOST_FIELDS:
                self._fields[path] = _chain(self._fields.get(path, 0), digest)
        return combined

    def _used(
        self, passes: list[list[Use]], digests: Iterator[int]
    ) -> tuple[list[int], set[int], int]:
        """By role, the digest of what was not just delivered; every digest; and one of it all."""
        combined, seen, whole = [0, 0, 0], set(), 0
        uses = passes[0] if len(passes) == 1 else self._joined(passes, digests)
        for held, role, layout in uses:
            digest = next(digests) if len(passes) == 1 else held
            if digest in seen or (role == NOISE and self.generates):
                continue
            if not self.used:
                self.used = True
                self._input_field = self._field_digests.get(digest, self._input_field)
            seen.add(digest)
            if role != OTHER:
                whole = _chain(whole, digest)
            if digest in self._known or digest in self._ahead:
                continue
            role %= NOISE
            if layout and (kind := _layout(layout[0], (layout[1],))[0]) not in self._kinds:
                role = layout[2]
                if role == LABEL and not self._series["labels"].length:
                    self._label_kind.add(kind[0])
            combined[role] = _chain(combined[role], digest)
        return combined, seen, whole

    def _joined(self, passes: list[list[Use]], digests: Iterator[int]) -> list[Use]:
        """The uses of several passes, as those of one pass over all their examples."""
        slots: dict[tuple[int, int], list[tuple[int, Use]]] = {}
        for uses in passes:
            counts, seen = [0, 0, 0, 0], set()
            for use in uses:
                if (digest := next(digests)) not in seen or use[1] == LABEL:
                    seen.add(digest)
                    counts[use[1]] += 1
                    slots.setdefault((use[1], counts[use[1]]), []).append((digest, use))
        joined: list[Use] = []
        for (role, place), pieces in slots.items():
            held, _, layout = pieces[0][1]
            # A constant that has no row for each example, such as a causal mask, only recurs.
            recurs = (
                role != LABEL
                and place > 1
                and _rows(held) != _rows(next(iter(slots.values()))[0][1][0])
            )
            whole = words = 0
            for digest, (held, _, _) in pieces[:1] if recurs and _alike(pieces) else pieces:
                whole = (whole + digest * pow(BASE, words, 2**64)) & _MASK
                words += held[1] * held[2] if type(held) is tuple else 1
            if all(digest in self._known or digest in self._ahead for digest, _ in pieces):
                self._ahead.add(whole)
            if layout and _layout(layout[0], (layout[1],))[0] not in self._kinds:
                layout = (layout[0], sum(use[2][1] for _, use in pieces if use[2]), layout[2])
            joined.append((whole, role, layout))
        return joined


def _rows(digest: Digest) -> int:
    return digest[1] if type(digest) is tuple else 0


def _alike(pieces: list[tuple[int, Use]]) -> bool:
    return len({digest for digest, _ in pieces}) == 1


def _chain(before: int, digest: int) -> int:
    return (before * 0x5851F42D4C957F2D + digest) & _MASK


def _describe_size(examples: int) -> dict[str, str]:
    return {"examples": f"{examples:,}"}


@lru_cache(maxsize=1024)
def _layout(dtype: object, shape: tuple[int, ...]) -> tuple[tuple[str, int], int]:
    """What a reshaped edit of such a field would keep, and a digest of its dtype and shape."""
    name = str(dtype).removeprefix("torch.")
    return (name, math.prod(shape)), digest_text(f"{name} {tuple(shape)}")
