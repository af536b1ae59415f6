"""Whether a gate passes, and how its risk is shared so that the study's error rates hold.

A study advances only if every gate passes, so each may spend its whole risk on a false pass. One
miss closes it, so its gates share the risk of a false miss. Within a gate that needs k of n groups,
a false pass takes one of n - k + 1 groups and a false miss one of k, and they share it likewise.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from ablagate.judging.claims import Claims, Condition
from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.reader import Group
from ablagate.judging.data.selection import Selector
from ablagate.judging.findings import Fact
from ablagate.judging.stats.bounds import VERSIONS, Bounds
from ablagate.judging.stats.looks import risk_at
from ablagate.judging.verdict import GateResult, GateStatus, GroupResult, Look
from ablagate.study.language.expression import terms
from ablagate.study.plan import MEASURED, Gate, Study
from ablagate.study.reads import left_to_chance

DEFAULT_LEVEL = Fraction(95, 100)
RANK: dict[GateStatus | None, int] = {"miss": 0, "inconclusive": 1, "pass": 2, None: 2}
_rank = RANK.__getitem__


@dataclass(frozen=True)
class Risks:
    """Of a false pass and of a false miss, in one group."""

    passing: float
    missing: float

    @staticmethod
    def of(study: Study, gate: Gate, groups: int, needed: int) -> Risks:
        """Claims share the risk. Within one, the gates that bounds decide share that of a miss."""
        risk, parts = 1 - (gate.confidence or DEFAULT_LEVEL), study.parts.values()
        own = next((part for part in parts if any(gate is each for each in part)), ())
        sharing = sum(each.confidence is not None for each in own) or 1
        if own:
            risk /= sum(any(each.confidence for each in part) for part in parts) or 1
        ways = 2 if gate.claim.comparisons[1:] or "==" in gate.claim.comparisons else 1
        return Risks(float(risk / (groups - needed + 1)), float(risk / (sharing * needed * ways)))


class _Judged(NamedTuple):
    """One group, by the condition that decides it."""

    group: Group
    status: GateStatus | None
    condition: Condition
    conditions: list[Condition]


class _Groups:
    """A gate's groups, each judged, and the one that decides the gate."""

    def __init__(self, selector: Selector, gate: Gate) -> None:
        self.claims = claims = Claims(selector, gate)
        groups, study = claims.groups(), claims.reader.study
        self.seeds = seeds = look_of(study, gate)
        self.bounds = VERSIONS[study.rules["bounds"]](
            claims.luck,
            seeds_vary=gate.over is None,
            paired=study.paired,
            at_look=partial(risk_at, study.looks, seeds) if study.looks and seeds else float,
        )
        self.needed = gate.at_least or len(groups)
        self.risks = Risks.of(study, gate, len(groups), self.needed)
        self.judged = [*map(self._judge, groups)]
        self.deciding = sorted(self.judged, key=_order, reverse=True)[self.needed - 1]

    def look(self) -> Look:
        gate, (_, status, condition, _) = self.claims.gate, self.deciding
        assert status is not None
        if not (self.seeds and gate.confidence and (side := sum(condition.signs))):
            return Look(self.seeds, status, float(condition.value))
        worthy = side * gate.worthwhile.value if gate.worthwhile else 0
        passes, misses = (
            None if end is None else float(condition.threshold + beyond + condition.value - end)
            for end, beyond in (
                (_bound(condition, self.bounds, -side, self.risks.passing), 0),
                (_bound(condition, self.bounds, side, self.risks.missing), worthy),
            )
        )
        return Look(self.seeds, status, float(condition.value), passes, misses)

    def _judge(self, group: Group) -> _Judged:
        conditions = self.claims.conditions(group)
        judged = (_Judged(group, self._status(each), each, conditions) for each in conditions)
        return min(judged, key=_order)

    def _status(self, condition: Condition) -> GateStatus | None:
        if not condition.comparison:
            return None
        gate = self.claims.gate
        if gate.confidence and _too_few_seeds(self.claims, condition):
            return "inconclusive"
        if gate.confidence:
            return _by_bounds(self.claims, condition, self.bounds, self.risks)
        holds = condition.holds_at(condition.value)
        return _unless_unreached(self.claims, condition, "pass" if holds else "miss")


def _order(judged: _Judged) -> tuple[int, Fraction]:
    return RANK[judged.status], judged.condition.margin


