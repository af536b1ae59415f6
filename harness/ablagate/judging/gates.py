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

from ablagate.judging.claims import Claims, Condition
from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.reader import Group
from ablagate.judging.data.selection import Selector
from ablagate.judging.stats.bounds import VERSIONS, Bounds
from ablagate.judging.stats.looks import risk_at
from ablagate.judging.verdict import Fact, GateResult, GateStatus, GroupResult, Look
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


@dataclass(frozen=True)
class _Judged:
    """One group, by its deciding condition."""

    result: GroupResult
    condition: Condition
    clear: GateStatus | None
    """What its bounds, as shown, would make of it."""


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


def judge_gate(selector: Selector, gate: Gate) -> GateResult:
    """Raises EvidenceError if the evidence does not allow an answer."""
    try:
        return _judge(Claims(selector, gate))
    except OverflowError:
        raise EvidenceError("A value is too large to be a finite number.") from None


def look_at(selector: Selector, gate: Gate) -> Look:
    """`judge_gate`'s status without the rest, which is all that a look needs."""
    claims = Claims(selector, gate)
    groups, needed, bounds, risks = _terms(claims)

    def deciding(group: Group) -> tuple[GateStatus, Condition]:
        found = ((_status(claims, each, bounds, risks), each) for each in claims.conditions(group))
        return min(found, key=order)

    def order(pair: tuple[GateStatus, Condition]) -> tuple[int, Fraction]:
        return RANK[pair[0]], pair[1].margin

    status, condition = sorted(map(deciding, groups), key=order)[-needed]
    look = Look(look_of(claims.reader.study, gate), status, float(condition.value))
    if not (look.seeds and gate.confidence and (side := sum(condition.signs))):
        return look
    worthy = side * gate.worthwhile.value if gate.worthwhile else 0
    passes, misses = (
        None if end is None else float(condition.threshold + beyond + condition.value - end)
        for end, beyond in (
            (_bound(condition, bounds, -side, risks.passing), 0),
            (_bound(condition, bounds, side, risks.missing), worthy),
        )
    )
    return replace(look, passes=passes, misses=misses)


def look_of(study: Study, gate: Gate) -> int:
    """How many seeds of the study's range `gate` reads; 0 if it has no range."""
    return max((len(study.arms[n].seeds) for n in gate.arms if study.arms[n].sequential), default=0)


def _terms(claims: Claims) -> tuple[list[Group], int, Bounds, Risks]:
    gate, groups, study = claims.gate, claims.groups(), claims.reader.study
    seeds = look_of(study, gate)
    bounds = VERSIONS[study.rules["bounds"]](
        claims.luck,
        seeds_vary=gate.over is None,
        paired=study.paired,
        at_look=partial(risk_at, study.looks, seeds) if study.looks and seeds else float,
    )
    needed = gate.at_least or len(groups)
    return groups, needed, bounds, Risks.of(study, gate, len(groups), needed)


