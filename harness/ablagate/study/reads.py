"""What a study's terms read once derived metrics are written out, and on which scale."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from fractions import Fraction

from ablagate.study.language.expression import (
    Binary,
    Call,
    Expression,
    Name,
    Negate,
    Number,
    Term,
    terms,
    walk,
)
from ablagate.study.plan import Gate, Metric, Study

Summand = tuple[Expression, Fraction]
"""Something that is added or compared, with the size of the plain factor on it."""


def metric_of(study: Study, term: Term) -> Metric:
    """The metric that `term` names. A bare column is its own mean.

    `sum` and `count` take a column, or the column and filter of a metric that is a mean.
    """
    metric = study.metrics.get(term.name)
    if metric is None or (term.total and metric.mean is None):
        return Metric(term.name, mean=term.name)
    return replace(metric, macro=(), unit=None) if term.total else metric


def column_names(metric: Metric) -> tuple[str, ...]:
    """The column of a mean, or the numerator and denominator of a ratio."""
    return metric.ratio or (metric.mean or metric.name,)


def lineage(study: Study, name: str) -> list[str]:
    """The arm, and the arms that it is `from`."""
    parent = study.arms[name].parent
    return [name] if parent is None else [name, *lineage(study, parent)]


def written_out(expression: Expression, term: Term) -> Expression:
    """A derived metric's expression, with each name made a term of the arm that `term` reads."""
    match expression:
        case Name(name):
            return replace(term, name=name)
        case Negate(operand):
            return Negate(written_out(operand, term))
        case Binary(operator, left, right):
            return Binary(operator, written_out(left, term), written_out(right, term))
        case Call(function, arguments):
            return Call(function, tuple(written_out(each, term) for each in arguments))
    return expression


def base_terms(study: Study, term: Term) -> Iterator[Term]:
    """The means and ratios that `term` comes down to."""
    if expression := metric_of(study, term).expression:
        for inner in terms(written_out(expression, term)):
            yield from base_terms(study, inner)
    else:
        yield term


def left_to_chance(gate: Gate, metrics: Mapping[str, Metric]) -> bool:
    """False for a bare value, `==`, `each: seed`, and a gate on counts and parameters alone."""

    def is_size(name: str) -> bool:
        if name not in metrics or (expression := metrics[name].expression) is None:
            return name == "parameters" and name not in metrics
        return all(is_size(node.name) for node in walk(expression) if isinstance(node, Name))

    if gate.claim.comparisons in ((), ("==",)) or "seed" in gate.each:
        return False
    return not all(term.total == "count" or is_size(term.name) for term in terms(gate.claim))


def deciding_labels(study: Study) -> frozenset[str]:
    """The labels that bear on the outcome: all but those that only diagnostics name."""
    read = [term for gate in (*study.gates, *study.validity) for term in terms(gate.claim)]
    arms = {term.arm: study.arms[term.arm] for term in read}
    read += [Term(name, arm.select.metric) for name, arm in arms.items() if arm.select]
    names = {base.name for term in read for base in base_terms(study, term)}
    metrics = {name: metric for name, metric in study.metrics.items() if name in names}
    return replace(study, arms=arms, metrics=metrics, diagnostics=()).labels


def sums(study: Study, sides: Iterable[Expression]) -> Iterator[list[Summand]]:
    """Each set of things that must be on one scale, because they are added or compared.

    The first is that of `sides` themselves; the rest lie inside products, ratios, log and exp.
    """
    found = [summand for side in sides for summand in _summands(study, side, Fraction(1))]
    yield found
    for node, _ in found:
        inside: tuple[Expression, ...] = ()
        if isinstance(node, Binary):
            inside = (node.left, node.right)
        elif isinstance(node, Call):
            inside = node.arguments
        for child in inside:
            yield from sums(study, [child])


def shares(study: Study, gate: Gate) -> dict[Term, Fraction]:
    """The terms without a unit that are set against % or pp, so must lie in [-1, 1].

    Each comes with the factor by which the claim shrinks it first, as in `a.x / 100`.
    """
    return {
        node: min(factor, Fraction(1))
        for summands in sums(study, gate.scaled)
        if any(isinstance(node, Number) and node.percent for node, _ in summands)
        for node, factor in summands
        if isinstance(node, Term) and factor and not metric_of(study, node).unit
    }


def _summands(study: Study, node: Expression, factor: Fraction) -> Iterator[Summand]:
    match node:
        case Negate(operand):
            yield from _summands(study, operand, factor)
        case Binary("+" | "-", left, right):
            yield from _summands(study, left, factor)
            yield from _summands(study, right, factor)
        case Binary("*", Number(value, False), other) | Binary("*", other, Number(value, False)):
            yield from _summands(study, other, factor * abs(value))
        case Binary("/", other, Number(value, False)) if value:
            yield from _summands(study, other, factor / abs(value))
        case Call("min" | "max" | "abs", arguments):
            for argument in arguments:
                yield from _summands(study, argument, factor)
        case Term() if (metric := metric_of(study, node)).expression and not metric.unit:
            yield from _summands(study, written_out(metric.expression, node), factor)
        case _:
            yield node, factor
