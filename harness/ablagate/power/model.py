"""A pilot's results as a model of the full study: what is true, and how much chance there is.

One number moves, "the effect": the value of the first gate that the pilot leaves undecided, or else
of the first that compares arms. It is moved by shifting that gate's treatment on every item, so
every gate that reads the treatment moves with it. All else is taken to be as in the pilot.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.evidence.records import Evidence
from ablagate.judging.claims import Claims, Condition
from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.estimates import Estimate
from ablagate.judging.data.frames import Frames
from ablagate.judging.data.reader import Reader, evaluate
from ablagate.judging.data.selection import Selector
from ablagate.judging.gates import look_at
from ablagate.judging.stats.bounds import Noise
from ablagate.power import forecast
from ablagate.study.contrast import opposed
from ablagate.study.language.expression import Call, Term, directions, terms, walk
from ablagate.study.plan import Gate, Study

MAX_BRANCHES = 200
"""Over all gates and groups. Their covariances take time in the square of this."""


@dataclass(eq=False)
class Branch:
    """One smooth branch of one group of a gate. Variances are in units of `noise.scale`."""

    value: float
    noise: Noise
    rate: float = 0.0
    """How far it moves as the effect moves by 1."""

    @property
    def standard_error(self) -> float:
        """In the pilot, and in the gate's own units."""
        shared, own, residual = self.variances(1)
        return math.sqrt(shared + (own + residual) / self.noise.seeds) * self.noise.scale

    def variances(self, more: float) -> tuple[float, float, float]:
        """With `more` times the items: what seeds share, and one seed's own and its items' own."""
        items, seeds = self.noise.items, self.noise.seeds
        shared = min(items.shared, items.variance) if items else 0.0
        residual = items.variance - shared if items else 0.0
        return shared / more, self.noise.own_seed_variance * seeds, residual * seeds / more

    def planned(self, seeds: int, more: float, seed_variance: float | None) -> Noise:
        """Its noise as the full study would measure it. None holds the seeds fixed."""
        shared, _, residual = self.variances(more)
        deviations = np.zeros(1 if seed_variance is None else seeds)
        if seed_variance and seeds > 1:
            deviations[:2] = np.array([1, -1]) * math.sqrt(seed_variance * seeds * (seeds - 1) / 2)
        items = self.noise.items and replace(
            self.noise.items,
            variance=shared + residual / seeds,
            shared=shared,
            df=max((self.noise.items.df + 1) * more - 1, 1),
            skew=self.noise.items.skew / more,
            units={each: units * more for each, units in self.noise.items.units.items()},
            fewest={each: units * more for each, units in self.noise.items.fewest.items()},
        )
        return replace(self.noise, deviations=[deviations], items=items)


class PilotGate:
    """A gate's conditions in each group. Seeds are left pooled, since the study may have more."""

    def __init__(self, selector: Selector, gate: Gate):
        self.gate = gate
        pooled = tuple(name for name in gate.each if name != "seed")
        self.claims = Claims(selector, replace(gate, each=pooled, at_least=None))
        self.codes = self.claims.groups()
        self.groups: list[list[Condition]] = [self.claims.conditions(g) for g in self.codes]

    def leaves(self) -> list[list[Estimate]]:
        """By group, the branches that vary, in the same order in each."""
        return [
            [leaf for c in conditions for leaf in estimates.leaves(c.quantity) if leaf.slope]
            for conditions in self.groups
        ]

    def no_effect(self) -> float | None:
        """Its value if all arms did equally well."""
        claim = self.gate.claim
        if next(opposed(self.gate), None) is None:
            return None
        try:
            sides = [evaluate(side, lambda _: Estimate(Fraction(1))) for side in claim.sides]
        except EvidenceError:
            return None
        varying = [s.value for s, side in zip(sides, claim.sides, strict=True) if terms(side)]
        return float(varying[0] - sum(varying[1:]))