def _judge(claims: Claims) -> GateResult:
    gate = claims.gate
    groups, needed, bounds, risks = _terms(claims)
    judged = [_judge_group(claims, group, bounds, risks) for group in groups]
    noises = list(bounds.noises.values())
    result = replace(
        unjudged(gate),
        status=None,
        by_chance=left_to_chance(gate, claims.reader.study.metrics),
        covers=tuple(s for s in ("seeds", "items") if any(s in each.covers for each in noises)),
        percent=claims.is_share(groups[0]),
        groups=tuple(each.result for each in judged) if gate.each else (),
        facts=tuple(dict.fromkeys(_facts(claims, bounds))),
    )
    if gate.each and not gate.claim.comparisons:
        return result

    ranked = sorted(judged, key=lambda each: (-RANK[each.result.status], -each.condition.margin))
    deciding, condition = ranked[needed - 1].result, ranked[needed - 1].condition
    result = replace(result, value=deciding.value, low=deciding.low, high=deciding.high)
    if not gate.each:
        result = replace(result, by_seed=_by_seed(condition.quantity, claims.reader.study.paired))
    if condition.comparison is None:
        return result
    clear = sorted((each.clear for each in judged), key=_rank)[-needed]
    result = replace(
        result,
        status=deciding.status,
        group=deciding.group if gate.each else None,
        comparison=condition.comparison,
        threshold=float(condition.threshold),
        band=_band(claims, groups[0]),
        within_noise=not gate.confidence and clear == "inconclusive" and _has_bounds(deciding),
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


def _judge_group(claims: Claims, group: Group, bounds: Bounds, risks: Risks) -> _Judged:
    gate = claims.gate
    shown = float(1 - (gate.confidence or DEFAULT_LEVEL))
    conditions = claims.conditions(group)
    judged = []
    for condition in conditions:
        status: GateStatus | None = None
        clear: GateStatus | None = None
        if condition.comparison:
            clear = _by_bounds(gate, condition, bounds, Risks(shown, shown))
            status = _status(claims, condition, bounds, risks)
        low, high = (_bound(condition, bounds, side, shown) for side in (-1, 1))
        numbers = (None if x is None else float(x) for x in (condition.value, low, high))
        judged.append(_Judged(GroupResult(claims.named(group), status, *numbers), condition, clear))
    deciding = min(judged, key=lambda each: (RANK[each.result.status], each.condition.margin))
    return replace(deciding, clear=min((each.clear for each in judged), key=_rank))


def _status(claims: Claims, condition: Condition, bounds: Bounds, risks: Risks) -> GateStatus:
    if not claims.gate.confidence:
        return "pass" if condition.holds_at(condition.value) else "miss"
    if _too_few_seeds(claims, condition):
        return "inconclusive"
    return _by_bounds(claims.gate, condition, bounds, risks)


def _bound(condition: Condition, bounds: Bounds, side: int, risk: float) -> Fraction | None:
    bound = bounds.bound(condition.quantity, side, risk)
    return condition.value if bound == condition.quantity.value else bound


def _by_bounds(gate: Gate, condition: Condition, bounds: Bounds, risks: Risks) -> GateStatus:
    """It passes if it holds at its worst bound, and misses if its best is not worthwhile."""
    assert condition.comparison is not None
    worst = {">": (-1,), "<": (1,), "=": (-1, 1)}[condition.comparison[0]]
    ends = (_bound(condition, bounds, side, risks.passing) for side in worst)
    if all(end is not None and condition.holds_at(end) for end in ends):
        return "pass"
    for side in worst:
        end = _bound(condition, bounds, -side, risks.missing)
        if end is not None and gate.worthwhile:
            end += side * gate.worthwhile.value
        if (
            end is not None
            and not condition.holds_at(end)
            and side * (end - condition.threshold) >= 0
        ):
            return "miss"
    return "inconclusive"


def _too_few_seeds(claims: Claims, condition: Condition) -> bool:
    """Whether the gate speaks for all seeds on the strength of one, or before its first look."""
    gate, study = claims.gate, claims.reader.study
    if study.looks and 0 < look_of(study, gate) < study.looks.min:
        return True
    if gate.over or "seed" in gate.each:
        return False
    readings = estimates.readings(condition.quantity)
    lone = [each for each in readings if len(each.by_seed) == 1 and not each.counted]
    if not study.paired and any(study.arms[each.view.arm].matched_by_default for each in lone):
        return True
    return bool(lone) and all(len(each.by_seed) == 1 for each in readings)


def _has_bounds(result: GroupResult | GateResult) -> bool:
    return result.low is not None and result.high is not None


def _band(claims: Claims, group: Group) -> tuple[float, float] | None:
    sides = claims.gate.claim.sides
    if len(sides) < 3 or terms(sides[0]) or terms(sides[2]):
        return None
    low, high = sorted(float(condition.threshold) for condition in claims.conditions(group))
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
