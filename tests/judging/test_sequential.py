"""Default confidence, `worthwhile`, ranges of seeds and unpaired runs, against scipy."""

import numpy as np
import pytest
from scipy import stats

from ablagate.errors import InputError
from ablagate.judging.stats.looks import levels, risk_at
from ablagate.report import render
from ablagate.study import from_document
from ablagate.study.lint import check_runnable
from ablagate.study.plan import Looks
from benchmarks import sequential
from tests.judging.bench import around, items, judged, scalars

RANGE = {"min": 3, "max": 20}


def decided(gates, rows, **keys):
    return judged(gates, rows, **{"confidence": None} | keys)


def pair(gains):
    return scalars("a", gains) + scalars("b", np.zeros(len(gains)))


@pytest.mark.parametrize(("first", "last"), [(3, 20), (3, 10), (2, 5)])
@pytest.mark.parametrize("risk", [0.05, 0.01])
def test_the_looks_together_spend_the_risk(first, last, risk):
    x = np.random.default_rng(0).normal(size=(100_000, last))
    looks, crossed = Looks(first, last, levels(first, last)), False
    for n in range(first, last + 1):
        t = x[:, :n].mean(axis=1) / x[:, :n].std(axis=1, ddof=1) * n**0.5
        crossed |= t > stats.t.isf(risk_at(looks, n, risk), n - 1)
    assert 0.85 * risk < crossed.mean() < 1.08 * risk


@pytest.mark.parametrize("draw", range(12))
def test_it_stops_at_the_first_look_that_a_t_test_decides(draw):
    gains = np.random.default_rng(draw).normal(draw % 3 / 2, 1, 20)
    expected = "inconclusive"
    for n, level in zip(range(3, 21), levels(3, 20), strict=True):
        low, high = stats.ttest_1samp(gains[:n], 0).confidence_interval(1 - 2 * level)
        if low > 0 or high < 1:
            expected = "advance" if low > 0 else "close"
            break
    verdict = decided({"require": "a.x > b.x", "worthwhile": 1}, pair(gains), seeds=RANGE)
    assert (verdict.outcome, verdict.seeds) == (expected, tuple(range(n)))
    assert (verdict.gates[0].low, verdict.gates[0].high) == pytest.approx((low, high), rel=1e-5)


def test_nothing_beyond_the_stop_is_read():
    gains = [5.0, 5.1, 4.9, float("nan"), -1e9]
    assert decided("a.x > b.x", pair(gains), seeds=RANGE).seeds == (0, 1, 2)
    assert decided("a.x > b.x", pair(gains)).outcome == "void"


def test_a_range_starts_at_first_and_ends_at_max():
    verdict = decided("a.x > b.x", pair([9, 9, 1, -1, 2, -2, 9]), seeds={"first": 2, "max": 4})
    assert (verdict.outcome, verdict.seeds) == ("inconclusive", (2, 3, 4, 5))


def test_a_table_short_of_the_first_look_decides_nothing():
    (gate,) = decided("a.x > b.x", pair([5, 5.001]), seeds=RANGE).gates
    assert (gate.status, gate.notes) == ("inconclusive", ("the first look needs 3 seeds",))


def test_each_stage_stops_by_itself_and_a_diagnostic_asks_for_no_more():
    noisy = [3, -1, 2, 0, 3, 1, 2, 2, 3, 1, 2, 3]
    rows = pair(5 + around(0, 12) / 99) + scalars("c", noisy)
    stages = {"one": {"g": "a.x > b.x"}, "two": {"h": "c.x > b.x"}}
    verdict = decided(None, rows, stages=stages, seeds=RANGE, diagnostics={"d": "a.x - c.x"})
    assert verdict.outcome == "advance"
    seeds = {row.arm: row.seeds for row in verdict.arms}
    assert 3 == seeds["a"] < seeds["c"] == seeds["b"] == len(verdict.seeds)
    assert verdict.diagnostics[0].value == pytest.approx(5 - np.mean(noisy[:3]), abs=0.1)


