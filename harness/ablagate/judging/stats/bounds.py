"""One-sided confidence bounds that cover chance in seeds and in items. Closed form throughout.

A bound at `risk` lies on the wrong side of the truth at most about that often. docs/statistics.md
states each rule, and benchmarks/error_rates.py measures how well they hold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import Literal

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.data.estimates import Estimate, Extreme, Quantity, Slope, combined, readings
from ablagate.judging.data.exact import SINGLE_ROUNDING
from ablagate.judging.data.readings import Reading
from ablagate.judging.data.selection import Luck
from ablagate.judging.stats.quantiles import quantile, sign_rank
from ablagate.judging.stats.spread import (
    ItemSpread,
    OneUnit,
    ids_recur,
    item_spread,
    results_go_together,
    seed_deviations,
    seeds_of,
)

Variation = Literal["seeds", "items"]

DIGITS = 7
"""A bound's distance is rounded to these, so that a library's last bits cannot reach a verdict."""

SKEW_EVIDENCE = 3.0
"""Standard errors by which results must be skewed before a bound departs from t."""


def seeds_and_items(seed: float, seed_df: float, shared: float, df: float, risk: float) -> float:
    """The margin of two variances: of the seeds' means, and what the items add to that.

    Satterthwaite's degrees of freedom trust a seed variance that is small by luck. That is
    harmless from three seeds at a risk of 5%, but gives 8% with two seeds, and triples a risk of
    0.5%. There, each variance gets its own t, which Banerjee proved never exceeds the risk.
    """
    if seed_df < 2 or risk < 0.05 or not (seed and shared):
        own = (quantile(seed_df, risk) ** 2 * seed, quantile(df, risk) ** 2 * shared)
        return math.sqrt(sum(own))
    share = seed / (seed + shared)
    pooled = 1 / (share**2 / seed_df + (1 - share) ** 2 / df)
    return quantile(pooled, risk) * math.sqrt(seed + shared)


@dataclass(frozen=True)
class Noise:
    """The chance in a weighted sum of readings, divided by `scale` so that squares stay finite."""

    slope: Slope
    scale: float
    deviations: Sequence[Array]
    """For each set of runs that belong together, one for each seed. A single 0 if none vary."""
    items: ItemSpread | None
    luck: Mapping[Reading, Luck]

    @staticmethod
    def of(
        slope: Slope,
        luck: Mapping[Reading, Luck],
        *,
        seeds_vary: bool,
        paired: bool = True,
        one_unit: OneUnit = ids_recur,
    ) -> Noise:
        scale = max(abs(c) * max(map(abs, reading.span)) for reading, c in slope.items()) or 1.0
        slope = {reading: c / scale for reading, c in slope.items()}
        related: dict[object, dict[Reading, float]] = {}
        for reading, weight in slope.items():
            related.setdefault(paired or reading.view, {})[reading] = weight
        samples = [(part, seeds_of(list(part))) for part in related.values()]
        deviations = [seed_deviations(*each) for each in samples if seeds_vary and each[1][1:]]
        return Noise(
            slope, scale, deviations or [np.zeros(1)], item_spread(samples, one_unit), luck
        )

    @cached_property
    def seeds(self) -> int:
        return min(map(len, self.deviations))

    @cached_property
    def _variances(self) -> list[float]:
        return [float((d**2).sum()) / (len(d) * (len(d) - 1) or 1) for d in self.deviations]

    @property
    def seed_variance(self) -> float:
        return sum(self._variances)

    @property
    def df(self) -> float:
        """Welch's for equal numbers of runs. Otherwise that can be too many, so the fewest's."""
        squares = sum(variance**2 for variance in self._variances)
        welch = self.deviations[1:] and squares and {*map(len, self.deviations)} == {self.seeds}
        return (self.seeds - 1) * (self.seed_variance**2 / squares if welch else 1)

    @property
    def own_seed_variance(self) -> float:
        """The part of `seed_variance` that more items would not shrink."""
        residual = max(self.items.variance - self.items.shared, 0) if self.items else 0
        return max(self.seed_variance - residual, 0)

    @property
    def covers(self) -> tuple[Variation, ...]:
        measured: dict[Variation, bool] = {"seeds": self.seeds > 1, "items": self.items is not None}
        return tuple(source for source, found in measured.items() if found)

    def margin(self, side: int, risk: float) -> float:
        """How far the bound lies above (1) or below (-1) the estimate; infinite if unknown.

        The candidates of a selection share the risk. Held-out items take the luck of the items out
        of the choice, but a run that was lucky on those is as lucky on the rest.
        """
        against = [
            luck
            for reading, weight in self.slope.items()
            if (luck := self.luck.get(reading)) and luck.side * weight * side <= 0
        ]
        on_items = {luck.choice: luck.candidates for luck in against if luck.in_items}
        on_seeds = {each.choice: each.candidates for each in against if each.choice not in on_items}
        risk /= math.prod(on_items.values())
        margin = self._margin(side, risk)
        if on_seeds and self.seeds > 1:
            shared = quantile(self.df, risk / math.prod(on_seeds.values()))
            margin += (shared - quantile(self.df, risk)) * math.sqrt(self.own_seed_variance)
        return margin * self.scale

    def _margin(self, side: int, risk: float) -> float:
        items = self.items
        if items is None:
            margin = self._seeds_alone(side, risk)
        elif items.df == 0:
            margin = math.inf
        else:
            # Chance in seeds can only add to that in items, however close the seeds happen to lie.
            margin = quantile(items.df, risk) * math.sqrt(items.variance)
            if self.seeds > 1:
                both = seeds_and_items(self.seed_variance, self.df, items.shared, items.df, risk)
                margin = max(margin, both + self._medians(side, risk))
            margin = max(margin, self._beyond_t(items, side, risk))
        return margin

    def _seeds_alone(self, side: int, risk: float) -> float:
        chancy = [reading for reading in self.slope if not reading.counted]
        if self.seeds == 1:
            return math.inf if chancy else 0.0
        variance = self.seed_variance
        margin = quantile(self.df, risk) * math.sqrt(variance) + self._medians(side, risk)
        if not chancy:
            return margin
        # Runs tie often on a value that is rounded to the steps that they logged.
        grains = (c * s.grain for r, c in self.slope.items() if (s := r.columns[0].series))
        if rounding := sum(grain**2 for grain in grains) / 12 / self.seeds:
            return max(margin, quantile(self.df, risk) * math.sqrt(rounding))
        units = dict.fromkeys(chancy, float(self.seeds))
        if all(each.success and len(each.parts[0].cohorts) == 1 for each in chancy):
            third = sum(float((each**3).sum()) / len(each) ** 3 for each in self.deviations)
            skew = third / variance if variance else 0
            as_items = ItemSpread(variance, 0, self.seeds - 1, skew, units, units)
            return max(margin, self._beyond_t(as_items, side, risk))
        if all(len(set(reading.by_seed.values())) == 1 for reading in chancy):
            return math.inf  # The seed may have been ignored.
        if variance > SINGLE_ROUNDING**2 or any(each.is_median for each in chancy):
            return margin
        spans = {each: (min(each.by_seed.values()), max(each.by_seed.values())) for each in chancy}
        return max(margin, sum(self._unseen(r, spans[r], self.seeds, side, risk) for r in chancy))

    def _unseen(
        self,
        reading: Reading,
        span: Sequence[Fraction | float],
        units: float,
        side: int,
        risk: float,
    ) -> float:
        """The rule of three: so many units may all have missed a kind that lies at `span`'s end."""
        weight = self.slope[reading]
        room = float(span[weight * side > 0]) - float(reading.value)
        return abs(weight * room) * (1 - math.pow(risk, 1 / units))

    def _beyond_t(self, items: ItemSpread, side: int, risk: float) -> float:
        """What t misses in right-or-wrong or skewed results, whose variance moves with their mean.

        The score bound with a continuity correction follows McNemar's and Clopper and Pearson's
        exact tests.
        """
        agree = items.silent and not sum(c * r.value for r, c in self.slope.items() if r.sampled)
        step = unseen = 0.0
        graded = {reading.columns[0].name for reading in items.units if not reading.success}
        for reading, units in items.units.items():
            # A loss that is 0 throughout in one arm is still a loss.
            success = None if reading.columns[0].name in graded else reading.success
            if success or agree:
                unseen += self._unseen(reading, reading.span, items.fewest[reading], side, risk)
            if success:
                copies = not reading.sampled or len(set(reading.by_seed.values())) == 1
                answers = units * (1 if copies else len(reading.by_seed))
                step += abs(self.slope[reading]) * success / answers
        skewed = side * items.skew * (items.df + 1) > SKEW_EVIDENCE * math.sqrt(6 * items.variance)
        if not (step or skewed):
            return unseen
        z = quantile(math.inf, risk)
        drift = z * z * max(side * items.skew, 0) / 2
        return max(unseen, step / 2 + drift + math.sqrt(z * z * items.variance + drift * drift))

    def _medians(self, side: int, risk: float) -> float:
        """Medians are not paired by seed: those that add are taken to move as one."""
        margins = {True: 0.0, False: 0.0}
        for reading, weight in self.slope.items():
            if reading.is_median:
                margins[weight > 0] += abs(weight) * _median_margin(
                    reading, weight * side > 0, risk
                )
        return math.hypot(*margins.values())


