"""How much a weighted sum of readings varies from seed to seed and from item to item.

Each row's influence is summed into one table of seeds by units, so whatever the arms share cancels.
A unit is an item or, with `cluster`, a cluster. It has no influence at a seed that did not see it,
which lets one formula serve whether the seeds share all, some or none of their items.

Only elementwise operations and plain sums are used, never BLAS, whose rounding varies by machine.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.estimates import Slope
from ablagate.judging.data.exact import cell_sums, numerators
from ablagate.judging.data.readings import Part, Reading

Sample = tuple[Slope, Sequence[int]]
"""Readings whose runs belong together seed by seed, and those seeds."""
OneUnit = Callable[[Array, Array], bool]
"""Given each row's id and influence, whether the rows of one id make one unit."""


@dataclass(frozen=True)
class ItemSpread:
    """Variances are those of the estimate, not of one item."""

    variance: float
    """With these seeds held fixed: the variance of the units' means, over their number."""
    shared: float
    """The part of it that every seed has in common, which more seeds would not shrink."""
    df: float
    """Zero if there is a single unit, and so no measure of the spread."""
    skew: float
    """The third central moment of the estimate over its variance."""
    units: dict[Reading, float] = field(default_factory=dict)
    """For each reading, the number of equal units that it is worth."""
    fewest: dict[Reading, float] = field(default_factory=dict)
    """The same, were every cohort as small as its smallest."""
    silent: bool = False
    """No unit has any influence, as when two arms agree on every item."""
    recurring: bool = False
    """Ids that recur under several labels were taken as one unit each."""


@dataclass(frozen=True)
class _Weights:
    """How the rows of one part weigh in their units."""

    keys: Array
    lone: Array
    inflation: Array
    df: float
    units: float
    fewest: float


def seeds_of(readings: Sequence[Reading]) -> tuple[int, ...]:
    """The seeds that the readings share. One with a single seed stands for them all."""
    many = {tuple(reading.by_seed) for reading in readings if len(reading.by_seed) > 1}
    if len(many) > 1:
        raise EvidenceError("Its terms are read at different seeds.")
    return many.pop() if many else tuple(readings[0].by_seed)


def seed_deviations(slope: Slope, seeds: Sequence[int]) -> Array:
    """How far the sum lies, at each seed, from its mean over seeds. Medians are left out."""
    totals, common = [0] * len(seeds), 1
    for reading, coefficient in slope.items():
        if len(reading.by_seed) > 1 and not reading.is_median:
            tops, bottom = numerators(reading.by_seed.values())
            weight, scale = coefficient.as_integer_ratio()
            bottom *= scale
            totals = [
                old * bottom + top * weight * common for old, top in zip(totals, tops, strict=True)
            ]
            common *= bottom
    deviations = np.array([(total - totals[0]) / common for total in totals])
    return np.asarray(deviations - deviations.mean())


def item_spread(samples: Sequence[Sample], one_unit: OneUnit) -> ItemSpread | None:
    """None if nothing rests on a sample of items."""
    samples = [({r: c for r, c in slope.items() if r.sampled}, seeds) for slope, seeds in samples]
    samples = [sample for sample in samples if sample[0]]
    if not (sampled := [reading for slope, _ in samples for reading in slope]):
        return None
    layouts = [part.layout for reading in sampled for part in reading.parts]
    if clusters := sorted({reading.metric.cluster or "" for reading in sampled} - {""}):
        spreads = [_summed_spread(samples, (cluster,))[0] for cluster in clusters]
        return max(spreads, key=lambda spread: spread.variance)
    across = {name for reading in sampled for name in reading.across}
    shared = (name for name in layouts[0].identity if all(name in e.identity for e in layouts))
    names = (*(name for name in shared if name not in across and name != "item"), "item")
    spread, keys, influence = _summed_spread(samples, names)
    radix = layouts[0].labels["item"].radix
    if names[1:] and one_unit((keys % radix).astype(np.intp), influence):
        return replace(_summed_spread(samples, ("item",))[0], recurring=True)
    return spread


def ids_recur(ids: Array, influence: Array) -> bool:
    """Counting an id once is sound whether it is one question asked again or numbering afresh."""
    return bool(np.bincount(ids).max() > 1)


def results_go_together(ids: Array, influence: Array) -> bool:
    """Version 1 counted an id once only if its results went together by three standard errors."""
    cross = np.bincount(ids, influence) ** 2 - np.bincount(ids, influence * influence)
    return bool(cross.sum() > 3 * np.sqrt((cross * cross).sum()))


def _summed_spread(
    samples: Sequence[Sample], names: tuple[str, ...]
) -> tuple[ItemSpread, Array, Array]:
    """Unrelated runs still met the same items, so their mean influences add unit by unit."""
    found = [_spread(slope, seeds, names) for slope, seeds in samples]
    if len(found) == 1:
        return found[0]
    spreads, keys, means = zip(*found, strict=True)
    units, places = np.unique(np.concatenate(keys), return_inverse=True)
    mean = np.bincount(places, np.concatenate(means))
    variance = float((mean * mean).sum())
    spread = ItemSpread(
        variance=variance,
        shared=max(variance - sum(max(each.variance - each.shared, 0) for each in spreads), 0),
        df=min(each.df for each in spreads),
        skew=float((mean * mean * mean).sum()) / variance if variance else 0.0,
        units={reading: count for each in spreads for reading, count in each.units.items()},
        fewest={reading: count for each in spreads for reading, count in each.fewest.items()},
        silent=variance == 0,
    )
    return spread, units, mean


