"""What the text of a gate tells a report: its unit, and which way a metric is better."""

from ablagate.judging.verdict import GateResult, Verdict
from ablagate.report.figures import Unit
from ablagate.study.expression import (
    Binary,
    Call,
    Expression,
    Negate,
    Number,
    leanings,
    terms,
    walk,
)
from ablagate.study.parser import parse_claim


def unit_of(gate: GateResult) -> Unit:
    claim = parse_claim(gate.require)
    measured = [side for side in claim.sides if terms(side)]
    in_points = any(isinstance(node, Number) and node.text.endswith("pp") for node in walk(claim))
    return Unit(gate.percent, in_points or len(measured) > 1 or any(map(_subtracts, measured)))


def _subtracts(node: Expression) -> bool:
    """Whether the value is one measurement less another."""
    match node:
        case Negate(operand):
            return _subtracts(operand)
        case Call("min" | "max" | "abs", arguments):
            return any(map(_subtracts, arguments))
        case Binary(operator, left, right) if terms(left) and terms(right):
            return operator == "-" or (operator == "+" and _subtracts(left) and _subtracts(right))
        case Binary(_, left, right):
            return _subtracts(left) or _subtracts(right)
    return False


def directions(verdict: Verdict) -> dict[str, int]:
    """For each metric that the gates take a side on: 1 if they want it higher, -1 if lower.

    A gate wants its control to do badly, which is the surest sign; else its first term to do well.
    """
    rivals = {
        result.arm.partition("(")[0]
        for result in verdict.arms
        if result.role in ("control", "reference")
    }
    from_first: dict[str, int] = {}
    from_rivals: dict[str, int] = {}
    for gate in verdict.gates:
        for term, leaning in leanings(parse_claim(gate.require)).items():
            if leaning and term.arm in rivals:
                from_rivals.setdefault(term.name, -leaning)
            elif leaning:
                from_first.setdefault(term.name, leaning)
    return from_first | from_rivals