def _median_margin(reading: Reading, upward: bool, risk: float) -> float:
    """The order statistic of the sign test or, with too few seeds for one, a normal's bound."""
    values = sorted(reading.by_seed.values(), reverse=upward)
    count = len(values)
    rank = sign_rank(count, risk)
    margin = abs(float(values[max(rank - 1, 0)] - reading.value))
    if rank:
        return margin
    mean = sum(values) / count
    variance = sum(float(value - mean) ** 2 for value in values) / (count - 1)
    return max(margin, quantile(count - 1, risk) * math.sqrt(math.pi / 2 * variance / count))


class Bounds:
    """The bounds of quantities that one claim holds. None stands for no bound."""

    one_unit = staticmethod(ids_recur)

    def __init__(
        self,
        luck: Mapping[Reading, Luck],
        *,
        seeds_vary: bool,
        paired: bool = True,
        at_look: Callable[[float], float] = float,
    ):
        """`at_look` gives the part of a risk that this look of a sequential study may take."""
        self._of = partial(
            Noise.of, luck=luck, seeds_vary=seeds_vary, paired=paired, one_unit=self.one_unit
        )
        self._at_look = at_look
        self.noises: dict[frozenset[tuple[Reading, float]], Noise] = {}
        self._margins: dict[object, float] = {}

    def bound(self, quantity: Quantity, side: int, risk: float) -> Fraction | None:
        if isinstance(quantity, Extreme):
            return self._of_extreme(quantity, side, risk)
        if not quantity.bounded:
            return None
        margin = self._margin(quantity.slope, side, risk)
        if quantity.divisor and math.isfinite(margin):
            margin = self._fieller(quantity, margin, side, risk)
        if not math.isfinite(margin):
            return None
        bound = quantity.value + side * Fraction(f"{margin:.{DIGITS}g}")
        if quantity.linear and all(each.success and each.sampled for each in quantity.slope):
            bound = side * min(side * bound, side * _utmost(quantity, side))
        return bound

    def _noise(self, slope: Slope) -> Noise:
        key = frozenset(slope.items())
        if key not in self.noises:
            self.noises[key] = self._of(slope)
        return self.noises[key]

    def _margin(self, slope: Slope, side: int, risk: float) -> float:
        key = (frozenset(slope.items()), side, risk)
        if key not in self._margins:
            self._margins[key] = (
                self._noise(slope).margin(side, self._at_look(risk)) if slope else 0.0
            )
        return self._margins[key]

    def _of_extreme(self, quantity: Extreme, side: int, risk: float) -> Fraction | None:
        risk = branch_risk(quantity, side, risk)
        bounds = [self.bound(branch, side, risk) for branch in quantity.branches]
        known = [quantity.side * bound for bound in bounds if bound is not None]
        if not known or (side == quantity.side and None in bounds):
            return None
        return quantity.side * max(known)

    def _fieller(self, quotient: Estimate, margin: float, side: int, risk: float) -> float:
        """A/B could be d more if A - (A/B + d)B could be zero, whose variance is quadratic in d."""
        doubt = self._margin(quotient.divisor, -1, risk)
        if doubt >= 1:
            return math.inf
        if not margin:
            return 0.0
        moved = combined((quotient.slope, 1), (quotient.divisor, -side * margin))
        tilt = (self._margin(moved, side, risk) / margin) ** 2 - 1 - doubt**2
        return margin * (tilt + math.sqrt(tilt**2 + 4 * (1 - doubt**2))) / (2 * (1 - doubt**2))


class _FirstBounds(Bounds):
    one_unit = staticmethod(results_go_together)


VERSIONS: dict[int, type[Bounds]] = {1: _FirstBounds, 2: Bounds}


def branch_risk(quantity: Extreme, side: int, risk: float) -> float:
    """A maximum is below a bound only if every branch is, which needs no correction.

    It is above one as soon as any branch is, so there the branches share the risk.
    """
    sharing = sum(bool(readings(branch)) for branch in quantity.branches)
    return risk if side == quantity.side else risk / sharing


def _utmost(estimate: Estimate, side: int) -> Fraction:
    """The value with every answer right or wrong, whichever moves it towards `side`."""
    moves = (
        Fraction(c) * (Fraction(reading.span[c * side > 0]) - reading.value)
        for reading, c in estimate.slope.items()
    )
    return estimate.value + sum(moves)
