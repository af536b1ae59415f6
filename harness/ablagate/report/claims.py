"""What the text of a gate tells a report: its unit, and which way a metric is better."""

import re
from dataclasses import replace
from typing import NamedTuple

from ablagate.judging.verdict import GateResult, Verdict
from ablagate.report.numbers import Unit
from ablagate.study.language.expression import (
    Binary,
    Call,
    Expression,
    Negate,
    Number,
    Term,
    directions,
    terms,
    walk,
)
from ablagate.study.language.parser import parse_claim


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


def with_one_unit(verdict: Verdict) -> Verdict:
    """A metric that is in percent somewhere is shown so in the arms and diagnostics too.

    Judging marks each figure alone, so an accuracy made of partial credit would be 0.22 in one
    row and 22% in the next.
    """
    shares = {result.metric for result in verdict.arms if result.percent}
    shares.update(name for gate in verdict.gates if gate.percent for name in summed(gate))
    shares -= {result.metric for result in verdict.arms if abs(result.value or 0) > 1}

    def is_share(diagnostic: GateResult) -> bool:
        names = summed(diagnostic)
        return bool(names) and names <= shares and abs(diagnostic.value or 0) <= 1

    return replace(
        verdict,
        arms=tuple(replace(r, percent=r.percent or r.metric in shares) for r in verdict.arms),
        diagnostics=tuple(
            replace(one, percent=one.percent or is_share(one)) for one in verdict.diagnostics
        ),
    )


def summed(gate: GateResult) -> set[str]:
    """The metrics that it reads, if it only adds and subtracts them."""
    names = set()
    for node in walk(parse_claim(gate.require)):
        match node:
            case Term(name=name, total=None):
                names.add(name)
            case Term() | Binary("*" | "/") | Call("log" | "exp"):
                return set()
    return names


def ablated_arm(gate: GateResult) -> str | None:
    """For a claim as `ablate` writes it, the arm that lacks the component."""
    written = re.fullmatch(r"full(\..+) [<>] (no_\w+)\1", gate.require)
    return written[2] if written and gate.claim else None


class Aim(NamedTuple):
    """What the gates want of one metric."""

    direction: int
    """1 for higher, -1 for lower."""
    arms: set[str]
    """The arms that they want it of, which an intervention that should hurt is not."""


def aims(verdict: Verdict) -> dict[str, Aim]:
    """A gate wants its control to do badly, which is the surest sign; else its first term well."""
    rivals = {r.name for r in verdict.arms if r.role in ("control", "reference")}
    directed = [
        (term, sign)
        for gate in verdict.gates
        for term, sign in directions(parse_claim(gate.require)).items()
        if sign
    ]
    found: dict[str, Aim] = {}
    for term, sign in sorted(directed, key=lambda pair: pair[0].arm not in rivals):
        aim = found.setdefault(term.name, Aim(-sign if term.arm in rivals else sign, set()))
        if sign == aim.direction and term.arm not in rivals:
            aim.arms.add(term.arm)
    return found