def unjudged(gate: Gate, *facts: Fact) -> GateResult:
    return GateResult(
        gate.name,
        "skipped",
        str(gate.claim),
        level=float(gate.confidence or DEFAULT_LEVEL),
        decided_by="bounds" if gate.confidence else "estimate",
        at_least=gate.at_least,
        worthwhile=float(gate.worthwhile.value) if gate.worthwhile else None,
        where=dict(gate.where),
        facts=facts,
    )


def judge_gate(selector: Selector, gate: Gate, earlier: tuple[Look, ...] = ()) -> GateResult:
    """After the looks `earlier`. Raises EvidenceError if the evidence does not allow an answer."""
    try:
        groups = _Groups(selector, gate)
        return replace(_result(groups), looks=earlier and (*earlier, groups.look()))
    except OverflowError:
        raise EvidenceError("A value is too large to be a finite number.") from None


def look_at(selector: Selector, gate: Gate) -> Look:
    """`judge_gate`'s status without the rest, which is all that a look needs."""
    return _Groups(selector, gate).look()


def look_of(study: Study, gate: Gate) -> int:
    """How many seeds of the study's range `gate` reads; 0 if it has no range."""
    return max((len(study.arms[n].seeds) for n in gate.arms if study.arms[n].sequential), default=0)


def _result(groups: _Groups) -> GateResult:
    claims, bounds, risks = groups.claims, groups.bounds, groups.risks
    gate, first = claims.gate, groups.judged[0]
    shown = float(1 - (gate.confidence or DEFAULT_LEVEL))
    results = {each.group: _group_result(claims, each, bounds, shown) for each in groups.judged}
    # What the bounds, as they are shown, would make of each group.
    clears = [
        min(
            (_by_bounds(claims, c, bounds, Risks(shown, shown)) for c in each.conditions), key=_rank
        )
        for each in groups.judged
        if each.status
    ]
    noises = list(bounds.noises.values())
    result = replace(
        unjudged(gate),
        status=None,
        by_chance=left_to_chance(gate, claims.reader.study.metrics),
        covers=tuple(s for s in ("seeds", "items") if any(s in each.covers for each in noises)),
        percent=claims.is_share(first.group),
        groups=tuple(results.values()) if gate.each else (),
        facts=tuple(dict.fromkeys(_facts(claims, bounds))),
    )
    if gate.each and not gate.claim.comparisons:
        return result

    deciding, condition = results[groups.deciding.group], groups.deciding.condition
    result = replace(result, value=deciding.value, low=deciding.low, high=deciding.high)
    if not gate.each:
        result = replace(result, by_seed=_by_seed(condition.quantity, claims.reader.study.paired))
    if condition.comparison is None:
        return result
    clear = sorted(clears, key=_rank)[-groups.needed]
    undecided = clear == "inconclusive" and deciding.status != "inconclusive"
    result = replace(
        result,
        status=deciding.status,
        group=deciding.group if gate.each else None,
        comparison=condition.comparison,
        threshold=float(condition.threshold),
        band=_band(gate, first.conditions),
        within_noise=not gate.confidence and undecided and _has_bounds(deciding),
    )
    if not gate.confidence:
        return result
    result = replace(result, pass_level=1 - risks.passing, miss_level=1 - risks.missing)
    return replace(result, facts=(*result.facts, *_why(claims, condition, result, clear)))


def _by_seed(quantity: estimates.Quantity, paired: bool) -> tuple[float, ...]:
    """An arm with a single seed stands for every seed."""
    if not isinstance(quantity, estimates.Estimate) or not quantity.linear:
        return ()
    varying = {each: c for each, c in quantity.slope.items() if len(each.by_seed) > 1}
    seeds = {tuple(each.by_seed) for each in varying}
    if len(seeds) != 1 or not (paired or len({each.view for each in varying}) == 1):
        return ()
    offset = float(quantity.value) - sum(c * float(each.value) for each, c in varying.items())
    return tuple(
        offset + sum(c * float(each.by_seed[seed]) for each, c in varying.items())
        for seed in seeds.pop()
    )


def _group_result(claims: Claims, judged: _Judged, bounds: Bounds, risk: float) -> GroupResult:
    low, high = (_bound(judged.condition, bounds, side, risk) for side in (-1, 1))
    numbers = (None if x is None else float(x) for x in (judged.condition.value, low, high))
    return GroupResult(claims.named(judged.group), judged.status, *numbers)


def _bound(condition: Condition, bounds: Bounds, side: int, risk: float) -> Fraction | None:
    bound = bounds.bound(condition.quantity, side, risk)
    return condition.value if bound == condition.quantity.value else bound


