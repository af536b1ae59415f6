"""Many imagined runs of a study at one size, drawn from a pilot's model and judged by its rules.

Errors are normal and the generator is seeded, so the same pilot always gives the same figures.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.claims import Condition
from ablagate.judging.data.estimates import Estimate, Extreme, Quantity
from ablagate.judging.gates import RANK, Risks
from ablagate.judging.stats.bounds import branch_risk
from ablagate.judging.stats.looks import levels, risk_at
from ablagate.power.forecast import Size
from ablagate.power.model import Branch, Pilot, PilotGate
from ablagate.study.plan import Gate, Looks, Study

RUNS = 4000
_KNOTS = np.linspace(0, 1, 13)
"""A bound is worked out at these quantiles of the seeds' spread, and interpolated between."""


class Runs(NamedTuple):
    """For every imagined run: the RANK of the study and of each gate, and the seeds it took."""

    study: Array
    gates: dict[str, Array]
    seeds: Array


class Simulation:
    """`more` is the number of items, as a multiple of the pilot's."""

    def __init__(self, study: Study, pilot: Pilot, size: Size, more: float, planned_seeds: int):
        self.study, self.pilot, self.more = study, pilot, more
        first, last = size.fewest or size.seeds, size.seeds
        self._looks = Looks(first, last, levels(first, last)) if first < last else None
        self._counts = range(first, last + 1)
        self._growth = last / planned_seeds
        self._rng = np.random.default_rng(0)
        roots, axes = np.linalg.eigh(pilot.correlation)
        self._mixing = (axes * np.sqrt(roots.clip(0))) @ axes.T
        self._mixing /= np.linalg.norm(self._mixing, axis=0)
        self._shared, self._by_seed = self._draw(1), self._draw(last)
        self._ends: dict[object, Array] = {}

    def outcomes(self, shift: float) -> Runs:
        """With the effect moved by `shift`. Of claims, the one with that effect is the study."""
        study, seeds = np.full(RUNS, RANK["pass"]), np.zeros(RUNS, int)
        gates: dict[str, Array] = {}
        for stage in self.study.stages:
            if models := [each for each in self.pilot.gates if each.gate in stage.gates]:
                ranks, stop = self._stage(models, shift)
                gates |= {each.gate.name: row for each, row in zip(models, ranks, strict=True)}
                reached = self.study.claims | (study == RANK["pass"])
                seeds = np.where(reached, np.maximum(seeds, stop), seeds)
                if not self.study.claims or self.pilot.primary in (None, *models):
                    study = np.where(reached, np.minimum(study, ranks.min(axis=0)), study)
        return Runs(study, gates, seeds)

    def advances(self, shift: float) -> float:
        return float(np.mean(self.outcomes(shift).study == RANK["pass"]))

    def _stage(self, models: list[PilotGate], shift: float) -> tuple[Array, Array]:
        """Its gates' ranks at the look where it stops, and the seeds there."""
        ranks, stop = np.zeros((len(models), RUNS), int), np.zeros(RUNS, int)
        bounded = [bool(each.gate.confidence) for each in models]
        for seeds in self._counts:
            now = np.array([self._gate(each, shift, seeds) for each in models])
            settled = now[bounded].min(axis=0, initial=RANK["pass"]) != RANK["inconclusive"]
            stops = (stop == 0) & (settled | (seeds == self._counts[-1]))
            ranks[:, stops], stop[stops] = now[:, stops], seeds
            if stop.all():
                break
        return ranks, stop

    def _draw(self, count: int) -> dict[Estimate, Array]:
        """For each branch, `count` by RUNS standard errors that go together as in the pilot."""
        normal = self._rng.standard_normal((count, RUNS // 2, len(self._mixing)), np.float32)
        normal = np.concatenate([normal, -normal], axis=1)  # antithetic pairs vary less
        mixed = np.moveaxis(normal @ self._mixing.astype(np.float32), 2, 0)
        return dict(zip(self.pilot.branches, mixed, strict=True))

    def _gate(self, model: PilotGate, shift: float, seeds: int) -> Array:
        gate, per_seed = model.gate, "seed" in model.gate.each
        count = len(model.groups) * (seeds if per_seed else 1)
        share = self._growth if per_seed else 1
        needed = min(math.ceil(gate.at_least * share), count) if gate.at_least else count
        risks = Risks.of(self.study, gate, count, needed)
        ranks = [
            np.min([self._condition(gate, each, risks, shift, seeds) for each in group], axis=0)
            for group in model.groups
        ]
        return np.asarray(np.sort(np.concatenate(ranks), axis=0)[-needed])

    def _condition(
        self, gate: Gate, condition: Condition, risks: Risks, shift: float, seeds: int
    ) -> Array:
        """Ranks by seed and run, or in one row if the gate pools its seeds."""
        assert condition.comparison is not None

        def holds(side: int, risk: float, beyond: float = 0) -> Array:
            value = self._bound(gate, condition.quantity, shift, seeds, side, risk)
            threshold = float(condition.threshold) + side * beyond
            tied = abs(value - threshold) <= 1e-12 * abs(threshold)
            return np.where(tied, 0 in condition.signs, np.where(value > threshold, *ways))

        ways = 1 in condition.signs, -1 in condition.signs
        if not gate.confidence:
            return np.where(holds(0, 0), RANK["pass"], RANK["miss"])
        worst = -1 if condition.comparison[0] == ">" else 1
        hopeful = holds(
            -worst, risks.missing, float(gate.worthwhile.value) if gate.worthwhile else 0
        )
        undecided = np.where(hopeful, RANK["inconclusive"], RANK["miss"])
        return np.where(holds(worst, risks.passing), RANK["pass"], undecided)

    def _bound(
        self, gate: Gate, quantity: Quantity, shift: float, seeds: int, side: int, risk: float
    ) -> Array:
        """With `side` 0, the estimate."""
        if isinstance(quantity, Extreme):
            risk = branch_risk(quantity, side, risk)
            ends = [self._bound(gate, each, shift, seeds, side, risk) for each in quantity.branches]
            return reduce(np.maximum if quantity.side > 0 else np.minimum, ends)
        if not quantity.slope:
            return np.full((1, RUNS), float(quantity.value))
        branch = self.pilot.branches[quantity]
        if (mark := (quantity, seeds, side, risk)) not in self._ends:
            shared, own, residual = branch.variances(self.more)
            draws, pooled = self._by_seed[quantity][:seeds], "seed" not in gate.each
            by_seed = draws.mean(axis=0, keepdims=True) if pooled else draws
            error = math.sqrt(shared) * self._shared[quantity] + math.sqrt(own + residual) * by_seed
            self._ends[mark] = branch.value + branch.noise.scale * error.astype(float)
            if side:
                risk = risk_at(self._looks, seeds, risk) if self._looks else risk
                counted = draws if pooled else draws[:1]
                self._ends[mark] += side * self._margins(gate, branch, counted, side, risk)
        return self._ends[mark] + branch.rate * shift

    def _margins(self, gate: Gate, branch: Branch, draws: Array, side: int, risk: float) -> Array:
        """The real rule's margin, for the spread that each run's seeds show."""
        seeds, (_, own, residual) = len(draws), branch.variances(self.more)
        spreads = draws.std(axis=0, ddof=1) if seeds > 1 else np.ones(RUNS)
        knots = np.quantile(spreads, _KNOTS).tolist()
        variances = (None if gate.over else each**2 * (own + residual) / seeds for each in knots)
        margins = [branch.planned(seeds, self.more, v).margin(side, risk) for v in variances]
        return np.asarray(np.interp(spreads, knots, np.minimum(margins, 1e300)))
