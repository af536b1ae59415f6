from fractions import Fraction

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ablagate.report.axis import ASCII, CELLS, Axis, Estimate
from ablagate.report.numbers import Unit

POINTS = Unit(percent=True, difference=True)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-2, 2)
QUICK = settings(max_examples=150)


@pytest.mark.parametrize(
    ("unit", "estimate", "threshold", "expected"),
    [
        (POINTS, (0.00163, -0.0077, 0.011), 0.05, ("+0.16pp", "[-0.77, +1.10]")),
        (POINTS, (0.049976,), 0.05, ("+4.9976pp", "")),
        (POINTS, (0.0500001,), 0.05, ("+5.00001pp", "")),
        (POINTS, (0.05,), 0.05, ("+5.00pp", "")),
        (POINTS, (0.06, 0.049999, 0.07), 0.05, ("+6.00pp", "[+4.9999, +7.00]")),
        (POINTS, (-0.00001,), 0.05, ("-0.001pp", "")),
        (POINTS, (-0.0,), 0.05, ("0.00pp", "")),
        (Unit(percent=True), (0.07,), 0.5, ("7.00%", "")),
        (Unit(), (1024.0,), 1024, ("1,024", "")),
        (Unit(), (0.72041, 0.70111, 0.73971), 0, ("0.7204", "[0.7011, 0.7397]")),
        (Unit(), (1000.001, 1000.0005, 1000.0015), 0, ("1,000.0010", "[1,000.0005, 1,000.0015]")),
        (Unit(), (1.23456e-9,), 0, ("1.235e-9", "")),
        (Unit(), (1.23456e30,), 0, ("1.235e+30", "")),
    ],
)
def test_figures_as_printed(unit, estimate, threshold, expected):
    assert unit.shown(Estimate(*estimate), [threshold]) == expected


def test_threshold_is_printed_as_written():
    assert [POINTS.threshold(value) for value in (0.05, 0.07, 0.0, -0.025)] == [
        "5pp",
        "7pp",
        "0pp",
        "-2.5pp",
    ]
    assert Unit().threshold(1 / 3) == "0.333333"


def read(text):
    return Fraction(text.replace(",", "").removesuffix("pp"))


def order(left, right):
    return (left > right) - (left < right)


@QUICK
@given(NUMBERS, NUMBERS, st.sampled_from([0, 1e-15, 1e-9, 1e-5, 1e-3, 1]), st.booleans())
@example(1 / 3, 0.0, 0, False)
@example(0.049976, 0.0, 0, True)
def test_printed_value_compares_with_printed_threshold_as_the_true_ones_do(
    threshold, offset, nearness, percent
):
    value = threshold / 2 + (threshold / 2 + offset * nearness) if abs(offset) < 9 else offset
    unit = Unit(percent, difference=True)
    printed = read(unit.shown(Estimate(value), [threshold])[0])
    assert order(printed, read(unit.threshold(threshold, [value]))) == order(value, threshold)


def strip(estimate, lines=(0.05,), passing=(0.05, float("inf"))):
    return Axis.around([mark for mark in estimate if mark is not None], lines, passing).strip(
        estimate, ASCII
    )


def test_plots_of_a_pass_a_near_miss_a_tie_and_a_band():
    assert strip(Estimate(0.09, 0.07, 0.11)) == " |.....------o------."
    assert strip(Estimate(0.049976, 0.0, 0.1)) == " --------o+---------."
    assert strip(Estimate(0.05)) == "          o.........."
    assert strip(Estimate(0.5), (0.05, 0.95), (0.05, 0.95)) == "   |......o......|   "


@QUICK
@given(st.lists(NUMBERS, min_size=3, max_size=3), st.sets(NUMBERS, min_size=1, max_size=2))
def test_estimate_is_drawn_on_its_own_side_of_every_threshold(marks, lines):
    low, value, high = sorted(marks)
    drawn = strip(Estimate(value, low, high), tuple(sorted(lines)), None)
    left, right = drawn.replace("+", "|").split("o")
    assert len(drawn) == CELLS
    assert left.count("|") == sum(line < value for line in lines)
    assert right.count("|") == sum(line > value for line in lines)
