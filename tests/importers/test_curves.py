"""Numbers taken from curves, against values worked out by hand or by pandas."""

import math

import numpy as np
import pandas as pd
import pytest

from ablagate.errors import InputError
from ablagate.evidence import store
from ablagate.evidence.curves import curve
from ablagate.evidence.records import TrialEvidence
from ablagate.judging.data.curves import condensed
from ablagate.judging.decide import decide
from ablagate.report.wording import worded
from ablagate.study.plan import TrialKey
from tests.judging import bench
from tests.judging.bench import why


def run(arm, points, seed=0):
    pairs = points.items() if isinstance(points, dict) else points
    return [{"arm": arm, "seed": seed, "step": step, "x": value} for step, value in pairs]


def judged(rows, gate="a.m > -1", **keys):
    metrics = {"m": {"curve": "x", **keys}}
    return bench.judged(gate, rows, metrics=metrics, table={"step": "step"})


def result(rows, gate="a.m > -1", **keys):
    verdict = judged(rows, gate, **keys)
    assert verdict.outcome != "void", why(verdict)
    return verdict.gates[0].value, " | ".join(verdict.gates[0].notes)


ZIGZAG = run("a", {0: 8, 10: 2, 20: 6, 40: 3, 50: 4})
GAP = "a.m - b.m > -1000"


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ({}, 4),
        ({"take": "last", "window": 2}, 3.5),
        ({"take": "mean"}, 4.6),
        ({"take": "min"}, 2),
        ({"take": "min", "window": 2}, 3.5),
        ({"take": "max"}, 8),
        ({"take": "area"}, 50 + 40 + 90 + 35),
        ({"at": 20}, 6),
        ({"at": 20, "window": 2}, 4),
        ({"reach": "<= 2"}, 10),
        ({"reach": "< 4", "window": 2}, 50),
        ({"reach": "<= 4", "window": 2}, 20),
    ],
)
def test_values(keys, value):
    assert result(ZIGZAG[::-1], **keys)[0] == value


@pytest.mark.parametrize("window", [2, 7, 50, 100])
def test_windows_agree_with_pandas(window):
    values = np.random.default_rng(window).normal(size=100) + 5
    values[0] = 1e18
    means = pd.Series(values).rolling(window).apply(math.fsum) / window
    rows = run("a", enumerate(values))
    assert result(rows, take="min", window=window)[0] == means.min()
    assert result(rows, reach="<= 5", window=window)[0] == [*means.index[means <= 5], 99][0]


def test_a_bare_name_is_the_last_value_and_says_so():
    assert result(ZIGZAG, "a.x > 0") == (4, "a.x is the last of 5 points, at step 50")


def test_a_mean_of_items_is_not_taken_from_a_curve():
    keys = {"metrics": {"m": {"mean": "x"}}, "table": {"step": "step"}}
    assert "{curve: x, take: mean}" in why(bench.judged("a.m > 0", ZIGZAG, **keys))


def test_looking_more_often_gains_nothing():
    often, seldom = {step: 5 - step % 2 * 4 for step in range(9)}, {0: 5, 4: 5, 8: 5}
    for keys in ({"take": "min"}, {"take": "mean"}, {"take": "area"}, {"reach": "< 2"}):
        value, notes = result(run("a", often) + run("b", seldom), GAP, **keys)
        assert value == 0
        assert "a.m reads 3 of its 9 points" in notes


def test_a_mean_covers_only_what_all_runs_cover():
    rows = run("a", {0: 100, 1: 3, 2: 1, 3: 0}) + run("b", {1: 3, 2: 1})
    assert result(rows, GAP, take="mean")[0] == result(rows, GAP, take="area")[0] == 0


def test_runs_that_never_arrive_count_as_the_studys_last_step():
    rows = run("a", {0: 9, 10: 9, 15: 1}) + run("a", {0: 9, 10: 9, 15: 9}, seed=1)
    for seed in (0, 1):
        rows += run("b", {0: 9, 10: 9, 20: 9, 30: 1}, seed)
    value, notes = result(rows, GAP, reach="<= 1")
    assert value == (20 + 30) / 2 - 30
    assert "a: 1 of 2 runs never reached x <= 1.0, and count as step 30" in notes


@pytest.mark.parametrize("confidence", ["none", "95%"])
@pytest.mark.parametrize(
    ("require", "never", "status"),
    [
        ("a.m - b.m <= 50", 3, "inconclusive"),
        ("a.m - b.m <= 50", 2, "pass"),
        ("a.m - b.m >= 50", 3, "inconclusive"),
        ("a.m - b.m >= 50", 2, "miss"),
        ("a.m > b.m", 6, "pass"),
        ("a.m < b.m", 6, "miss"),
    ],
)
def test_runs_that_mostly_never_arrive_decide_nothing_by_being_low(
    require, never, status, confidence
):
    arrives = {"a": [99] * never + [25] * (6 - never), "b": [10, 11] * 3}
    rows = [
        row
        for arm, steps in arrives.items()
        for seed, first in enumerate(steps)
        for row in run(arm, {n: 9 * (n < first) + seed / 9 for n in range(30)}, seed)
    ]
    verdict = judged(rows, {"require": require, "confidence": confidence}, reach="< 1")
    assert verdict.gates[0].status == status


