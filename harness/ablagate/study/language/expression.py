"""The syntax tree of gates, diagnostics and derived metrics, and what can be read off it.

Numbers are exact fractions, so that ties are exact. `str(node)` parses back to an equal node.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

Scalar = str | int | float | bool | None
Point = tuple[tuple[str, Scalar], ...]
"""Keys with one value each, sorted by key: `(("depth", 10),)`."""

Operator = Literal["+", "-", "*", "/"]
Function = Literal["min", "max", "abs", "log", "exp"]
Comparison = Literal["<", "<=", ">", ">=", "=="]


def quoted(name: str) -> str:
    """A column's name as an expression spells it."""
    return name if name.isidentifier() else f"`{name}`"


def arm_at(arm: str, point: Point) -> str:
    """`static(depth=10)`, or the bare name where there is no point."""
    pairs = (f"{quoted(key)}={json.dumps(value, ensure_ascii=False)}" for key, value in point)
    return f"{arm}({', '.join(pairs)})" if point else arm


@dataclass(frozen=True)
class Number:
    """A constant. `5pp` and `5%` have the value 1/20 and `percent` set."""

    value: Fraction
    percent: bool = False
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.text or str(self.value)


@dataclass(frozen=True)
class Term:
    """`arm.name`, `arm(key=value).name`, `sum(arm.name)` or `count(arm.name)`.

    Keys of `at` that the arm sweeps name a point. Any others keep only the items that the arm
    recorded with those labels; see `Arm.split`.
    """

    arm: str
    name: str
    at: Point = ()
    total: Literal["sum", "count"] | None = None

    def __str__(self) -> str:
        text = f"{arm_at(self.arm, self.at)}.{quoted(self.name)}"
        return f"{self.total}({text})" if self.total else text


@dataclass(frozen=True)
class Name:
    """Another metric or column of the same arm. Only derived metrics hold these."""

    name: str

    def __str__(self) -> str:
        return quoted(self.name)


@dataclass(frozen=True)
class Negate:
    operand: Expression

    def __str__(self) -> str:
        return f"-{_grouped(self.operand, 3)}"


@dataclass(frozen=True)
class Binary:
    operator: Operator
    left: Expression
    right: Expression

    @property
    def precedence(self) -> int:
        return 1 if self.operator in "+-" else 2

    def __str__(self) -> str:
        left = _grouped(self.left, self.precedence)
        return f"{left} {self.operator} {_grouped(self.right, self.precedence + 1)}"


@dataclass(frozen=True)
class Call:
    function: Function
    arguments: tuple[Expression, ...]

    def __str__(self) -> str:
        return f"{self.function}({', '.join(map(str, self.arguments))})"


Expression = Number | Term | Name | Negate | Binary | Call


@dataclass(frozen=True)
class Claim:
    """One side compared with another, or a band: three sides and two comparisons, both one way.

    A diagnostic may be a bare value: one side and no comparison.
    """

    sides: tuple[Expression, ...]
    comparisons: tuple[Comparison, ...]

    def __str__(self) -> str:
        rest = (f" {op} {side}" for op, side in zip(self.comparisons, self.sides[1:], strict=True))
        return f"{self.sides[0]}{''.join(rest)}"


def _grouped(node: Expression, precedence: int) -> str:
    return f"({node})" if isinstance(node, Binary) and node.precedence < precedence else str(node)


def walk(node: Expression | Claim) -> Iterator[Expression]:
    """Every expression at or under `node`, left to right."""
    if not isinstance(node, Claim):
        yield node
    match node:
        case Negate(operand):
            yield from walk(operand)
        case Binary(_, left, right):
            yield from walk(left)
            yield from walk(right)
        case Call(_, children) | Claim(children, _):
            for child in children:
                yield from walk(child)


def terms(node: Expression | Claim) -> tuple[Term, ...]:
    """The distinct terms under `node`, in order of appearance."""
    return tuple(dict.fromkeys(each for each in walk(node) if isinstance(each, Term)))


def directions(claim: Claim) -> dict[Term, int]:
    """For each term, 1 if a larger value helps the claim to pass, -1 if it hinders, else 0.

    A term that multiplies or divides another is taken to be positive.
    """
    found: dict[Term, int] = {}

    def visit(node: Expression, sign: int) -> None:
        match node:
            case Term():
                found[node] = sign if found.get(node, sign) == sign else 0
            case Negate(operand):
                visit(operand, -sign)
            case Binary("+" | "-" as operator, left, right):
                visit(left, sign)
                visit(right, sign if operator == "+" else -sign)
            case Binary(operator, left, right):
                visit(left, sign * _written_sign(right))
                visit(right, sign * _written_sign(left) * (1 if operator == "*" else -1))
            case Call(function, arguments):
                for argument in arguments:
                    visit(argument, 0 if function == "abs" else sign)

    for index, comparison in enumerate(claim.comparisons):
        sign = {">": 1, "<": -1, "=": 0}[comparison[0]]
        visit(claim.sides[index], sign)
        visit(claim.sides[index + 1], -sign)
    return found


def _written_sign(factor: Expression) -> int:
    return -_written_sign(factor.operand) if isinstance(factor, Negate) else 1
