"""One mean, ratio, sum or count of one arm on one set of items.

A reading is exact: a fraction at each seed, and their mean or median. It also knows how much each
item influences it, which is all that an interval needs.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.data.errors import EvidenceError, NotFinite, spelled
from ablagate.judging.data.exact import cell_sums, exact_mean, exact_sums, rounding
from ablagate.judging.data.frames import Block, Column, Frames, View
from ablagate.judging.data.layouts import Filter, Layout
from ablagate.study.plan import Metric, TrialKey
from ablagate.study.reads import column_names
from ablagate.study.words import first_few


@dataclass(frozen=True)
class Scope:
    """Which rows and seeds to read."""

    allowed: Filter = ()
    seeds: frozenset[int] | None = None
    """None is all of them. An arm with a single seed stands for every seed."""
    across: frozenset[str] = frozenset()
    """Labels across which an item is the same item, because a term fixes them."""

    def narrowed(self, allowed: Filter, seeds: Iterable[int] | None = None) -> Scope:
        kept = self.seeds if seeds is None else frozenset(seeds)
        if kept is not None and self.seeds is not None:
            kept &= self.seeds
        return Scope(self.allowed + allowed, kept, self.across)


@dataclass(eq=False)
class Part:
    """The share of a reading that lies in one block."""

    layout: Layout
    seeds: tuple[int, ...]
    rows: Array
    cohort: Array
    """For each row, its cohort under `macro`."""
    cohorts: list[tuple[int, ...]]
    matrices: list[Array] = field(default_factory=list)
    """The block's whole numerator and, for a ratio, denominator."""
    members: list[int] | slice = field(default_factory=lambda: slice(None))
    """Where `seeds` lie in the matrices."""
    cells: Array = field(init=False)
    """By seed and cohort, the mean or ratio."""
    sizes: Array = field(init=False)
    """By seed and cohort, what the numerator's sum is divided by."""

    def values(self, which: int) -> Array:
        """Seeds by rows, of the numerator (0) or the denominator (1)."""
        matrix = self.matrices[which][self.members]
        first, last = self.rows[0], self.rows[-1]
        if last - first + 1 == len(self.rows):
            return matrix[:, first : last + 1]
        return matrix.take(self.rows, axis=1)

    def only(self, places: list[int]) -> Part:
        """The part for the seeds at these places among its own."""
        members = places if isinstance(self.members, slice) else [self.members[at] for at in places]
        seeds = tuple(self.seeds[at] for at in places)
        return Part(
            self.layout, seeds, self.rows, self.cohort, self.cohorts, self.matrices, members
        )

    def by_row(self, cells: Array) -> Array:
        """A value by seed and cohort, as one that broadcasts over the rows."""
        return cells if len(self.cohorts) == 1 else cells.take(self.cohort, axis=1)


