"""What a gate's value is, and exactly when it passes."""

import math
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ablagate.evidence.records import TrialEvidence
from ablagate.judging.data.exact import exact_sums
from ablagate.judging.decide import decide
from ablagate.study.plan import TrialKey
from tests.judging.bench import gate, items, judged, right, scalars, study, why


def logged(require, a, b):
    logs = {"a": a, "b": b}
    evidence = {TrialKey(arm, (), 0): TrialEvidence(logs={"x": x}) for arm, x in logs.items()}
    return decide(study(require, seeds=[0]), evidence, source="table").gates[0]


@pytest.mark.parametrize(("gain", "status"), [(-0.1, "miss"), (0.0, "miss"), (0.1, "pass")])
def test_strict_gain(gain, status):
    assert gate("a.x > 0", scalars("a", [gain])).status == status


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (0.35, 0.30),
        (0.85, 0.80),
        (20 / 60, 17 / 60),
        (float(np.float32(0.35)), float(np.float32(0.30))),
        (float(np.float32(0.55)), 0.5),
        (float(np.float32(457 / 1140)), float(np.float32(400 / 1140))),
        (0.95 - 0.90, 0),
    ],
)
def test_logged_decimals_tie_exactly(a, b):
    tie = logged("a.x - b.x >= 5pp", a, b)
    assert (tie.status, tie.value) == ("pass", 0.05)
    assert logged("a.x - b.x > 5pp", a, b).status == "miss"


def test_every_pair_of_float32_percentages_five_points_apart_ties():
    for low in range(96):
        a, b = (float(np.float32(each / 100)) for each in (low + 5, low))
        assert logged("a.x - b.x == 5pp", a, b).status == "pass"


def test_counts_tie_exactly():
    rows = items("a", right(35, 100)) + items("b", right(30, 100))
    assert gate("a.x - b.x >= 5pp", rows).status == "pass"
    assert gate("a.x - b.x > 5pp", rows).status == "miss"


def test_float32_items_tie_exactly():
    tables = {"a": [0.1, 0.6] * 500, "b": [0.3] * 1000}
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(
            pa.table({"item": range(1000), "x": pa.array(x, pa.float32())})
        )
        for arm, x in tables.items()
    }
    assert (
        decide(study("a.x - b.x == 5pp", seeds=[0]), evidence, source="table").outcome == "advance"
    )


@pytest.mark.parametrize(("a", "b"), [(0.349976, 0.3), (0.35, 0.300000000001), (0.5, 0.45000001)])
def test_a_near_miss_is_a_miss(a, b):
    result = logged("a.x - b.x >= 5pp", a, b)
    assert result.status == "miss"
    assert result.value < 0.05


def test_neighbouring_float32s_differ():
    low = np.float32(0.7)
    assert logged("a.x > b.x", float(np.nextafter(low, np.float32(1))), float(low)).status == "pass"


def test_hashes_are_compared_in_every_bit():
    assert logged("a.x == b.x", 2**62 + 1, 2**62).status == "miss"


def test_logs_tie():
    assert logged("log(a.x * b.x) == log(a.x) + log(b.x)", 3, 7).status == "pass"


@settings(max_examples=60)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=9)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=2, max_size=9)
)
def test_sums_are_exact(values):
    sums = exact_sums(np.array([values]), np.arange(len(values)) % 2, 2)
    assert sums.tolist() == [[sum(map(Fraction, values[start::2])) for start in (0, 1)]]


def test_macro_weighs_cohorts_equally_and_seeds_too():
    rows = items("a", [right(9, 10), right(5, 10)], f="few") + items("a", [[0] * 90] * 2, f="many")
    metrics = {"m": {"mean": "x", "macro": "f"}}
    assert gate("a.m > 0", rows, metrics=metrics).value == 0.35
    uneven = items("a", [1]) + [{**row, "seed": 1} for row in items("a", [0, 0, 0])]
    assert gate("a.x > 0", uneven).value == 0.5


def test_ratio_is_of_sums():
    rows = [{"arm": "a", "item": i, "hit": h, "n": n} for i, (h, n) in enumerate([(1, 1), (1, 9)])]
    assert gate("a.r > 0", rows, metrics={"r": {"ratio": ["hit", "n"]}}).value == 0.2


def test_derived_metric_over_filtered_metrics():
    rows = items("a", right(9, 10), y=True) + items("a", right(1, 2), 10, y=False)
    metrics = {
        "pos": {"mean": "x", "where": {"y": True}},
        "neg": {"mean": "x", "where": {"y": False}},
        "balanced": "(pos + neg) / 2",
    }
    assert gate("a.balanced >= 70%", rows, metrics=metrics).status == "pass"


def test_median_over_seeds_ignores_a_diverged_seed():
    metrics = {"m": {"mean": "x", "seeds": "median"}}
    assert gate("a.m > 0", scalars("a", [3, -900, 5, 4]), metrics=metrics).value == 3.5


