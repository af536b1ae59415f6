"""The evidence as matrices: one column of one arm, by seed and item."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ablagate.evidence.arrays import Array, decoded, is_number, to_numpy
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.data.curves import Curves, Series
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.layouts import ABSENT, Filter, Layout, has_column, place
from ablagate.study.language.expression import Point, Scalar, arm_at
from ablagate.study.plan import MEASURED, Study, TrialKey, Where
from ablagate.study.reads import deciding_labels
from ablagate.study.words import first_few

Kind = Literal["recorded", "logged", "measured"]


class View(NamedTuple):
    """An arm at one point of its sweep."""

    arm: str
    point: Point

    def __str__(self) -> str:
        return arm_at(self.arm, self.point)

    def at(self, seed: int) -> TrialKey:
        return TrialKey(self.arm, self.point, seed)


@dataclass(frozen=True, eq=False)
class Block:
    """The seeds at which an arm recorded the same items."""

    layout: Layout
    seeds: tuple[int, ...]


@dataclass(eq=False)
class Column:
    """A logged or measured value is a column of one row without labels."""

    view: View
    name: str
    kind: Kind
    blocks: tuple[Block, ...]
    frames: Frames = field(repr=False)
    series: Series | None = None
    """Set for a logged value that is taken from a curve."""

    @cached_property
    def values(self) -> tuple[Array, ...]:
        """For each block, seeds by rows. An empty cell is NaN."""
        known = {}
        if self.frames.study.arms[self.view.arm].sequential and not self.series:
            known = self.frames.rows.setdefault((self.view, self.name), {})
        for seed in (seed for block in self.blocks for seed in block.seeds if seed not in known):
            known[seed] = self._trial_values(self.view.at(seed))
        return tuple(np.array([known[seed] for seed in block.seeds]) for block in self.blocks)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and greatest finite values."""
        finite = [v[np.isfinite(v)] if v.dtype.kind == "f" else v for v in self.values]
        finite = [values for values in finite if values.size] or [np.zeros(1)]
        return float(min(v.min() for v in finite)), float(max(v.max() for v in finite))

    @cached_property
    def success(self) -> int | None:
        """For a column of right-or-wrong results, what counts as right: 1, or 100 in percent."""
        low, high = self.span
        top = 100 if high == 100 else 1
        if self.kind == "measured" or not {low, high} <= {0, top}:
            return None
        return None if any(((v > 0) & (v < top)).any() for v in self.values) else top

    def _trial_values(self, key: TrialKey) -> Array:
        trial = self.frames.evidence[key]
        if self.kind == "logged":
            return _one_number(self.series.value(key) if self.series else trial.logs[self.name])
        if self.kind == "measured":
            return _one_number(_measured(trial, self.name))
        assert trial.items is not None
        cells, placed = decoded(trial.items[self.name]), self.frames.placed[key]
        if not is_number(cells.type):
            cells = self._parsed(key, cells)
        values = to_numpy(cells)
        return values if placed.order is None else values[placed.order]

    def _parsed(self, key: TrialKey, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Numbers that a file holds as text, as when another arm's rows have words there."""
        try:
            return cells.cast(pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            placed, texts = self.frames.placed[key], cells.to_pylist()
            order = range(len(texts)) if placed.order is None else placed.order.tolist()
            words = (row for row, at in enumerate(order) if not _reads_as_number(texts[at]))
            row = next(words, 0)
            raise EvidenceError(
                f"{key}: `{self.name}` is {str(texts[order[row]])[:40]!r} at "
                f"{placed.layout.describe(row)}, which is not a number."
            ) from None


class Frames:
    """One study's evidence, laid out once and read column by column."""

    def __init__(self, study: Study, evidence: Evidence):
        self.study = study
        self.evidence = evidence
        tables = {key: trial.items for key, trial in evidence.items() if trial.items}
        deciding = deciding_labels(study)
        spare = sorted(study.labels - deciding)
        self.labels, self.placed = place(tables, [*sorted(deciding), "item"], spare)
        self.curves = Curves(evidence)
        self._scalar = Layout(1, {}, self.labels)
        # What was found at a seed holds at every later look too.
        self.rows: dict[tuple[View, str], dict[int, Array]] = {}
        self.sums: dict[object, dict[int, tuple[Any, ...]]] = {}
        self._kind = cache(lambda key, name: _kind(key, evidence[key], name))
        self._columns: dict[tuple[View, str], Column] = {}

    def of(self, study: Study) -> Frames:
        """The same evidence for a study with fewer seeds, without laying it out again."""
        frames = copy(self)
        frames.study, frames._columns = study, {}
        return frames

    def column(self, view: View, name: str) -> Column:
        """What the trials themselves call `name` comes before what the harness measured."""
        if (view, name) not in self._columns:
            self._columns[view, name] = self._find(view, name)
        return self._columns[view, name]

    def filter(self, where: Where) -> Filter:
        """`where` in codes. `seed` is no column, so it is left out."""
        return tuple(
            (name, frozenset(self.code(name, value) for value in values))
            for name, values in sorted(where.items())
            if name != "seed"
        )

    def code(self, name: str, value: Scalar) -> int:
        return self.labels[name].code(value) if name in self.labels else ABSENT

    def named(self, names: Iterable[str], codes: Iterable[int]) -> dict[str, Scalar]:
        return {name: self.labels[name].value(c) for name, c in zip(names, codes, strict=True)}

    def _find(self, view: View, name: str) -> Column:
        seeds = self.study.arms[view.arm].seeds
        keys = [*map(view.at, seeds)]
        if missing := [key.seed for key in keys if key not in self.evidence]:
            raise EvidenceError(f"{view} has no results for seed {first_few(missing)}.")
        if series := self.curves.series(self.study, keys, name):
            return Column(view, name, "logged", (Block(self._scalar, seeds),), self, series)
        kinds = [self._kind(key, name) for key in keys]
        own: Kind | None = next((k for k in ("recorded", "logged") if k in kinds), None)
        kind: Kind = own or "measured"
        for key, found in zip(keys, kinds, strict=True):
            if found != kind:
                trial = self.evidence[key]
                columns = trial.items.column_names if trial.items else ()
                has = sorted({*trial.logs, *trial.curves, *columns} - {name})
                raise EvidenceError(
                    f"{key} has no {f'{own} ' if own else ''}`{name}`. "
                    f"It has: {first_few(has, 12) or 'nothing'}."
                )
        if kind != "recorded":
            return Column(view, name, kind, (Block(self._scalar, seeds),), self)
        by_layout: dict[Layout, list[int]] = {}
        for key in keys:
            by_layout.setdefault(self.placed[key].layout, []).append(key.seed)
        for layout, (seed, *_) in by_layout.items():
            _check_identity(view.at(seed), layout)
        blocks = tuple(Block(layout, tuple(members)) for layout, members in by_layout.items())
        return Column(view, name, kind, blocks, self)


def _kind(key: TrialKey, trial: TrialEvidence, name: str) -> Kind | None:
    recorded = trial.items is not None and has_column(trial.items, name)
    if recorded and name in trial.logs:
        raise EvidenceError(
            f"{key} has `{name}` both for each item and as a single value without an item. "
            "Rename or remove one of them."
        )
    if recorded:
        return "recorded"
    if name in trial.logs:
        return "logged"
    return None if _measured(trial, name) is None else "measured"


def _measured(trial: TrialEvidence, name: str) -> float | None:
    if name == "seconds":
        return trial.seconds
    return getattr(trial.observation, name, None) if name in MEASURED else None


def _one_number(value: float | None) -> Array:
    fits = isinstance(value, int) and abs(value) < 2**63
    return np.array([value], np.int64 if fits else float)


def _reads_as_number(cell: object) -> bool:
    try:
        float(str(0 if cell is None else cell))
    except ValueError:
        return False
    return True


def _check_identity(key: TrialKey, layout: Layout) -> None:
    if "item" in layout.codes and (layout.codes["item"] == layout.labels["item"].empty).any():
        raise EvidenceError(f"{key} has a row with no `item`.")
    if layout.repeated is None:
        return
    advice = "If a label tells them apart, name it in the study: in `macro`, `each` or `where`."
    if "item" in layout.codes:
        raise EvidenceError(f"{key}: {layout.describe(layout.repeated)} is repeated. {advice}")
    raise EvidenceError(
        f"{key} has repeated rows and no `item` column to tell them apart. {advice}"
    )
