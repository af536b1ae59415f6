"""Refuses a gate that cannot fail or cannot pass, whatever the results.

A comparison is brought to a weighted sum of terms, so that what cancels is seen to, and bounded by
what is known of each: `abs`, `exp` and counts are not negative, and a term that is set against a
percentage lies in [-1, 1], or the run is void. Two such terms are taken to differ by 100pp at most.
It refuses only what that shows.
"""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

from ablagate.errors import InputError
from ablagate.study.language.expression import (
    Binary,
    Call,
    Comparison,
    Expression,
    Negate,
    Number,
    Term,
)
from ablagate.study.plan import MEASURED, Gate, Study
from ablagate.study.reads import metric_of, shares, sums, written_out

_Sum = dict[Expression | None, Fraction]
"""Each part that is not a sum itself, to its weight. The constant stands under None."""
_Range = tuple[Fraction | float, Fraction | float]

_EXPANSIONS = 2
"""How many of a sum's `min`, `max` and `abs` are tried argument by argument."""


def check_satisfiable(study: Study) -> None:
    """Raises InputError at the first gate or validity check that decides nothing."""
    for gate in study.every_gate:
        _check_units(study, gate)
    for gate in (*study.gates, *study.validity):
        try:
            flaw = next(_flaws(study, gate), None)
        except ZeroDivisionError:
            flaw = "cannot pass: it divides by zero", "Correct the expression."
        if flaw:
            raise InputError(f"`{gate.name}` {flaw[0]}.", at=gate.at, fix=flaw[1])
    _check_together(study)


def _check_units(study: Study, gate: Gate) -> None:
    """Against a metric in percent, 0.5 could be half a point or half of all."""
    for summands in sums(study, gate.scaled):
        nodes = [node for node, factor in summands if factor <= 1]
        scaled = [n for n in nodes if isinstance(n, Term) and metric_of(study, n).unit]
        bare = [n for n, _ in summands if isinstance(n, Number) and n.value and not n.percent]
        if scaled and bare:
            raise InputError(
                f"`{scaled[0].name}` is in percent, so `{bare[0]}` in `{gate.name}` needs a unit.",
                at=gate.at,
                fix=f"Write `{bare[0]}%` or `{bare[0]}pp` if it is on the scale of 0 to 100.",
            )


def _flaws(study: Study, gate: Gate) -> Iterator[tuple[str, str]]:
    """What is wrong with `gate`, each with its fix."""
    algebra = _Algebra(study, gate)
    margins = list(algebra.margins())
    answers = [algebra.answer(margin, comparison) for margin, comparison in margins]
    if len(margins) == 2 and algebra.exclusive(*margins):
        yield "cannot pass: its band is empty", "Put the lower edge below the upper."
    if False in answers:
        yield f"cannot pass: `{gate.claim}` is false whatever the results", _CHECK
    if all(answers) and (gate in study.gates or not any(set(m) - {None} for m, _ in margins)):
        yield f"cannot fail: `{gate.claim}` is true whatever the results", _CHECK
    if gate.confidence and "==" in gate.claim.comparisons:
        fix = "State how close is close enough, as in `abs(a.x - b.x) <= 1pp`."
        yield "cannot pass: no confidence bound shows exact equality", fix
    if gate.at_least and gate.at_least > (most := _most_groups(study, gate)):
        yield f"cannot pass: it needs {gate.at_least} groups of {most}", "Lower `at_least`."


_CHECK = "Check its arms, its threshold and the direction of its comparison."


def _most_groups(study: Study, gate: Gate) -> float:
    """For `judge`, a table may bring seeds that the study does not list."""
    arms = [study.arms[name] for name in gate.arms]
    listed = study.document.get("seeds") or any(arm.run or arm.command for arm in arms)
    sizes = {"seed": max(len(arm.seeds) for arm in arms)} if listed else {}
    sizes |= {name: len(values) for name, values in gate.where.items()}
    return math.prod(sizes.get(name, math.inf) for name in gate.each)


def _check_together(study: Study) -> None:
    """Two gates on the same items that no results could both pass."""
    seen: dict[object, list[tuple[Gate, tuple[_Sum, Comparison]]]] = {}
    gates = ((part, g) for part, own in study.parts.items() for g in own if not g.at_least)
    for part, gate in gates:
        algebra = _Algebra(study, gate)
        for margin in algebra.margins():
            parts = frozenset(margin[0]) - {None}
            earlier = seen.setdefault((part, parts, gate.each, frozenset(gate.where.items())), [])
            for other, its in earlier:
                if algebra.exclusive(margin, its):
                    message = f"`{other.name}` and `{gate.name}` cannot both pass."
                    raise InputError(message, at=gate.at, fix=_CHECK)
            earlier.append((gate, margin))


