"""Many imagined runs of a study at one size, drawn from a pilot's model and judged by its rules.

Errors are normal and the generator is seeded, so the same pilot always gives the same figures.
"""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.judging.claims import Condition
from ablagate.judging.data.estimates import Estimate, Extreme, Quantity
from ablagate.judging.gates import RANK, Risks
from ablagate.judging.stats.bounds import branch_risk
from ablagate.power.model import Branch, Pilot, PilotGate
from ablagate.study.plan import Study

RUNS = 4000
_KNOTS = np.linspace(0, 1, 13)
"""A bound is worked out at these quantiles of the seeds' spread, and interpolated between."""


class Simulation:
    """`more` is the number of items, as a multiple of the pilot's."""

    def __init__(self, study: Study, pilot: Pilot, seeds: int, more: float, planned_seeds: int):
        self.study, self.pilot, self.seeds, self.more = study, pilot, seeds, more
        self._growth = seeds / planned_seeds
        self._rng = np.random.default_rng(0)
        roots, axes = np.linalg.eigh(pilot.correlation)
        self._mixing = (axes * np.sqrt(roots.clip(0))) @ axes.T
        self._mixing /= np.linalg.norm(self._mixing, axis=0)
        self._spread = np.sqrt(self._rng.chisquare(max(seeds - 1, 1), RUNS) / max(seeds - 1, 1))
        self._shared = self._draw(1)
        per_seed = any("seed" in each.gate.each for each in pilot.gates)
        self._by_seed = self._draw(seeds if per_seed else 1)
        self._margins: dict[object, Array] = {}

    def outcomes(self, shift: float) -> tuple[Array, dict[str, Array]]:
        """The RANK of the study and of each gate in every run, with the effect moved by `shift`."""
        gates = {each.gate.name: self._gate(each, shift) for each in self.pilot.gates}
        study = np.full(RUNS, RANK["pass"])
        for stage in self.study.stages:
            if ranks := [gates[gate.name] for gate in stage.gates if gate.name in gates]:
                study = np.where(study == RANK["pass"], np.min(ranks, axis=0), study)
        return study, gates

    def advances(self, shift: float) -> float:
        return float(np.mean(self.outcomes(shift)[0] == RANK["pass"]))

    def _draw(self, count: int) -> dict[Estimate, Array]:
        """For each branch, `count` by RUNS standard errors that go together as in the pilot."""
        normal = self._rng.standard_normal((count, RUNS, len(self._mixing)), np.float32)
        mixed = np.moveaxis(normal @ self._mixing.astype(np.float32), 2, 0)
        return dict(zip(self.pilot.branches, mixed, strict=True))

    def _gate(self, model: PilotGate, shift: float) -> Array:
        gate, per_seed = model.gate, "seed" in model.gate.each
        count = len(model.groups) * (self.seeds if per_seed else 1)
        share = self._growth if per_seed else 1
        needed = min(math.ceil(gate.at_least * share), count) if gate.at_least else count
        risks = Risks.of(self.study, gate, count, needed)
        ranks = [
            np.min([self._condition(model, each, risks, shift) for each in conditions], axis=0)
            for conditions in model.groups
        ]
        return np.asarray(np.sort(np.concatenate(ranks), axis=0)[-needed])

    def _condition(
        self, model: PilotGate, condition: Condition, risks: Risks, shift: float
    ) -> Array:
        """Ranks by seed and run, or in one row if the gate pools its seeds."""
        assert condition.comparison is not None
        threshold = float(condition.threshold)

        def holds(side: int, risk: float) -> Array:
            value = self._bound(model, condition.quantity, shift, side, risk)
            gap = np.where(np.isclose(value, threshold, 1e-12, 0), 0, np.sign(value - threshold))
            return np.isin(gap, condition.signs)

        if not model.gate.confidence:
            return np.where(holds(0, 0), RANK["pass"], RANK["miss"])
        worst = -1 if condition.comparison[0] == ">" else 1
        undecided = np.where(holds(-worst, risks.missing), RANK["inconclusive"], RANK["miss"])
        return np.where(holds(worst, risks.passing), RANK["pass"], undecided)

    def _bound(
        self, model: PilotGate, quantity: Quantity, shift: float, side: int, risk: float
    ) -> Array:
        """With `side` 0, the estimate."""
        if isinstance(quantity, Extreme):
            risk = branch_risk(quantity, side, risk)
            ends = [self._bound(model, each, shift, side, risk) for each in quantity.branches]
            return reduce(np.maximum if quantity.side > 0 else np.minimum, ends)
        if not quantity.slope:
            return np.full((1, RUNS), float(quantity.value))
        branch, per_seed = self.pilot.branches[quantity], "seed" in model.gate.each
        shared, own, residual = branch.variances(self.more)
        by_seed = self._by_seed[quantity]
        if not per_seed:
            by_seed = by_seed.mean(axis=0, keepdims=True) * math.sqrt(len(by_seed) / self.seeds)
        error = math.sqrt(shared) * self._shared[quantity] + math.sqrt(own + residual) * by_seed
        value: Array = branch.value + branch.rate * shift + branch.noise.scale * error.astype(float)
        if side and (mark := (quantity, side, risk)) not in self._margins:
            self._margins[mark] = np.interp(
                self._spread, *np.transpose(list(self._knots(model, branch, side, risk)))
            )
        return value + side * self._margins[quantity, side, risk] if side else value

    def _knots(
        self, model: PilotGate, branch: Branch, side: int, risk: float
    ) -> Iterator[tuple[float, float]]:
        """The real rule's margin, for each of several spreads that the seeds might show."""
        seeds = 1 if "seed" in model.gate.each else self.seeds
        _, own, residual = branch.variances(self.more)
        for spread in np.quantile(self._spread, _KNOTS):
            variance = None if model.gate.over else spread**2 * (own + residual) / seeds
            margin = branch.planned(seeds, self.more, variance).margin(side, risk)
            yield spread, min(margin, 1e300)