class Reading:
    """Built once for each metric, arm and scope, so readings are equal only if identical."""

    def __init__(self, frames: Frames, view: View, metric: Metric, total: str | None, scope: Scope):
        self.view, self.metric, self.total, self.across = view, metric, total, scope.across
        self.columns = [frames.column(view, name) for name in column_names(metric)]
        self.kind = self.columns[0].kind
        if len({column.kind == "recorded" for column in self.columns}) > 1:
            raise EvidenceError(f"`{metric.name}` of {view} is a ratio of items to a single value.")
        self.parts = list(self._parts(frames, scope))
        self._check_cohorts(frames)
        known = frames.sums.setdefault((view, metric.name, total, scope.allowed), {})
        if any(column.series for column in self.columns):
            known = {}  # what a curve gives at one seed may depend on the other seeds
        for part in self.parts:
            if new := [index for index, seed in enumerate(part.seeds) if seed not in known]:
                known |= self._summed(part if len(new) == len(part.seeds) else part.only(new))
            if total != "count":
                part.cells, part.sizes = (
                    np.array([known[s][i] for s in part.seeds]) for i in (1, 2)
                )
        seeds = sorted(seed for part in self.parts for seed in part.seeds)
        self.by_seed: dict[int, Fraction] = {seed: known[seed][0] for seed in seeds}
        values = list(self.by_seed.values())
        self.value: Fraction = statistics.median(values) if self.is_median else exact_mean(values)

    @property
    def is_median(self) -> bool:
        return self.metric.seeds == "median" and len(self.by_seed) > 2

    @cached_property
    def sampled(self) -> bool:
        """Whether it rests on a sample of items, as a logged value or a cohort's total does not."""
        many = ("item" in part.layout.codes and len(part.rows) > 1 for part in self.parts)
        return self.total != "count" and all(many)

    @property
    def counted(self) -> bool:
        """Whether it can be the same at every seed without the seed having been ignored."""
        return self.total == "count" or self.kind == "measured"

    @cached_property
    def success(self) -> float | None:
        """For a share of right answers, its value when every answer is right."""
        top = self.columns[0].success
        if top is None or self.total == "count":
            return None
        if self.metric.ratio:
            within = ((part.values(0) <= part.values(1)).all() for part in self.parts)
            return 1 if self.columns[1].success == top and all(within) else None
        return top * self.multiplier

    @cached_property
    def span(self) -> tuple[float, float]:
        """The least and most that it could be, were every item at an extreme of its column."""
        if self.success is not None:
            return 0, self.success
        if self.metric.ratio or self.total == "count":
            return float(self.value), float(self.value)
        low, high = self.columns[0].span
        return low * self.multiplier, high * self.multiplier

    @cached_property
    def rounding(self) -> float:
        """How far the stored numbers may have moved it."""
        moved = 0.0
        for part in self.parts if self.total != "count" else ():
            errors = [
                cell_sums(rounding(part.values(which)), part.cohort, len(part.cohorts))
                for which in range(len(self.columns))
            ]
            error = errors[0] + (np.abs(part.cells) * errors[1] if errors[1:] else 0)
            moved += float((error / np.abs(part.sizes)).mean(axis=1).sum())
        return moved * self.multiplier / len(self.by_seed)

    def influence(self, part: Part, lone: Array, scale: Array) -> Array:
        """Seeds by rows: each row's first-order share of the reading's error, times `scale`.

        A `lone` cohort has one unit and no spread of its own: its distance from the rest counts.
        """
        centre = np.where(lone, part.cells.mean(axis=1, keepdims=True), part.cells)
        expected = (
            part.by_row(centre) * part.values(1) if self.metric.ratio else part.by_row(centre)
        )
        sizes = part.sizes if self.metric.ratio else part.sizes[:1]
        influence: Array = part.values(0) - expected
        if self.total != "sum":
            scale = scale / part.by_row(sizes * len(part.cohorts))
        influence *= scale
        return influence

    @property
    def multiplier(self) -> int:
        """How far it moves if every item moves by 1."""
        return max(len(part.rows) for part in self.parts) if self.total == "sum" else 1

    def _parts(self, frames: Frames, scope: Scope) -> Iterator[Part]:
        column, metric = self.columns[0], self.metric
        if self.kind != "recorded":
            if set(metric.where) - {"seed"} or set(metric.macro) - {"seed"} or metric.cluster:
                raise EvidenceError(
                    f"`{metric.name}` picks or groups items, but `{column.name}` of {self.view} "
                    "is a single value."
                )
            scope = Scope((), scope.seeds)
        macro = tuple(name for name in metric.macro if name != "seed")
        for index, block, seeds in blocks_in(column, scope):
            key = self.view.at(seeds[0])
            rows = rows_in(frames, key, block.layout, scope.allowed)
            require_labels(key, block.layout, rows, [*macro, *filter(None, [metric.cluster])])
            part = Part(block.layout, seeds, rows, *block.layout.split(macro, rows))
            if seeds != block.seeds:
                part.members = [block.seeds.index(seed) for seed in seeds]
            if self.total != "count" or _holds_numbers(column):
                part.matrices = [each.values[index] for each in self.columns]
            yield part

    def _check_cohorts(self, frames: Frames) -> None:
        if not self.parts:
            raise EvidenceError(f"{self.view} has none of the seeds that `where` names.")
        require_same_cohorts(frames, [self])

    def _summed(self, part: Part) -> dict[int, tuple[Any, ...]]:
        """For each of the part's seeds: the value there, and its rows of `cells` and `sizes`."""
        matrices = [self._finite(part, which) for which in range(len(part.matrices))]
        if self.total == "count":
            return dict.fromkeys(part.seeds, (Fraction(len(part.rows)),))
        count = len(part.cohorts)
        top, *bottom = (exact_sums(values, part.cohort, count) for values in matrices)
        sizes = bottom[0] if bottom else np.bincount(part.cohort).astype(object)[None]
        if bottom and len(zero := np.argwhere(sizes == 0)):
            seed, cohort = zero[0]
            row = int(part.rows[np.argmax(part.cohort == cohort)])
            place = f" in the cohort of {part.layout.describe(row)}" if count > 1 else ""
            raise EvidenceError(
                f"{self.view.at(part.seeds[seed])}: `{self.metric.name}` divides by zero, "
                f"because `{self.columns[1].name}` sums to 0{place}."
            )
        cells = top / sizes
        if bottom:
            cells = np.vectorize(_shortened, otypes=[object])(cells)
        values = top[:, 0] if self.total == "sum" else cells.sum(axis=1) / count
        rows = zip(
            values, *np.broadcast_arrays(cells.astype(float), sizes.astype(float)), strict=True
        )
        return dict(zip(part.seeds, rows, strict=True))

    def _finite(self, part: Part, which: int) -> Array:
        values = part.values(which)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            seed, row = np.argwhere(~np.isfinite(values))[0]
            state = "empty or NaN" if np.isnan(values[seed, row]) else "infinite"
            place = f" at {part.layout.describe(part.rows[row])}" if part.layout.codes else ""
            key, name = self.view.at(part.seeds[seed]), self.columns[which].name
            raise NotFinite(f"{key}: `{name}` is {state}{place}.")
        return values


