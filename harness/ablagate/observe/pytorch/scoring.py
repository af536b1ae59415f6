"""The rows that models were scored on, and how they stand to the rows that were trained on.

A round is the scoring between two updates. A pass is one walk through a loader or along one tensor,
or else one call. Rows are compared as sets, so their order and the size of batches do not count.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ablagate.evidence.observation import Pass, Scoring
from ablagate.observe.data import QUEUED
from ablagate.observe.digests import Digest
from ablagate.observe.pytorch.models import Model
from ablagate.observe.pytorch.tensors import digest, total
from ablagate.observe.rows import RowSet, Words, read, scrambled

_MOST_IN_ROUND = 1 << 20
_MOST_FUNCTIONS = 24
_SAMPLE = 24


@dataclass(slots=True)
class Scored:
    """One top-level call outside training."""

    update: int
    source: object
    """Equal for the calls of one pass."""
    inputs: Digest | None
    """None if a model made them."""
    model: Model | None = None
    telling: bool = True
    """Whether two rows can be equal only by being the same example, as two ids can."""
    labels: list[tuple[str, Digest]] = field(default_factory=list)
    elements: int = 0
    tokens: int = 0
    dropout: bool = False
    output: Any = 0.0


class _Slices:
    """The source of neighbouring slices of one tensor."""


@dataclass
class _Round:
    update: int = -1
    rows: RowSet = field(default_factory=RowSet)
    passes: dict[tuple[object, bool], list[Words]] = field(default_factory=dict)
    models: set[Model] = field(default_factory=set)
    size: int = 0


class ScoreLog:
    def __init__(self) -> None:
        self.undecided: list[Scored] = []
        """Calls that belong to training if a backward pass comes next, as a teacher's do."""
        self.latest: Scored | None = None
        self.trained: list[tuple[Digest, Digest, int]] = []
        """The inputs of a call that a gradient went through, their labels, and the update."""
        self.functions: set[str] = set()
        self._due: list[Scored] = []
        self._trained, self._examples, self._rows = RowSet(), RowSet(), RowSet()
        self._labels: defaultdict[str, RowSet] = defaultdict(RowSet)
        self._round, self._previous = _Round(), _Round()
        self._recent: list[Words] = []
        self._slice: tuple[tuple[int, int], object] = (0, 0), None
        self._elements = self._tokens = 0
        self._outputs = 0.0
        self._nan = False

    def begin(self, call: Scored, *, certain: bool) -> None:
        if len(self._due) + len(self.undecided) > 4 * QUEUED:
            self.decide()
            self.record()
        self.latest = call
        self.undecided.append(call)
        if certain:
            self.decide()

    def decide(self) -> None:
        self._due += self.undecided
        self.undecided.clear()

    def along(self, batch: Tensor) -> object:
        """The source of a batch from no loader: that of the one before, if it is the next slice."""
        if batch._base is None or batch.is_nested or batch.layout is not torch.strided:
            return object()
        start, (place, source) = int(batch.storage_offset()), self._slice
        source = source if place == (id(batch._base), start) else _Slices()
        self._slice = (id(batch._base), start + batch.numel()), source
        return source

    def retract(self) -> None:
        """The latest call was on the batch in training."""
        if self._due and self._due[-1] is self.latest:
            self._due.pop()

    def returned(self, outputs: Sequence[Tensor]) -> None:
        if self.latest and outputs:
            self.latest.output = total(outputs[0])

    def label(self, tensor: Tensor) -> None:
        """`tensor` was set against a model's output."""
        if (call := self.latest) and len(call.labels) < 8:
            if call.inputs and tensor.ndim == 1 and 0 < len(tensor) == call.elements:
                tensor = tensor.reshape(call.inputs[1], -1)  # One for each token.
            call.labels.append((str(tensor.dtype), digest(tensor)))

    def applied(self, function: str) -> None:
        if len(self.functions) < _MOST_FUNCTIONS:
            self.functions.add(function)

    def new_model(self) -> None:
        """What an earlier model was trained on, as in another fold, this one has not seen."""
        self.record()
        self._trained = RowSet()

    def record(self) -> None:
        if self.trained:
            self._record_trained()
        parts = [one for call in self._due for one in (call.inputs, *(d for _, d in call.labels))]
        rows = iter(read(parts)[1])
        scored: list[Words] = []
        labelled: defaultdict[str, list[Words]] = defaultdict(list)
        for call in self._due:
            self._count(call)
            if (inputs := next(rows)) is not None:
                self._add(call, inputs)
                scored.append(inputs)
            for kind, _ in call.labels:
                labels = next(rows)
                # A state of zeros, whose size follows the model's, says nothing of the data.
                if "float" in kind and not labels.any():
                    continue
                if (paired := self._paired(labels)) is not None:
                    labelled[kind].append(paired)
        if scored:
            self._rows.add(np.concatenate(scored))
        for kind, pairs in labelled.items():
            self._labels[kind].add(np.concatenate(pairs))
        self._due.clear()

    def finish(self, updates: int) -> tuple[Scoring, str, set[Model]]:
        """The scoring, the digest of the examples in training, and the models scored last."""
        self.decide()
        self.record()
        last = self._round
        # Calls that recur at every update, and not after the last, are part of training.
        routine = last.update < updates and last.update == self._previous.update + 1
        passes: dict[tuple[str, bool], Pass] = {}
        for seen, fresh, dropout in () if routine else self._overlaps(last):
            kind: Any = "mixed" if fresh > 0.05 * (seen + fresh) else "trained"
            kind = kind if seen > 0.01 * (seen + fresh) else "fresh"
            before = passes.get((kind, dropout), Pass(kind, 0, 0, dropout))
            passes[kind, dropout] = Pass(kind, before.trained + seen, before.fresh + fresh, dropout)
        scoring = Scoring(
            rows=len(self._rows),
            one_in=1 << self._rows.halvings,
            inputs=self._rows.digest(),
            last=last.rows.least(_SAMPLE),
            labels={kind: rows.digest() for kind, rows in self._labels.items() if len(rows)},
            elements=self._elements,
            tokens=self._tokens,
            outputs=repr(self._outputs) if self._elements else "",
            nan=self._nan,
            functions=tuple(sorted(self.functions)),
            passes=tuple(passes.values()),
            update=max(0, last.update),
            novel_until=self._trained.latest(),
        )
        return scoring, self._examples.digest(), set() if routine else last.models

    def _overlaps(self, scored: _Round) -> Iterator[tuple[int, int, bool]]:
        """For each pass: its rows that were trained on, the rest, and whether dropout was on."""
        for (source, dropout), parts in scored.passes.items():
            rows = np.concatenate([np.empty(0, np.int64), *parts])
            seen, fresh = self._trained.held(rows, scored.update)
            # One tensor may hold the whole training set, and the test set after it.
            if (
                isinstance(source, _Slices)
                and parts[1:]
                and seen >= 0.95 * len(self._trained.keys())
            ):
                yield from ((*self._trained.held(part, scored.update), dropout) for part in parts)
            else:
                yield seen, fresh, dropout

    def _record_trained(self) -> None:
        inputs, labels, updates = zip(*self.trained, strict=True)
        self.trained.clear()
        parts = read((*inputs, *labels))[1]
        rows = np.concatenate(parts[: len(inputs)])
        self._trained.add(rows, np.repeat(updates, [one[1] for one in inputs]))
        self._examples.add(scrambled(rows) + np.concatenate(parts[len(inputs) :]))

    def _count(self, call: Scored) -> None:
        if call.update != self._round.update:
            self._previous, self._round, self._recent = self._round, _Round(call.update), []
        if call.model:
            self._round.models.add(call.model)
        self._elements += call.elements
        self._tokens += call.tokens
        output = float(call.output)
        self._nan |= output != output
        self._outputs += output if abs(output) < float("inf") else 0.0

    def _add(self, call: Scored, rows: Words) -> None:
        current = self._round
        current.rows.add(rows)
        if current.size < _MOST_IN_ROUND:
            current.size += len(rows) + 32
            parts = current.passes.setdefault((call.source, call.dropout), [])
            parts += [rows] * call.telling
            self._recent.append(rows)
        else:
            self._recent = [rows]

    def _paired(self, labels: Words) -> Words | None:
        """Each label with the row that it belongs to: those of the latest call, or latest calls."""
        if not self._recent or not len(labels):
            return None
        parts, count = [], 0
        for part in reversed(self._recent):
            parts.append(part)
            if (count := count + len(part)) >= len(labels):
                break
        if count != len(labels):
            return None
        paired: Words = scrambled(np.concatenate(parts[::-1])) + labels
        return paired
