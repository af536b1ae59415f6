"""A claim set against the evidence: its groups, and in each the comparisons that must hold."""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.estimates import Quantity
from ablagate.judging.data.frames import Kind
from ablagate.judging.data.reader import Group, evaluate
from ablagate.judging.data.readings import Reading, blocks_in, require_same_cohorts
from ablagate.judging.data.selection import Luck, Selector
from ablagate.study.language.expression import Comparison, Number, Scalar, Term, terms
from ablagate.study.plan import Gate
from ablagate.study.reads import metric_of, shares, sums

MAX_GROUPS = 10_000

_TURNED: dict[Comparison, Comparison] = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_SIGNS = {"<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1), "==": (0,)}


@dataclass(frozen=True)
class Condition:
    """`quantity comparison threshold`. A bare value has no comparison."""

    quantity: Quantity
    comparison: Comparison | None = None
    threshold: Fraction = Fraction(0)

    @cached_property
    def value(self) -> Fraction:
        """The estimate, which is the threshold itself if only rounding parts them."""
        tied = estimates.active(self.quantity).sign(self.threshold) == 0
        return self.threshold if tied else self.quantity.value

    @property
    def signs(self) -> tuple[int, ...]:
        """The signs of `value - threshold` with which it holds."""
        return _SIGNS[self.comparison] if self.comparison else ()

    def holds_at(self, value: Fraction) -> bool:
        return (value > self.threshold) - (value < self.threshold) in self.signs

    @cached_property
    def margin(self) -> Fraction:
        """How far the estimate lies on the passing side."""
        gap = self.value - self.threshold
        return {">": gap, "<": -gap}.get((self.comparison or "=")[0], -abs(gap))


class Claims:
    """One gate, validity check or diagnostic. Everything here may raise EvidenceError."""

    def __init__(self, selector: Selector, gate: Gate):
        self.gate = gate
        self.selector, self.reader = selector, selector.reader
        self.luck: dict[Reading, Luck] = {}
        """Of the readings made so far."""
        self.targets = {term: selector.target(term) for term in terms(gate.claim)}
        self._shares = shares(self.reader.study, gate)
        self._check_kinds()

    def groups(self) -> list[Group]:
        """The groups that any arm has at any seed; an arm that lacks one fails when it is read."""
        each = self.gate.each
        labels = tuple(name for name in each if name != "seed")
        found: set[tuple[int, ...]] = set() if labels else {()}
        for term, target in self.targets.items():
            if labels and dict(target.labels).keys().isdisjoint(labels):
                found |= self.reader.groups(term, target, self.gate.where, labels)
        seeds = self.seeds() if "seed" in each else [0]
        if not (found and seeds):
            raise EvidenceError(
                f"No term varies by `{(labels or each)[0]}`, so there are no groups."
            )
        if (count := len(found) * len(seeds)) > MAX_GROUPS:
            raise EvidenceError(f"`each` gives {count:,} groups, and the limit is {MAX_GROUPS:,}.")
        if (self.gate.at_least or 0) > count:
            raise EvidenceError(
                f"It must hold in {self.gate.at_least} groups, but there are {count}."
            )
        groups = (
            {"seed": seed, **dict(zip(labels, codes, strict=True))}
            for codes, seed in itertools.product(found, seeds)
        )
        return sorted(tuple((name, group[name]) for name in each) for group in groups)

    def seeds(self) -> list[int]:
        """An arm with a single seed stands for every seed."""
        per_arm = [
            sorted(seed for _, _, seeds in blocks_in(column, scope) for seed in seeds)
            for term, target in self.targets.items()
            for column, scope in self.reader.scopes(term, target, self.gate.where)
        ]
        return max(per_arm, key=len, default=[])

    def named(self, group: Group) -> dict[str, Scalar]:
        labels = self.reader.frames.labels
        return {name: code if name == "seed" else labels[name].value(code) for name, code in group}

    def conditions(self, group: Group) -> list[Condition]:
        """A constant is always the threshold, on whichever side it was written."""
        claim = self.gate.claim
        sides = [evaluate(side, lambda term: self.read(term, group)) for side in claim.sides]
        self._check_scale(group)
        self._check_cohorts(estimates.readings(*sides))
        if not claim.comparisons:
            return [Condition(sides[0])]
        conditions = []
        for index, comparison in enumerate(claim.comparisons):
            left, right = sides[index : index + 2]
            if not terms(claim.sides[index + 1]):
                conditions.append(Condition(left, comparison, right.value))
            elif not terms(claim.sides[index]):
                conditions.append(Condition(right, _TURNED[comparison], left.value))
            else:
                difference = estimates.add(left, estimates.scaled(right, -1))
                conditions.append(Condition(difference, comparison))
        return conditions

    def is_share(self, group: Group) -> bool:
        """Whether its numbers read best as percentages."""
        summands = next(sums(self.reader.study, self.gate.scaled))
        if any(isinstance(node, Number) and node.percent for node, _ in summands):
            return True
        return all(
            isinstance(node, Term) and factor <= 1 and self._term_is_share(node, group)
            for node, factor in summands
            if not isinstance(node, Number)
        )

    def _term_is_share(self, term: Term, group: Group) -> bool:
        if metric_of(self.reader.study, term).unit:
            return True
        readings = estimates.readings(self.read(term, group))
        return not term.total and all(r.kind == "recorded" and r.success == 1 for r in readings)

    def read(self, term: Term, group: Group) -> Quantity:
        """`term` is one of the claim's, or lies inside one of its derived metrics."""
        target = next(t for of, t in self.targets.items() if (of.arm, of.at) == (term.arm, term.at))
        quantity = self.reader.estimate(term, target, self.gate.where, group)
        self.luck.update(self.selector.luck(term, estimates.readings(quantity)))
        return quantity

    def _check_scale(self, group: Group) -> None:
        for node, factor in self._shares.items():
            shrunk = estimates.scaled(self.read(node, group), factor)
            value = estimates.active(shrunk)
            if value.sign(Fraction(1)) > 0 or value.sign(Fraction(-1)) < 0:
                raise EvidenceError(
                    f"`{node}` lies outside [-1, 1], so % and pp are on another scale. "
                    "If it is in percent, give its metric `unit: percent`; if not, write a "
                    "plain number."
                )

    def _check_cohorts(self, readings: list[Reading]) -> None:
        alike: dict[object, list[Reading]] = defaultdict(list)
        for reading in readings:
            if reading.metric.macro and reading.across.isdisjoint(reading.metric.macro):
                alike[reading.metric.name].append(reading)
        for each in alike.values():
            require_same_cohorts(self.reader.frames, each)

    def _check_kinds(self) -> None:
        """A single value may stand for every group, as chance does, but not for items it lacks."""
        labels = sorted({*self.gate.each, *self.gate.where} - {"seed"})
        kinds: dict[str, dict[Kind, str]] = defaultdict(dict)
        for term, target in self.targets.items():
            for column, _ in self.reader.scopes(term, target, self.gate.where):
                kinds[column.name][column.kind] = str(target.view)
        for name, arms in kinds.items():
            if "measured" in arms and len(arms) > 1:
                own = next(arm for kind, arm in arms.items() if kind != "measured")
                raise EvidenceError(
                    f"{own} reports a `{name}` of its own, while that of {arms['measured']} is "
                    "the harness's measurement. Rename the column, or report it in both."
                )
            nothing_else = not any("recorded" in each for each in kinds.values())
            if labels and (nothing_else or {"recorded", "logged"} <= arms.keys()):
                arm = arms.get("logged") or arms["measured"]
                raise EvidenceError(
                    f"`{name}` of {arm} is a single value, so it has no `{labels[0]}` to pick or "
                    "group items by."
                )