def test_episodes_are_read_whole_but_unlike_schedules_are_not_compared():
    def rows(shift):
        return [
            row
            for start, arm in enumerate("ab")
            for seed in (0, 1)
            for row in run(arm, {10 * n + start + shift * seed: n - start for n in range(4)}, seed)
        ]

    assert result(rows(shift=3), GAP, window=3)[0] == 1
    assert "share too few" in why(judged(rows(shift=0), GAP, window=3))
    assert result(rows(shift=0), GAP)[0] == 1


def test_a_diagnostic_arm_changes_no_gate():
    rows = ZIGZAG + run("b", {0: 9, 20: 9, 50: 9})
    keys = {"metrics": {"m": {"curve": "x", "take": "min"}}, "table": {"step": "step"}}
    verdict = bench.judged("a.m > 0", rows, diagnostics={"d": "a.m - b.m"}, **keys)
    assert verdict.gates[0].value == 2
    assert "a metric of its own" in verdict.diagnostics[0].notes[0]


def test_a_restart_replaces_what_it_repeats():
    value, notes = result(run("a", [(1, 9), (2, 0), (2, 6), (3, 3)]), take="mean")
    assert value == 6
    assert "repeated steps (1)" in notes


def test_two_series_under_one_name_are_not_a_restart():
    assert "every step" in why(judged(run("a", [(1, 9), (2, 8), (1, 7), (2, 6)])))


def test_a_gap_is_not_filled():
    assert "no value at step 30. Nearest: 20 and 40" in why(judged(ZIGZAG, at=30))


def test_a_nan_voids_what_reads_it_and_is_noted_by_the_rest():
    rows = run("a", {1: 5, 2: math.nan, 3: 1})
    for keys in ({"take": "min"}, {"take": "area"}, {"window": 2}, {"reach": "< 2"}, {"at": 2}):
        assert "is nan at step 2" in why(judged(rows, **keys))
    for keys in ({}, {"reach": "< 6"}):
        assert result(rows, **keys)[0] == 1
        assert "NaN or infinite (1)" in result(rows, **keys)[1]


def test_a_window_must_be_full():
    assert "5 points to read, and 9 are needed" in why(judged(ZIGZAG, window=9))


def test_seeds_past_the_look_are_not_read():
    rows = [
        row
        for seed in range(4)
        for arm, arrives in (("a", 1 + seed % 2), ("b", None))
        for row in run(arm, {n: int(n != arrives) for n in range(999 if seed == 3 else 99)}, seed)
    ]
    keys = {"metrics": {"m": {"curve": "x", "reach": "< 1"}}, "table": {"step": "step"}}
    verdict = bench.judged("b.m - a.m > 0", rows, seeds={"max": 4}, confidence="95%", **keys)
    assert (verdict.seeds, verdict.gates[0].value) == ((0, 1, 2), pytest.approx(98 - 4 / 3))


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"take": "min", "at": 5}, "Both `at` and `take`"),
        ({"reach": "3.28"}, "not a target"),
        ({"take": "mean", "window": 5}, "whole curve"),
        ({"macro": "family"}, "no items"),
        ({"curve": None, "mean": "x", "window": 5}, "goes with `curve`"),
    ],
)
def test_metrics_that_make_no_sense(keys, said):
    with pytest.raises(InputError, match=said):
        judged(ZIGZAG, **keys)


@pytest.mark.parametrize(("points", "every", "most"), [(10**6, 1, 60_000), (9_000, 3, 150_000)])
def test_long_curves_are_stored_small_and_exact(points, every, most):
    ways = [{"take": take} for take in ("last", "mean", "min", "area")]
    ways += [{"at": 4_443}, {"reach": "< 0.1", "window": 20}, {"reach": "< -9"}]
    metrics = {f"m{n}": {"curve": "x", **keys} for n, keys in enumerate(ways)}
    gates = {name: f"a.{name} > b.{name}" for name in (*metrics, "x")}
    study, evidence = bench.study(gates, metrics=metrics, seeds=[0]), {}
    for arm, stride in (("a", 1), ("b", every)):
        steps = np.arange(0, points, stride)
        values = np.random.default_rng(ord(arm)).normal(size=len(steps)) + 99 / (steps + 1)
        evidence[TrialKey(arm, (), 0)] = TrialEvidence(curves={"x": curve(steps, values)})
    files = store.dump(condensed(study, evidence))
    assert sum(map(len, files.values())) < most
    whole, stored = (decide(study, each, source="table") for each in (evidence, store.load(files)))
    assert whole.outcome != "void"
    assert worded(stored).gates == worded(whole).gates