class Pilot:
    """Raises EvidenceError if the pilot's evidence does not allow an answer."""

    def __init__(self, selector: Selector, gates: Sequence[Gate]):
        self.gates = [PilotGate(selector, gate) for gate in gates]
        leaves = [leaf for gate in self.gates for group in gate.leaves() for leaf in group]
        if len(leaves) > MAX_BRANCHES:
            raise EvidenceError(
                f"The gates make {len(leaves):,} comparisons; the limit is {MAX_BRANCHES}."
            )
        paired = selector.reader.study.paired
        luck = {r: each for gate in self.gates for r, each in gate.claims.luck.items()}
        self.branches = {
            leaf: Branch(
                float(leaf.value), Noise.of(leaf.slope, luck, seeds_vary=True, paired=paired)
            )
            for leaf in leaves
        }
        for gate in self.gates:
            for alike in zip(*gate.leaves(), strict=False):
                _shrink([self.branches[leaf] for leaf in alike])
        self.correlation = _correlation([branch.noise for branch in self.branches.values()], paired)
        one_sided = [each for each in self.gates if _is_one_sided(each.gate)]
        one_sided.sort(
            key=lambda each: (
                look_at(selector, each.claims.gate).status != "inconclusive",
                each.no_effect() is None,
            )
        )
        self.primary = next(filter(self._set_rates, one_sided), None)

    @property
    def seeds(self) -> int:
        return max(branch.noise.seeds for branch in self.branches.values())

    @property
    def items(self) -> int | None:
        """The most that one gate reads of one arm at one seed."""
        counts = [
            sum(
                max(
                    (len(r.parts[0].rows) for leaf in group for r in leaf.slope if r.sampled),
                    default=0,
                )
                for group in gate.leaves()
            )
            for gate in self.gates
        ]
        return max(counts) or None

    @property
    def effect(self) -> float:
        """As the pilot found it: the mean over the primary gate's groups."""
        assert self.primary is not None
        return float(np.mean([float(group[0].quantity.value) for group in self.primary.groups]))

    def _set_rates(self, primary: PilotGate) -> bool:
        """Whether shifting one of its terms moves `primary`, and if so how far all else moves."""
        study = primary.claims.reader.study
        arms = study.arms
        directed = [term for term, direction in directions(primary.gate.claim).items() if direction]
        treatments = [
            t for t in directed if arms[t.arm].role == "treatment" and not arms[t.arm].parent
        ]
        # Claims may share their treatment, and only this claim is to move.
        first = [t for t in directed if t not in treatments] if study.claims else treatments
        for term in (*first, *directed):
            rates = {
                leaf: rate for gate in self.gates for leaf, rate in _rates(gate, primary, term)
            }
            moved = [
                rates.get(estimates.active(group[0].quantity), 0.0) for group in primary.groups
            ]
            if pace := float(np.mean(moved)):
                for leaf, rate in rates.items():
                    self.branches[leaf].rate = rate / pace
                return True
        return False


def seed_noise(study: Study, evidence: Evidence) -> tuple[forecast.Noise, ...]:
    """For each gate that has several seeds, in its noisiest group."""
    selector, found = Selector(Reader(Frames(study, evidence))), []
    for gate in study.gates:
        model = PilotGate(selector, gate)
        slopes = (leaf.slope for group in model.leaves() for leaf in group)
        noises = [Noise.of(each, {}, seeds_vary=True, paired=study.paired) for each in slopes]
        if spread := [
            math.sqrt(n.seed_variance * n.seeds) * n.scale for n in noises if n.seeds > 1
        ]:
            found.append(
                forecast.Noise(gate.name, max(spread), model.claims.is_share(model.codes[0]))
            )
    return tuple(found)


def _rates(gate: PilotGate, primary: PilotGate, term: Term) -> list[tuple[Estimate, float]]:
    """How far each branch of `gate` moves if every item that `term` reads moves by 1."""
    target = primary.claims.targets[term]
    shifted = {r.columns[0] for r in estimates.readings(primary.claims.read(term, ()))}
    same = [each for each, other in gate.claims.targets.items() if other == target]
    rates = []
    for codes, leaves in zip(gate.codes, gate.leaves(), strict=True):
        readings = estimates.readings(*(gate.claims.read(each, codes) for each in same))
        moving = [r for r in readings if r.columns[0] in shifted and r.total != "count"]
        rates += [
            (leaf, sum(leaf.slope.get(r, 0) * r.multiplier for r in moving)) for leaf in leaves
        ]
    return rates


def _is_one_sided(gate: Gate) -> bool:
    kinked = any(isinstance(node, Call) and node.function == "abs" for node in walk(gate.claim))
    return len(gate.claim.comparisons) == 1 and gate.claim.comparisons[0] != "==" and not kinked


def _shrink(groups: list[Branch]) -> None:
    """A pilot's groups differ partly by chance. Keep only as much spread as chance leaves over."""
    values = np.array([branch.value for branch in groups])
    if len(groups) > 1 and (spread := values.var(ddof=1)):
        chance = np.mean([branch.standard_error**2 for branch in groups])
        kept = math.sqrt(max(1 - chance / spread, 0))
        for branch in groups:
            branch.value = values.mean() + kept * (branch.value - values.mean())


def _correlation(noises: list[Noise], paired: bool) -> Array:
    """From the variance of each sum of two: over items if both have them, else over seeds."""
    correlation = np.eye(len(noises))
    for (i, one), (j, other) in itertools.combinations(enumerate(noises), 2):
        if one.items and other.items:
            both = Noise.of(
                estimates.combined((one.slope, 1), (other.slope, 1)),
                {},
                seeds_vary=False,
                paired=paired,
            )
            total = both.items.variance * both.scale**2 if both.items else 0.0
            own = one.items.variance, other.items.variance
            covariance = (total - sum(own)) / 2
        elif not (one.items or other.items) and one.seeds == other.seeds:
            if one.deviations[1:] or other.deviations[1:]:
                continue
            ours, theirs = one.deviations[0], other.deviations[0]
            own, covariance = (float(ours @ ours), float(theirs @ theirs)), float(ours @ theirs)
        else:
            continue
        if all(own):
            correlation[i, j] = correlation[j, i] = covariance / math.sqrt(own[0] * own[1])
    return correlation