@pytest.mark.parametrize("section", ["stages", "claims"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_validity_check_covers_the_seeds_of_every_part_that_gates_its_arm(section, order):
    rows = scalars("a", [9, 9.1, 8.9, *[9] * 9]) + scalars("c", [4, 0, 3, *[2] * 9])
    parts = dict([("quick", {"g": "a.x > b.x"}), ("slow", {"h": "c.x > b.x"})][::order])
    keys = {
        section: parts,
        "seeds": RANGE,
        "validity": {"v": {"require": "b.x > -1", "each": "seed"}},
    }
    sound = decided(None, rows + scalars("b", [0] * 12), **keys)
    assert (sound.outcome, len(sound.seeds) > 3) == ("advance", True)
    collapsed = decided(None, rows + scalars("b", [0, 0, 0, -2, *[0] * 8]), **keys)
    assert (collapsed.outcome, collapsed.validity[0].group) == ("void", {"seed": 3})


def test_every_group_must_be_decided_before_it_stops():
    rng = np.random.default_rng(0)

    def rows(gain):
        easy, hard = rng.normal([[[5]], [[gain]]], 1, (2, 20, 1)) + rng.normal(0, 0.1, (2, 20, 30))
        return items("a", easy, kind="easy") + items("a", hard, start=30, kind="hard")

    gate = {"require": "a.x > 0", "each": "kind"}
    assert len(decided(gate, rows(9), seeds=RANGE).seeds) <= 4
    slow = decided(gate, rows(0.9), seeds=RANGE)
    assert (slow.outcome, slow.gates[0].group) == ("advance", {"kind": "hard"})
    assert len(slow.seeds) > 4


@pytest.mark.parametrize(
    ("require", "worthwhile"),
    [
        ("a.x > b.x", 0.1),
        ("b.x < a.x", 0.1),
        ("0 <= a.x - b.x", 0.1),
        ("a.x / b.x > 1", "2%"),
        ("a.x > max(b.x, b.x - 1)", 0.1),
        ("min(a.x - b.x, a.x) > 0", 0.1),
        ("log(b.x) < log(a.x)", 0.02),
    ],
)
def test_no_effect_closes_only_with_worthwhile(require, worthwhile):
    rows = scalars("a", 10 + around(0, 10) / 100) + scalars("b", 10 + around(0, 10, 1) / 100)
    assert decided(require, rows).outcome == "inconclusive"
    assert decided({"require": require, "worthwhile": worthwhile}, rows).outcome == "close"
    assert decided({"require": require, "worthwhile": 1e-6}, rows).outcome == "inconclusive"


def test_a_real_effect_passes_though_it_is_less_than_worthwhile():
    (gate,) = decided({"require": "a.x > b.x", "worthwhile": 99}, pair(around(9))).gates
    assert (gate.status, gate.notes) == ("pass", ("the effect is real, but less than worthwhile",))


def test_worthwhile_in_points_needs_a_share():
    assert decided({"require": "a.x > b.x", "worthwhile": "1pp"}, pair(around(9))).outcome == "void"


@pytest.mark.parametrize(
    ("gate", "decided_by", "label"),
    [
        ("a.x > b.x", "bounds", None),
        ({"require": "a.x > b.x", "confidence": "none"}, "estimate", "decided by estimate"),
        ({"require": "a.x > b.x", "over": "items"}, "bounds", "these checkpoints only"),
        ({"require": "a.x > b.x", "each": "seed"}, "estimate", None),
        ("b.x == 0", "estimate", None),
        ("count(a.x) >= 40", "estimate", None),
    ],
)
def test_weaker_terms_stand_in_the_first_line(gate, decided_by, label):
    rows = items("a", [around(9, seed=s) for s in range(3)]) + items("b", np.zeros((3, 40)))
    verdict = decided(gate, rows)
    assert (verdict.outcome, verdict.gates[0].decided_by) == ("advance", decided_by)
    labels = ", ".join(filter(None, ["judged from a table", label]))
    assert render(verdict, "text").splitlines()[0] == f"ADVANCE  s ({labels})"


def test_unpaired_runs_follow_welch():
    a, b = around(3, 6), 2 * around(0, 6, seed=1)
    rows = scalars("a", a) + [row | {"seed": row["seed"] + 50} for row in scalars("b", b)]
    (gate,) = decided("a.x > b.x", rows, paired=False).gates
    expected = stats.ttest_ind(a, b, equal_var=False).confidence_interval(0.9)
    assert (gate.low, gate.high) == pytest.approx(expected, rel=1e-6)
    assert decided("a.x > b.x", rows).outcome == "void"


def test_unpaired_runs_may_differ_in_number_but_one_is_not_enough():
    rows = scalars("a", around(9, 4)) + scalars("b", around(0, 30))
    (gate,) = decided("a.x > b.x", rows, paired=False).gates
    assert gate.low == pytest.approx(9 - stats.t.isf(0.05, 3) * 2**0.5, rel=1e-6)
    assert decided("a.x > b.x", rows[3:], paired=False).outcome == "inconclusive"


def test_unpaired_runs_still_share_their_items():
    rng = np.random.default_rng(0)
    hard, own = 50 * rng.normal(size=200), rng.normal(size=200)
    a, b = hard + own + rng.normal(0, 0.01, (3, 200)), hard + rng.normal(0, 0.01, (7, 200))
    (gate,) = decided("a.x > b.x", items("a", a) + items("b", b), paired=False).gates
    expected = stats.ttest_1samp(own, 0).confidence_interval(0.9)
    assert (gate.low, gate.high) == pytest.approx(expected, abs=0.002)


def test_half_the_seeds_of_a_fixed_design_at_its_error_rates():
    method = sequential.ours(sequential.study(1))
    advance, close, seeds = sequential.rates(method, sequential.normal, 0, 200)
    assert (advance < 0.09, close > 0.88, seeds < 10) == (True, True, True)


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"seeds": [0]}, r"(?s)cannot be decided.*seeds: \{min.*over: items.*confidence: none"),
        ({"seeds": {"min": 12}}, "above `max`"),
        ({"seeds": {"min": 1}}, "greater than or equal to 2"),
        ({"seeds": {"most": 5}}, "Unknown key `most`"),
        ({"confidence": 95}, "percentage with its sign"),
        ({"gates": {"g": {"require": "0 < a.x < 1", "worthwhile": 1}}}, "one threshold"),
        ({"gates": {"g": {"require": "a.x > 1", "worthwhile": -1}}}, "not an amount"),
        (
            {"gates": {"g": {"require": "a.x > 1", "worthwhile": 1}}, "confidence": "none"},
            "no bound",
        ),
        ({"gates": {"g": {"require": "a.x > 1", "where": {"seed": 9}}}}, "names or counts seeds"),
        ({"gates": {"g": {"require": "a.x > b.x", "each": "seed"}}, "paired": False}, "by seed"),
    ],
)
def test_what_cannot_be_decided_is_refused(keys, says):
    document = {"study": "s", "run": "m:f", "arms": ["a", "b"], "gates": {"g": "a.x > b.x"}}
    with pytest.raises(InputError, match=says):
        check_runnable(from_document(document | keys))
