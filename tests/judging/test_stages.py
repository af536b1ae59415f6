"""Stages, sweeps and selection: what is run, what is chosen, and what stays sealed."""

import pyarrow as pa
import pytest
from scipy import stats

from ablagate.evidence.observation import Observation
from ablagate.evidence.records import TrialEvidence
from ablagate.judging.decide import decide, pending
from ablagate.report.wording import worded
from ablagate.study.plan import TrialKey
from tests.judging.bench import around, gate, items, judged, scalars, study, why

REFERENCE = {"role": "reference"}


def staged():
    arms = dict.fromkeys(["key", "warm", "extra"], REFERENCE)
    return study(
        None,
        {**arms, "probe": {"needs": ["warm"], **REFERENCE}},
        stages={"K": {"quality": "key.x > 0"}, "V": {"useful": "warm.x > 0"}},
        validity={"sane": "warm.x < 100"},
        seeds=[0],
        diagnostics={"aside": "extra.x", "peek": "probe.x"},
    )


def run(plan, **values):
    """The arms of each round of trials, and the verdict."""
    evidence, rounds = {}, []
    while keys := pending(plan, evidence).now:
        rounds.append([key.arm for key in keys])
        evidence |= {
            key: TrialEvidence(logs={"x": values.get(key.arm, 1)}, observation=Observation())
            for key in keys
        }
    return rounds, decide(plan, evidence)


def test_stages_run_in_turn_and_diagnostics_last():
    rounds, verdict = run(staged())
    assert rounds == [["key"], ["warm"], ["extra", "probe"]]
    assert (verdict.outcome, verdict.blocked_at, verdict.unmatched) == ("advance", None, True)


def test_a_miss_leaves_later_stages_sealed():
    rounds, verdict = run(staged(), key=-1)
    assert rounds == [["key"], ["extra"]]
    assert (verdict.outcome, verdict.blocked_at) == ("close", "K")
    assert [each.status for each in verdict.stages] == ["miss", "skipped"]
    assert [each.status for each in (*verdict.gates, *verdict.validity)] == [
        "miss",
        *["skipped"] * 2,
    ]
    assert [each.value for each in verdict.diagnostics] == [1, None]


def test_a_void_runs_no_diagnostics_and_hides_earlier_stages():
    rounds, verdict = run(staged(), warm=100)
    assert rounds == [["key"], ["warm"]]
    assert why(verdict) == ""


def test_sealed_results_in_a_table_are_not_shown():
    rows = scalars("a", [-1]) + scalars("b", [float("nan")]) + scalars("c", [7])
    verdict = judged(None, rows, stages={"one": {"g": "a.x > 0"}, "two": {"h": "b.x > c.x"}})
    assert (verdict.outcome, [row.arm for row in verdict.arms]) == ("close", ["a"])


def swept(dev, test):
    return [
        row
        for split, values in (("dev", dev), ("test", test))
        for depth, x in zip((8, 2, 4), values, strict=True)
        for row in items("a", [x, x], split=split, depth=depth)
    ]


def selecting(**select):
    sweep = {} if "by" in select else {"sweep": {"depth": [8, 2, 4]}}
    return {"a": {**sweep, "select": select}}


ON_TEST = {"require": "a.x > 0", "where": {"split": "test"}}


@pytest.mark.parametrize("by", [{}, {"by": "depth"}])
def test_select_chooses_on_its_own_items(by):
    arms = selecting(max="x", where={"split": "dev"}, **by)
    verdict = judged(ON_TEST, swept(dev=(1, 2, 3), test=(9, 9, -1)), arms=arms)
    (choice,) = verdict.selections
    assert (choice.chosen, choice.value, choice.candidates) == ({"depth": 4}, 3, 3)
    assert (verdict.outcome, verdict.arms[0].arm) == ("close", "a(depth=4)")


@pytest.mark.parametrize(("by", "first"), [({}, 8), ({"by": "depth"}, 2)])
def test_select_gives_a_tie_to_the_first(by, first):
    arms = selecting(min="x", where={"split": "dev"}, **by)
    verdict = judged(ON_TEST, swept(dev=(0.1 + 0.2, 0.3, 0.3), test=(1, 1, 1)), arms=arms)
    assert verdict.selections[0].chosen == {"depth": first}


def test_select_on_gated_items_is_found_in_the_evidence():
    rows = [{**row, "loss": -row["x"]} for row in swept(dev=(1, 2, 3), test=(1, 2, 3))]
    said = why(judged(ON_TEST, rows, arms=selecting(min="loss")))
    assert "selected on results that the gate also uses: item 0 (split=test) and 1 more" in said