def blocks_in(column: Column, scope: Scope) -> Iterator[tuple[int, Block, tuple[int, ...]]]:
    """Each block that holds seeds of `scope`: its index, itself and those seeds."""
    single = len(column.blocks) == len(column.blocks[0].seeds) == 1
    for index, block in enumerate(column.blocks):
        seeds = block.seeds
        if scope.seeds is not None and not single:
            seeds = tuple(sorted(scope.seeds.intersection(seeds)))
        if seeds:
            yield index, block, seeds


def rows_in(frames: Frames, key: TrialKey, layout: Layout, allowed: Filter) -> Array:
    """The rows of the trial `key` that pass: at least one."""
    require_labels(key, layout, np.arange(0), [name for name, _ in allowed])
    rows = layout.rows(allowed)
    if not len(rows):
        wanted = " and ".join(
            f"{name}={'|'.join(str(frames.labels[name].value(code)) for code in sorted(codes))}"
            for name, codes in allowed
        )
        raise EvidenceError(
            f"{key}: 0 of its {layout.size} items have {wanted}; expected 1 or more."
        )
    return rows


def require_labels(key: TrialKey, layout: Layout, rows: Array, names: Iterable[str]) -> None:
    """Every one of `rows` has a value under each of `names`."""
    for name in names:
        if name not in layout.codes:
            raise EvidenceError(f"{key} has no `{name}` column to pick or group its items by.")
        if len(empty := rows[layout.codes[name][rows] == layout.labels[name].empty]):
            raise EvidenceError(f"{key}: `{name}` is empty at {layout.describe(empty[0])}.")


def require_same_cohorts(frames: Frames, readings: list[Reading]) -> None:
    """Macro means over different cohorts would be different metrics."""
    metric = readings[0].metric
    macro = [name for name in metric.macro if name != "seed"]
    parts = [(reading, part) for reading in readings for part in reading.parts]
    expected = {cohort for _, part in parts for cohort in part.cohorts}
    for reading, part in parts:
        if missing := sorted(expected.difference(part.cohorts)):
            names = (frames.named(macro, codes) for codes in missing)
            raise EvidenceError(
                f"{reading.view.at(part.seeds[0])} has {len(part.cohorts)} of the {len(expected)} "
                f"cohorts of `{metric.name}`. Missing: {first_few(map(spelled, names))}."
            )


def _holds_numbers(column: Column) -> bool:
    """`count` takes a column of text as well."""
    try:
        return bool(column.values)
    except EvidenceError:
        return False


def _shortened(ratio: Fraction) -> Fraction:
    """Ratios of sums of floats have long denominators that would multiply when added.

    Such floats are not exact to begin with, and their `rounding` covers this one.
    """
    return Fraction(float(ratio)) if ratio.denominator > 2**64 else ratio
