"""Many imagined runs of a study at one size, drawn from a pilot's model and judged by its rules.

Errors are normal and the generator is seeded, so the same pilot always gives the same figures.
"""

import math
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.claims import Condition
from ablagate.judging.data.estimates import Estimate, Extreme, Quantity
from ablagate.judging.gates import RANK, Risks
from ablagate.judging.stats.bounds import branch_risk
from ablagate.judging.stats.looks import levels, risk_at
from ablagate.power.forecast import Size
from ablagate.power.model import Pilot, PilotGate
from ablagate.study.plan import Gate, Looks, Study

RUNS = 4000
_KNOTS = np.array([0, 0.02, 0.2, 0.5, 0.8, 0.98, 1])
"""A bound is worked out at these quantiles of the seeds' spread, and interpolated between."""
_LOOKS = 20
"""A longer range is looked at this often, ever more sparsely, which costs it a little power."""


class Runs(NamedTuple):
    """For every imagined run: the RANK of the study and of each gate, and the seeds it took."""

    study: Array
    gates: dict[str, Array]
    seeds: Array


class Draws:
    """Standard errors that go together as in the pilot. Every size meets the same ones."""

    def __init__(self, pilot: Pilot):
        self._rng = np.random.default_rng(0)
        self._places = {leaf: place for place, leaf in enumerate(pilot.branches)}
        roots, axes = np.linalg.eigh(pilot.correlation)
        mixing = (axes * np.sqrt(roots.clip(0))) @ axes.T
        self._mixing = (mixing / np.linalg.norm(mixing, axis=0)).astype(np.float32)
        self._rows: list[Array] = []
        self.pooled = cache(self._pooled)

    def of(self, leaf: Estimate, seeds: range) -> Array:
        """Seeds by RUNS. Row 0 is the error that the seeds share."""
        while len(self._rows) < seeds.stop:
            half = self._mixing.T @ self._rng.standard_normal((len(self._mixing), RUNS // 2), "f4")
            self._rows.append(np.hstack([half, -half]))  # antithetic pairs vary less
        return np.array([self._rows[seed][self._places[leaf]] for seed in seeds])

    def _pooled(self, leaf: Estimate, seeds: int) -> tuple[Array, Array, list[float]]:
        """Each run's mean and deviation over so many seeds, and the deviations' _KNOTS."""
        draws = self.of(leaf, range(1, seeds + 1))
        spreads = draws.std(axis=0, ddof=1) if seeds > 1 else np.ones(RUNS)
        return draws.mean(axis=0, keepdims=True), spreads, np.quantile(spreads, _KNOTS).tolist()


class Simulation:
    """`more` is the number of items, as a multiple of the pilot's."""

    def __init__(
        self, study: Study, pilot: Pilot, draws: Draws, size: Size, more: float, planned_seeds: int
    ):
        self.study, self.pilot, self.more, self._draws = study, pilot, more, draws
        first, last = size.fewest or size.seeds, size.seeds
        self._looks = Looks(first, last, levels(first, last)) if first < last else None
        sparse = sorted({round(each) for each in np.geomspace(first, last, _LOOKS).tolist()})
        self._counts = range(first, last + 1) if last - first < _LOOKS else sparse
        self._growth = last / planned_seeds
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
            each = "seed" in gate.each
            counted = 1 if each else seeds
            mean, spreads, knots = self._draws.pooled(quantity, counted)
            by_seed = self._draws.of(quantity, range(1, seeds + 1)) if each else mean
            error = math.sqrt(shared) * self._draws.of(quantity, range(1))
            error = error + math.sqrt(own + residual) * by_seed
            self._ends[mark] = branch.value + branch.noise.scale * error.astype(float)
            if side:
                risk = risk_at(self._looks, seeds, risk) if self._looks else risk
                # The real rule's margin, for the spread that each run's seeds show.
                variances = (
                    None if gate.over else k**2 * (own + residual) / counted for k in knots
                )
                noises = (branch.planned(counted, self.more, variance) for variance in variances)
                margins = np.minimum([noise.margin(side, risk) for noise in noises], 1e300)
                self._ends[mark] += side * np.interp(spreads, knots, margins)
        return self._ends[mark] + branch.rate * shift