def test_the_best_control_may_be_chosen_on_the_gates_items():
    rows = swept(dev=(1, 2, 3), test=(1, 2, 3))
    assert gate({**ON_TEST, "require": "a.x < 5"}, rows, arms=selecting(max="x")).value == 3


def test_bounds_allow_for_the_luck_of_the_best_control():
    rows = [row for n in range(4) for row in items("a", around(-n, seed=n), depth=n)]
    result = gate("a.x < 5", rows, arms=selecting(max="x", by="depth"))
    assert (-result.low, result.high) == pytest.approx(stats.t.isf([0.05 / 4, 0.05], 39))


def test_held_out_items_do_not_take_away_the_luck_of_the_seeds():
    rows = [row for d in (8, 2, 4) for row in scalars("a", around(0, 5), dev=d, depth=d)]
    result = gate("a.x > 0", rows, arms=selecting(max="dev"))
    assert -result.low == pytest.approx(stats.t.isf(0.05 / 3, 4))
    apart = {"require": "a.x > 0", "where": {"seed": [2, 3, 4]}}
    result = gate(apart, rows, arms=selecting(max="dev", where={"seed": [0, 1]}))
    assert result.value - result.low == pytest.approx(
        stats.t.isf(0.05, 2) * stats.sem(around(0, 5)[2:])
    )


def test_logged_values_overlap_only_in_the_same_column():
    rows = [row for d in (8, 2, 4) for row in scalars("a", [d], dev=-d, depth=d)]
    assert gate("a.x > 0", rows, arms=selecting(max="dev")).value == 2
    assert "selected on" in why(judged("a.x > 0", rows, arms=selecting(max="x")))


def test_a_missing_point_of_the_sweep_voids():
    rows = [row for row in swept(dev=(1, 2, 3), test=(1, 2, 3)) if row["depth"] != 2]
    arms = selecting(max="x", where={"split": "dev"})
    assert "a(depth=2) has no results" in why(judged(ON_TEST, rows, arms=arms))


def measured(require, **own):
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(
            pa.table({"item": [0], "calls": [own[arm]]}) if arm in own else None,
            observation=Observation(calls=calls),
        )
        for arm, calls in {"a": 10, "b": 20}.items()
    }
    return worded(
        decide(study(require, dict.fromkeys("ab", REFERENCE), seeds=[0]), evidence, source="table")
    )


def test_a_column_named_like_a_measurement_wins_and_says_so():
    assert measured("a.calls < b.calls").gates[0].value == -10
    result = measured("a.calls < b.calls", a=7, b=3).gates[0]
    assert (result.value, "trials' own figure" in result.notes[0]) == (4, True)
    assert "a reports a `calls` of its own" in why(measured("a.calls < b.calls", a=7))


@pytest.mark.parametrize(
    ("arms", "keys", "unmatched"),
    [
        ({"a": {}, "b": {}}, {}, False),
        ({"a": {}, "b": REFERENCE}, {}, True),
        ({"a": {}, "b": {"from": "a"}}, {}, False),
        ({"a": {}, "b": {}}, {"parity": {"waive": {"all": "another framework"}}}, True),
    ],
)
def test_unmatched(arms, keys, unmatched):
    verdict = judged("a.x > b.x", scalars("a", [1]) + scalars("b", [0]), arms=arms, **keys)
    assert verdict.unmatched == unmatched


def test_ablation_table_has_every_arm_by_cohort():
    rows = [
        r for n, arm in enumerate("abc") for f in (0, 1) for r in items(arm, around(n + f), f=f)
    ]
    arms = {"a": {}, "b": {}, "c": REFERENCE}
    verdict = judged({"require": "b.x > a.x", "each": "f"}, rows, arms=arms)
    assert [(row.arm, row.role) for row in verdict.arms][1:] == [
        ("b", "treatment"),
        ("c", "reference"),
    ]
    assert [each.value for each in verdict.arms[2].cohorts] == pytest.approx([2, 3])
    assert verdict.arms[2].low < verdict.arms[2].value < verdict.arms[2].high


def test_ablation_table_leaves_out_too_many_cohorts():
    rows = [row for f in range(30) for row in items("a", [1], f=f)]
    assert judged({"require": "a.x > 0", "each": "f"}, rows).arms[0].cohorts == ()
