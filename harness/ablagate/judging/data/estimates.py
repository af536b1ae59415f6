"""Arithmetic on readings: an exact value, with its first-order slope in each reading.

`min`, `max` and `abs` have no single slope where their arguments are close, and that is where a
verdict is at stake. They are kept as an Extreme of smooth branches, and bounded branch by branch.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from fractions import Fraction
from functools import cached_property
from typing import Literal

from ablagate.judging.data.exact import SINGLE_ROUNDING
from ablagate.judging.data.readings import Reading

Slope = Mapping[Reading, float]

MAX_BRANCHES = 256
"""Past this, an expression keeps its value and has no bounds."""
_DIGITS = Context(prec=40, Emin=-999, Emax=999)
"""For log and exp. Decimal's are correctly rounded, so they are the same on any machine."""


class NotPositive(ArithmeticError):
    """The argument of a log."""


@dataclass(frozen=True, eq=False)
class Estimate:
    value: Fraction
    slope: Slope = field(default_factory=dict)
    divisor: Slope = field(default_factory=dict)
    """If it is a quotient, give or take constants: the slope of the log of its denominator."""
    linear: bool = True
    bounded: bool = True
    error: float = 0.0
    """From log and exp, the only operations that round."""

    def sign(self, against: Fraction = Fraction(0)) -> int:
        """-1, 0 or 1. It is 0 if only the rounding of stored numbers parts it from `against`."""
        gap = self.value - against
        size = abs(float(gap))
        largest = sum(abs(c) * max(map(abs, reading.span)) for reading, c in self.slope.items())
        if size < 4 * SINGLE_ROUNDING * largest + self.error:
            allowed = sum(abs(c) * reading.rounding for reading, c in self.slope.items())
            # The factor keeps neighbouring floats, which are two half-steps apart, unequal.
            if size < 0.999999 * allowed + self.error:
                return 0
        return (gap > 0) - (gap < 0)


@dataclass(frozen=True, eq=False)
class Extreme:
    """The greatest (1) or least (-1) of its branches."""

    side: Literal[1, -1]
    branches: tuple[Quantity, ...]

    @cached_property
    def value(self) -> Fraction:
        return active(self).value


Quantity = Estimate | Extreme


def of_reading(reading: Reading) -> Estimate:
    return Estimate(reading.value, {reading: 1.0})


def active(quantity: Quantity) -> Estimate:
    """The branch that gives `quantity` its value."""
    if isinstance(quantity, Estimate):
        return quantity
    return active(max(quantity.branches, key=lambda branch: quantity.side * branch.value))


def leaves(quantity: Quantity) -> Iterator[Estimate]:
    if isinstance(quantity, Estimate):
        yield quantity
    else:
        for branch in quantity.branches:
            yield from leaves(branch)


def readings(*quantities: Quantity) -> list[Reading]:
    return list({each: None for q in quantities for leaf in leaves(q) for each in leaf.slope})


def combined(*weighted: tuple[Slope, Fraction | float]) -> Slope:
    total: dict[Reading, float] = {}
    for slope, weight in weighted:
        for reading, coefficient in slope.items():
            total[reading] = total.get(reading, 0.0) + coefficient * float(weight)
    return total


def scaled(quantity: Quantity, factor: Fraction | int) -> Quantity:
    return multiply(quantity, Estimate(Fraction(factor)))


def add(x: Quantity, y: Quantity) -> Quantity:
    x, y = _within_limit(x, y)
    if isinstance(x, Extreme):
        return _through(x, lambda branch: add(branch, y), rising=True)
    if isinstance(y, Extreme):
        return add(y, x)
    return _derived(x.value + y.value, (x, 1), (y, 1), linear=True)


def multiply(x: Quantity, y: Quantity) -> Quantity:
    x, y = _within_limit(x, y)
    if isinstance(x, Extreme):
        return _through(x, lambda branch: multiply(branch, y), rising=y.value >= 0)
    if isinstance(y, Extreme):
        return multiply(y, x)
    return _derived(x.value * y.value, (x, y.value), (y, x.value), linear=not (x.slope and y.slope))


def divide(x: Quantity, y: Quantity) -> Quantity:
    """Raises ZeroDivisionError, also where only rounding keeps `y` from zero."""
    if active(y).sign() == 0:
        raise ZeroDivisionError
    x, y = _within_limit(x, _of_one_sign(y))
    if isinstance(x, Extreme):
        return _through(x, lambda branch: divide(branch, y), rising=y.value > 0)
    if isinstance(y, Extreme):
        return _through(y, lambda branch: divide(x, branch), rising=x.value < 0)
    value = x.value / y.value
    quotient = _derived(value, (x, 1 / y.value), (y, -value / y.value), linear=not y.slope)
    return replace(quotient, divisor=combined((y.slope, 1 / y.value))) if y.slope else quotient


def extreme(side: Literal[1, -1], branches: Sequence[Quantity]) -> Quantity:
    flat = [
        inner
        for branch in branches
        for inner in (
            branch.branches if isinstance(branch, Extreme) and branch.side == side else [branch]
        )
    ]
    whole = Extreme(side, tuple(flat))
    return whole if readings(whole) else active(whole)


def absolute(x: Quantity) -> Quantity:
    return extreme(1, [x, scaled(x, -1), Estimate(Fraction(0))])


def log(x: Quantity) -> Quantity:
    if active(x).sign() <= 0:
        raise NotPositive
    x = _of_one_sign(x)
    if isinstance(x, Extreme):
        return _through(x, log, rising=True)
    return _rounded(_DIGITS.ln(_decimal(x.value)), x, 1 / x.value)


def exp(x: Quantity) -> Quantity:
    if isinstance(x, Extreme):
        return _through(x, exp, rising=True)
    value = _DIGITS.exp(_decimal(x.value))
    return _rounded(value, x, Fraction(value))


def _decimal(value: Fraction) -> Decimal:
    return _DIGITS.divide(value.numerator, value.denominator)


def _derived(value: Fraction, *inputs: tuple[Estimate, Fraction | int], linear: bool) -> Estimate:
    """The chain rule. Each input comes with the derivative of `value` in it."""
    varying = [each for each, _ in inputs if each.slope]
    return Estimate(
        value,
        combined(*((each.slope, derivative) for each, derivative in inputs)),
        varying[0].divisor if linear and len(varying) == 1 else {},
        linear and all(each.linear for each in varying),
        all(each.bounded for each, _ in inputs),
        sum(each.error * abs(float(derivative)) for each, derivative in inputs if each.error),
    )


def _rounded(result: Decimal, x: Estimate, derivative: Fraction) -> Estimate:
    estimate = _derived(Fraction(result), (x, derivative), linear=False)
    size = abs(estimate.value) + abs(x.value * derivative)
    return replace(estimate, error=estimate.error + float(size) * 1e-35)


def _through(x: Extreme, function: Callable[[Quantity], Quantity], *, rising: bool) -> Quantity:
    """A monotone function of an extreme is an extreme of the function."""
    return extreme(1 if (x.side == 1) == rising else -1, [function(b) for b in x.branches])


def _of_one_sign(x: Quantity) -> Quantity:
    """`x` without branches across zero, where 1/x and log are not monotone."""
    return x if len({leaf.sign() for leaf in leaves(x)}) == 1 else active(x)


def _within_limit(x: Quantity, y: Quantity) -> tuple[Quantity, Quantity]:
    if len(list(leaves(x))) * len(list(leaves(y))) <= MAX_BRANCHES:
        return x, y
    return replace(active(x), bounded=False), active(y)