class _Algebra:
    def __init__(self, study: Study, gate: Gate):
        self.study, self.claim = study, gate.claim
        self.shares = shares(study, gate)

    def margins(self) -> Iterator[tuple[_Sum, Comparison]]:
        """Each comparison as a sum that must be `>`, `>=` or `==` zero."""
        pairs = itertools.pairwise(map(self.sum, self.claim.sides))
        for (left, right), comparison in zip(pairs, self.claim.comparisons, strict=True):
            if comparison[0] == "<":
                yield _added(right, left, -1), ">" if comparison == "<" else ">="
            else:
                yield _added(left, right, -1), comparison

    def answer(self, margin: _Sum, comparison: Comparison) -> bool | None:
        """True or False if the results cannot matter."""
        low, high = self.range(margin, _EXPANSIONS)
        if comparison == "==":
            return True if low == high == 0 else None if low <= 0 <= high else False
        if low > 0 or (low == 0 and comparison == ">="):
            return True
        return False if high < 0 or (high == 0 and comparison == ">") else None

    def exclusive(self, one: tuple[_Sum, Comparison], other: tuple[_Sum, Comparison]) -> bool:
        """If both hold then so does their sum."""
        strict = ">" in (one[1], other[1])
        return self.answer(_added(one[0], other[0], 1), ">" if strict else ">=") is False

    def sum(self, node: Expression) -> _Sum:
        match node:
            case Number(value):
                return _added({}, {None: value}, 1)
            case Term() if (metric := metric_of(self.study, node)).expression and not metric.unit:
                return self.sum(written_out(metric.expression, node))
            case Negate(operand):
                return _added({}, self.sum(operand), -1)
            case Binary(operator, left, right):
                if (found := _arithmetic(operator, self.sum(left), self.sum(right))) is not None:
                    return found
        return {node: Fraction(1)}

    def range(self, total: _Sum, expansions: int) -> _Range:
        low: Fraction | float = Fraction(0)
        high: Fraction | float = Fraction(0)
        for part, weight in total.items():
            ends = sorted(_times(end, weight) for end in self._range_of(part))
            low, high = _plus(low, ends[0]), _plus(high, ends[1])
        weights = {part: weight for part, weight in total.items() if part is not None}
        as_written = {term for term, factor in self.shares.items() if factor == 1}
        if sorted(weights.values()) == [-1, 1] and weights.keys() <= as_written:
            constant = total.get(None, Fraction(0))  # Two shares differ by 100pp at most.
            low, high = max(low, constant - 1), min(high, constant + 1)
        kinked = (p for p in total if isinstance(p, Call) and p.function in ("min", "max", "abs"))
        if expansions and (call := next(kinked, None)):
            rest = {part: weight for part, weight in total.items() if part != call}
            arguments = call.arguments
            if call.function == "abs":
                arguments = (arguments[0], Negate(arguments[0]))
            branches = (_added(rest, self.sum(each), total[call]) for each in arguments[:16])
            lows, highs = zip(*(self.range(each, expansions - 1) for each in branches), strict=True)
            pick = max if (call.function != "min") == (total[call] > 0) else min
            if len(arguments) <= 16:
                low, high = max(low, pick(lows)), min(high, pick(highs))
        return low, high

    def _range_of(self, part: Expression | None) -> _Range:
        match part:
            case None:
                return Fraction(1), Fraction(1)
            case Call("abs"):
                return Fraction(0), math.inf
            case Call("exp"):
                return Fraction(1, 10**1000), math.inf
            case Binary("*", left, right) if left == right:
                return Fraction(0), math.inf
            case Term():
                most = 1 / self.shares[part] if part in self.shares else math.inf
                measured = part.name in MEASURED and part.name not in self.study.metrics
                return Fraction(0) if part.total == "count" or measured else -most, most
        return -math.inf, math.inf


def _times(end: Fraction | float, weight: Fraction) -> Fraction | float:
    return end * (1 if weight > 0 else -1) if isinstance(end, float) else end * weight


def _plus(one: Fraction | float, other: Fraction | float) -> Fraction | float:
    """Infinity is the only float here. Adding a fraction to it would round that, or overflow."""
    return next((end for end in (one, other) if isinstance(end, float)), None) or one + other


def _added(one: _Sum, other: _Sum, weight: Fraction | int) -> _Sum:
    parts = {**one, **other}
    total = {p: one.get(p, Fraction(0)) + weight * other.get(p, Fraction(0)) for p in parts}
    return {part: each for part, each in total.items() if each}


def _arithmetic(operator: str, left: _Sum, right: _Sum) -> _Sum | None:
    """None if the result is not a sum of the same parts."""
    if operator in "+-":
        return _added(left, right, 1 if operator == "+" else -1)
    if operator == "*" and left.keys() <= {None}:
        left, right = right, left
    if right.keys() <= {None}:
        constant = right.get(None, Fraction(0))
        return _added({}, left, constant if operator == "*" else 1 / constant)
    if operator == "/":
        part = next(iter(right))
        ratio = left.get(part, Fraction(0)) / right[part]
        if not _added(left, right, -ratio):
            return _added({}, {None: ratio}, 1)
    return None