def _spread(
    slope: Slope, seeds: Sequence[int], names: tuple[str, ...]
) -> tuple[ItemSpread, Array, Array]:
    """The spread over the units that `names` define, with each unit's key and mean influence."""
    weights = {p: _weights(reading, p, names) for reading in slope for p in reading.parts}
    keys, totals, squares = [], [], 0.0
    for parts, members in _alike(list(slope), seeds).items():
        units, places = _union([weights[part].keys for part in parts])
        tables = []
        for (reading, weight), part, place in zip(slope.items(), parts, places, strict=True):
            influence = reading.influence(
                part, weights[part].lone, weight * weights[part].inflation
            )
            if len(part.seeds) > 1 and len(members) < len(part.seeds):
                influence = influence[np.searchsorted(part.seeds, members)]
            tables.append(_gathered(influence, place, len(units)))
        table = _summed(tables, len(members))
        keys.append(units)
        totals.append(table.sum(axis=0))
        squares += float(np.square(table, out=table).sum())

    units, places = _union(keys)
    total = np.zeros(len(units))
    for influence, place in zip(totals, places, strict=True):
        total[slice(None) if place is None else place] += influence
    count = len(seeds)
    mean = total / count
    variance = float((mean * mean).sum())
    between_seeds = (variance * count * count - squares) / (count * (count - 1) or 1)
    reuse = sum(len(each) for each in keys) / len(keys) / len(units)
    spread = ItemSpread(
        variance=variance,
        shared=max(between_seeds, 0.0) if count > 1 else variance,
        df=min(min(each.df for each in weights.values()) / reuse, len(units) - 1),
        skew=float((mean * mean * mean).sum()) / variance if variance else 0.0,
        units={r: min(weights[part].units for part in r.parts) / reuse for r in slope},
        fewest={r: min(weights[part].fewest for part in r.parts) / reuse for r in slope},
        silent=squares == 0,
    )
    return spread, units, mean


def _alike(readings: list[Reading], seeds: Sequence[int]) -> dict[tuple[Part, ...], list[int]]:
    """The seeds, grouped by the part that each reading has at them."""
    homes = [{seed: part for part in each.parts for seed in part.seeds} for each in readings]
    groups: dict[tuple[Part, ...], list[int]] = {}
    for seed in seeds:
        parts = (home.get(seed, each.parts[0]) for home, each in zip(homes, readings, strict=True))
        groups.setdefault(tuple(parts), []).append(seed)
    return groups


def _union(keys: list[Array]) -> tuple[Array, Sequence[Array | None]]:
    """The distinct keys, and where each array's lie among them: None if they are those keys."""
    first = keys[0]
    if all(np.array_equal(first, each) for each in keys[1:]) and (first[1:] > first[:-1]).all():
        return first, [None] * len(keys)
    units, places = np.unique(np.concatenate(keys), return_inverse=True)
    return units, np.split(places, np.cumsum([len(each) for each in keys])[:-1])


def _gathered(influence: Array, place: Array | None, units: int) -> Array:
    return influence if place is None else cell_sums(influence, place, units)


def _summed(tables: list[Array], seeds: int) -> Array:
    """In place, since fresh memory costs more than the sum. A single seed's row serves all."""
    total, *others = sorted(tables, key=len, reverse=True)
    total = total.repeat(seeds, axis=0) if len(total) < seeds else total
    for other in others:
        total += other
    return total


def _weights(reading: Reading, part: Part, names: tuple[str, ...]) -> _Weights:
    """A unit that is a share h of its cohort shows only 1 - h of its variance.

    Restoring that is Bessel's correction when units are equal, and CR2 when they are not. The
    degrees of freedom are Satterthwaite's for units that vary alike: n - 1 for n equal units.
    """
    layout, count = part.layout, len(part.cohorts)
    if all(name in layout.codes for name in names):
        keys = layout.keys(names, part.rows)
    else:  # An arm without the cluster column: its items are units of their own.
        keys = ~layout.keys(layout.identity, part.rows)
    cell, cohort, mass, copies = _cells(reading, part, keys)
    share = mass / np.bincount(cohort, mass * copies)[cohort]
    lone = np.bincount(cohort, share == 1) > 0
    hidden = np.where(lone[cohort], 1 / count if count > 1 else 0, share)
    square = share * share
    concentration = np.bincount(cohort, square * copies)
    df = concentration.sum() ** 2 / (square * square * copies / (1 - hidden)).sum()
    inflation = 1 / np.sqrt(1 - hidden)
    return _Weights(
        keys=keys,
        lone=lone,
        inflation=inflation[cell] if len(inflation) > 1 else inflation,
        df=0.0 if lone.all() and count == 1 else max(float(df), 1.0),
        units=float(count * count / concentration.sum()),
        fewest=float(count / concentration.max()),
    )


def _cells(reading: Reading, part: Part, keys: Array) -> tuple[Array, Array, Array, Array | int]:
    """Each row's cell, and each cell's cohort, mass and number of copies.

    A cell is one unit within one cohort. Where all of a cohort's are alike, one stands for them.
    """
    count = len(part.cohorts)
    if not reading.metric.ratio and (keys[1:] > keys[:-1]).all():
        return part.cohort, np.arange(count), np.ones(count), np.bincount(part.cohort)
    unit = np.unique(keys, return_inverse=True)[1]
    cells, cell = np.unique(unit * count + part.cohort, return_inverse=True)
    size = np.abs(part.values(1)).sum(axis=0, dtype=float) if reading.metric.ratio else None
    return cell, cells % count, np.bincount(cell, size).astype(float), 1