def _by_bounds(claims: Claims, condition: Condition, bounds: Bounds, risks: Risks) -> GateStatus:
    """It passes if it holds at its worst bound, and misses if its best is not worthwhile."""
    assert condition.comparison is not None
    gate = claims.gate
    worst = {">": (-1,), "<": (1,), "=": (-1, 1)}[condition.comparison[0]]
    ends = (_bound(condition, bounds, side, risks.passing) for side in worst)
    if all(end is not None and condition.holds_at(end) for end in ends):
        return _unless_unreached(claims, condition, "pass")
    for side in worst:
        end = _bound(condition, bounds, -side, risks.missing)
        if end is not None and gate.worthwhile:
            end += side * gate.worthwhile.value
        if (
            end is not None
            and not condition.holds_at(end)
            and side * (end - condition.threshold) >= 0
        ):
            return _unless_unreached(claims, condition, "miss")
    return "inconclusive"


def _unless_unreached(claims: Claims, condition: Condition, status: GateStatus) -> GateStatus:
    """Steps to a target that half the runs never reached could be any number more."""
    slope = estimates.active(condition.quantity).slope
    for reading, weight in slope.items() if "reach" in claims.reader.study.rules else ():
        series = reading.columns[0].series
        if weight and series and series.mostly_unreached(reading.by_seed):
            would_help = (1 if weight > 0 else -1) in condition.signs
            if would_help != (status == "pass"):
                return "inconclusive"
    return status


def _too_few_seeds(claims: Claims, condition: Condition) -> bool:
    """Whether the gate speaks for all seeds on the strength of one, or before its first look."""
    gate, study = claims.gate, claims.reader.study
    if study.looks and 0 < look_of(study, gate) < study.looks.min:
        return True
    if gate.over or "seed" in gate.each:
        return False
    readings = estimates.readings(condition.quantity)
    lone = [each for each in readings if len(each.by_seed) == 1 and not each.counted]
    strict = "one-seed" in study.rules or not study.paired
    if strict and any(study.arms[each.view.arm].matched_by_default for each in lone):
        return True
    return bool(lone) and all(len(each.by_seed) == 1 for each in readings)


def _has_bounds(result: GroupResult | GateResult) -> bool:
    return result.low is not None and result.high is not None


def _band(gate: Gate, conditions: list[Condition]) -> tuple[float, float] | None:
    sides = gate.claim.sides
    if len(sides) < 3 or terms(sides[0]) or terms(sides[2]):
        return None
    low, high = sorted(float(condition.threshold) for condition in conditions)
    return low, high


def _facts(claims: Claims, bounds: Bounds) -> Iterator[Fact]:
    gate, arms = claims.gate, claims.reader.study.arms
    if gate.over:
        yield ("over-items",)
    noises = bounds.noises.values()
    many_seeds = any(noise.seeds > 1 for noise in noises)
    for reading in dict.fromkeys(reading for noise in noises for reading in noise.slope):
        arm, name = arms[reading.view.arm], reading.columns[0].name
        if many_seeds and len(arm.seeds) == 1 and arm.role != "reference":
            yield "arm-with-one-seed", arm.name
        for column in reading.columns:
            yield from column.series.facts() if column.series else ()
        if reading.total and len(reading.by_seed) > 1:
            yield "per-seed", reading.total
        trial = claims.reader.frames.evidence[reading.view.at(arm.seeds[0])]
        if name in MEASURED and reading.kind != "measured" and trial.observation:
            yield "own-figure", name
    for luck in claims.luck.values() if gate.confidence else ():
        if luck.in_items or many_seeds:
            yield "selected", str(luck.choice), luck.candidates
    if any(noise.items and noise.items.recurring for noise in noises):
        yield ("recurring-ids",)


def _why(
    claims: Claims, condition: Condition, result: GateResult, clear: GateStatus | None
) -> Iterator[Fact]:
    gate, study = claims.gate, claims.reader.study
    if result.status == "pass" and gate.worthwhile:
        best = result.high if 1 in condition.signs else result.low
        if best is not None and abs(best - condition.threshold) < gate.worthwhile.value:
            yield ("less-than-worthwhile",)
    if result.status != "inconclusive":
        return
    if study.looks and 0 < look_of(study, gate) < study.looks.min:
        yield "before-first-look", study.looks.min
    elif _too_few_seeds(claims, condition):
        yield ("one-seed",)
    elif not _has_bounds(result):
        yield ("no-bounds",)
    elif clear != "inconclusive":
        level = result.miss_level if clear == "miss" else result.pass_level
        yield "shared-risk", clear, level
