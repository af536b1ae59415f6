"""Exact sums, and how far a stored number may lie from the number that was meant.

No sum here is rounded, so none depends on the order of the rows or on the machine.
"""

import math
from collections.abc import Collection
from fractions import Fraction

import numpy as np

from ablagate.evidence.arrays import Array

DOUBLE_ROUNDING = 1e-14
"""Relative. It leaves room for the few operations that a trial does before it logs a number."""
SINGLE_ROUNDING = 2.0**-24
"""Relative, and the most that `rounding` ever allows."""


def cell_sums(values: Array, cohort: Array, cohorts: int) -> Array:
    """For values by seed and row, their sums by seed and cohort, as floats."""
    seeds = len(values)
    if cohorts == 1:
        return np.asarray(values.sum(axis=1, dtype=float, keepdims=True))
    if values.shape[1] > seeds:
        return np.array([np.bincount(cohort, row, cohorts) for row in values])
    cells = cohort + cohorts * np.arange(seeds)[:, None]
    return np.bincount(cells.ravel(), values.ravel(), seeds * cohorts).reshape(seeds, cohorts)


def exact_sums(values: Array, cohort: Array, cohorts: int) -> Array:
    """`cell_sums` of finite values, as fractions.

    The values are cut into slices of so few bits that floating point adds each without error.
    """
    bits = 52 - values.shape[1].bit_length()
    whole = values.dtype.kind != "f"
    totals = np.zeros((len(values), cohorts), object)
    lowest = 0
    rest = values
    while largest := max(abs(rest.max().item()), abs(rest.min().item())):
        shift = math.frexp(largest)[1] - bits
        if whole and shift <= 0:
            shift, top, rest = 0, rest, np.zeros(1)
        elif whole:
            top, rest = rest >> shift, rest & ((1 << shift) - 1)
        else:
            top = np.ldexp(rest, -shift, dtype=float)
            np.trunc(top, out=top)
        if shift < lowest:
            totals, lowest = totals << (lowest - shift), shift
        sums = cell_sums(top, cohort, cohorts).astype(np.int64).astype(object)
        totals = totals + (sums << (shift - lowest))
        if not whole:
            rest = np.subtract(rest, np.ldexp(top, shift, out=top), out=top)
    return np.asarray(totals * Fraction(1, 1 << -lowest))


def numerators(values: Collection[Fraction]) -> tuple[list[int], int]:
    """Over their common denominator, since whole numbers add far faster than fractions."""
    common = math.lcm(*(value.denominator for value in values))
    return [value.numerator * (common // value.denominator) for value in values], common


def exact_mean(values: Collection[Fraction]) -> Fraction:
    tops, common = numerators(values)
    return Fraction(sum(tops), common * len(tops))


def rounding(values: Array) -> Array:
    """For each value, how far it may lie from the decimal or ratio that it stands for.

    Whole numbers and short binary fractions such as 0.75 are exact. A value that fits a float32
    is taken to have been one, since a float32 that is logged arrives as a double.
    """
    size = np.abs(values.astype(float))
    single = size.astype(np.float32)
    allowed = np.where(single == size, np.spacing(single) / 2, size * DOUBLE_ROUNDING)
    leading = np.ldexp(np.frexp(size)[0], 10)
    return np.where((size == np.rint(size)) | (leading == np.rint(leading)), 0.0, allowed)