def test_sum_and_count_are_per_seed():
    rows = items("a", [right(7, 10), right(4, 10)])
    assert gate("sum(a.x) > 0", rows).value == 5.5
    assert gate("count(a.item) > 1", rows).value == 10


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("max(a.x, b.x) - min(a.x, b.x)", 6),
        ("1 / max(a.x, b.x)", 1 / 8),
        ("-2 * min(a.x, b.x)", -4),
        ("a.x / abs(a.x - b.x)", 1 / 3),
        ("max(a.x, b.x) / (a.x - b.x)", -4 / 3),
        ("log(abs(a.x - b.x)) + exp(min(a.x, b.x))", math.log(6) + math.exp(2)),
        (" + ".join(f"abs(a.x - {n})" for n in range(8)), 18),
    ],
)
def test_arithmetic(expression, value):
    assert logged(f"{expression} > 0", 2, 8).value == pytest.approx(value)


def test_a_constant_on_the_left_is_still_the_threshold():
    result = logged("5pp <= a.x - b.x", 0.5, 0.25)
    assert (result.value, result.comparison, result.threshold) == (0.25, ">=", 0.05)


@pytest.mark.parametrize(
    ("x", "status", "edge"), [(0.04, "miss", 0.05), (0.05, "pass", 0.05), (0.96, "miss", 0.95)]
)
def test_band_names_its_deciding_edge(x, status, edge):
    result = gate("5% <= a.x <= 95%", scalars("a", [x]))
    assert (result.status, result.threshold, result.band) == (status, edge, (0.05, 0.95))


def test_each_shows_the_worst_group_and_at_least_the_kth_best():
    rows = [row for f, x in zip("pqr", (3, -1, 2), strict=True) for row in items("a", [x], f=f)]
    every = gate({"require": "a.x > 0", "each": "f"}, rows)
    assert (every.status, every.group, every.value) == ("miss", {"f": "q"}, -1)
    assert [each.status for each in every.groups] == ["pass", "miss", "pass"]
    most = gate({"require": "a.x > 0", "each": "f", "at_least": 2}, rows)
    assert (most.status, most.group) == ("pass", {"f": "r"})


def test_a_label_that_a_term_fixes_overrides_the_group():
    rows = [row for dose in (1, 2, 4) for row in items("a", [dose, dose], dose=dose)]
    rule = {"require": "a.x > a(dose=1).x", "each": "dose", "where": {"dose": [2, 4]}}
    assert [each.value for each in gate(rule, rows).groups] == [1, 3]


@pytest.mark.parametrize("label", [0.1, float(np.float32(0.1)), "0.1"])
def test_labels_match_by_what_they_say(label):
    rule = {"require": "a.x > 0", "where": {"rate": 0.1}}
    assert gate(rule, items("a", [1, 2], rate=label)).value == 1.5


@pytest.mark.parametrize(
    "require",
    ["a.x - b.x >= 1pp", "a.x >= b.x + 1%", "abs(a.x - b.x) < 1pp", "(a.x + b.x) / 2 >= 50%"],
)
def test_percent_against_another_scale_voids(require):
    said = why(judged(require, scalars("a", [91.02]) + scalars("b", [91.00])))
    assert "unit: percent" in said
    assert "91" not in said


def test_a_derived_difference_does_not_hide_its_scale():
    rows = scalars("a", [91.02], base=91.0)
    assert "unit: percent" in why(judged("a.gain >= 1pp", rows, metrics={"gain": "x - base"}))


@pytest.mark.parametrize(
    "require", ["b.x / a.x <= 50%", "b.x <= 50% * a.x", "(a.x - b.x) / 100 > 1pp"]
)
def test_percent_of_a_ratio_is_on_the_right_scale(require):
    assert logged(require, 90, 40).status == "pass"


def test_unit_percent_puts_a_metric_on_the_scale_of_pp():
    metrics = {
        "acc": {"mean": "x", "unit": "percent"},
        "error": {"value": "100 - acc", "unit": "percent"},
    }
    rows = scalars("a", [91.02]) + scalars("b", [91.00])
    assert gate("a.acc - b.acc >= 1pp", rows, metrics=metrics).status == "miss"
    assert gate("a.acc - b.acc >= 0.02pp", rows, metrics=metrics).status == "pass"
    assert gate("b.error <= 9%", rows, metrics=metrics).value == 0.09


def test_published_ceer_counts_close():
    counts = {
        "energy": [277, 519, 194, 154, 101, 100],
        "recurrent": [246, 533, 214, 157, 102, 83],
    }
    cohorts = [(f, d) for f in ("noncommuting", "binding", "induction") for d in (5, 7)]
    rows = [
        {"arm": arm, "family": family, "depth": depth, "correct": correct, "total": 1024}
        for arm, values in counts.items()
        for (family, depth), correct in zip(cohorts, values, strict=True)
    ]
    gates = {
        "margin": "energy.accuracy - recurrent.accuracy >= 5pp",
        "families": {"require": "energy.accuracy > recurrent.accuracy", "each": "family"},
    }
    metrics = {"accuracy": {"ratio": ["correct", "total"], "macro": ["family", "depth"]}}
    verdict = judged(gates, rows, metrics=metrics)
    margin, families = verdict.gates
    assert (verdict.outcome, margin.value, margin.low) == ("close", 10 / 6144, None)
    assert (families.group, families.value) == ({"family": "binding"}, -23 / 2048)
