"""Evidence that is missing, repeated or not a number never reaches a verdict."""

import pytest

from tests.judging.bench import gate, items, judged, scalars, why

GAIN = "a.x > b.x"


def pair():
    return items("a", [[1.0, 2, 3], [2, 3, 4]]) + items("b", [[0.0, 1, 1], [1, 1, 2]])


@pytest.mark.parametrize("value", [None, float("nan"), float("inf")])
def test_a_value_that_is_not_finite_names_arm_seed_and_item(value):
    rows = pair()
    rows[10]["x"] = value
    assert "b seed 1: `x` is" in why(verdict := judged(GAIN, rows))
    assert "item 1" in why(verdict)


def test_text_in_a_metric_is_quoted():
    rows = pair()
    rows[10]["x"] = "timeout"
    assert "b seed 1: `x` is 'timeout' at item 1" in why(judged(GAIN, rows))


def test_a_bad_value_that_no_gate_reads_is_harmless():
    rows = items("a", [1, 2], split="test") + items("a", [float("nan")], split="dev")
    assert gate({"require": "a.x > 0", "where": {"split": "test"}}, rows).value == 1.5


def test_repeated_item():
    assert "a seed 0: item 1 is repeated" in why(judged(GAIN, [*pair(), pair()[1]]))


def test_row_that_lost_its_item():
    rows = pair()
    rows[4]["item"] = None
    assert "a seed 1 has a row with no `item`" in why(judged(GAIN, rows))


def test_missing_seed_is_a_missing_trial():
    assert "b has no results for seed 1" in why(judged(GAIN, pair()[:-3]))


def test_missing_column_lists_what_there_is():
    assert "a seed 0 has no `y`. It has: item, x" in why(judged("a.y > b.y", pair()))


def test_unequal_items_are_a_parity_mismatch():
    verdict = judged(GAIN, pair()[:-1])
    assert "seed 1: a has 3 items and b 2; b lacks item 2" in why(verdict)
    assert [(row.check, row.status) for row in verdict.parity] == [("items", "mismatch")]
    assert verdict.parity[0].waiver.startswith("parity: {waive: {items: ")


def test_unequal_items_can_be_waived():
    verdict = judged(GAIN, pair()[:-1], parity={"waive": {"items": "b ran out of time"}})
    assert (verdict.outcome, verdict.parity[0].status) == ("advance", "waived")


def test_a_reference_is_held_to_the_same_items():
    rows = items("a", [[1, 2], [2, 3]]) + items("b", [1, 1], start=1)
    assert "b lacks item 0" in why(judged(GAIN, rows, arms={"a": {}, "b": {"role": "reference"}}))


def test_an_item_missing_under_the_label_that_is_compared():
    rows = items("a", [1, 2], depth=1) + items("a", [9], depth=2) + items("b", [1, 1])
    assert "a(depth=2) lacks item 1" in why(judged("a(depth=2).x > b.x", rows))


def test_scalars_have_no_items_to_match():
    verdict = judged(GAIN, scalars("a", [2]) + scalars("b", [1]))
    assert (verdict.outcome, verdict.parity[0].status) == ("advance", "absent")


@pytest.mark.parametrize("where", [{"f": "z"}, {"f": ["p", "z"]}])
def test_where_must_match_each_value(where):
    said = why(judged({"require": "a.x > 0", "where": where}, items("a", [1, 2], f="p")))
    assert "0 of its 2 items have f=z" in said


@pytest.mark.parametrize("key", [{"each": "f"}, {"where": {"f": "p"}}])
def test_an_empty_label_is_not_silently_dropped(key):
    rows = items("a", [1], f="p") + items("a", [-5], 1, f=None)
    assert "`f` is empty at item 1" in why(judged({"require": "a.x > 0", **key}, rows))


def test_no_groups_is_never_a_pass():
    assert "no `f` column" in why(judged({"require": GAIN, "each": "f"}, pair()))


def test_too_few_groups_for_at_least():
    rule = {"require": GAIN, "each": "seed", "at_least": 3}
    assert "must hold in 3 groups, but there are 2" in why(judged(rule, pair()))


def test_a_family_that_one_seed_lacks():
    rows = items("a", [[1], [1]], f="p") + items("a", [1], f="q")
    each = judged({"require": "a.x > 0", "each": "f"}, rows)
    assert "a seed 1: 0 of its 1 items have f=q" in why(each)
    macro = judged("a.m > 0", rows, metrics={"m": {"mean": "x", "macro": "f"}})
    assert "a seed 1 has 1 of the 2 cohorts of `m`. Missing: f=q" in why(macro)


def test_macro_means_of_unlike_cohorts_void_even_if_items_are_waived():
    rows = items("a", [1], f="p") + items("a", [1], f="q") + items("b", [0], f="p")
    metrics, parity = {"m": {"mean": "x", "macro": "f"}}, {"waive": {"items": "fresh draws"}}
    assert "Missing: f=q" in why(judged("a.m > b.m", rows, metrics=metrics, parity=parity))


@pytest.mark.parametrize(
    ("require", "said"),
    [
        ("a.x / (a.x - b.x - 0.05) > 1", "divides by zero"),
        ("log(b.x - a.x) > 1", "log of a value that is not positive"),
        ("exp(a.x * 1e6) > 1", "too large"),
        ("a.r > 1", "a seed 0: `r` divides by zero"),
    ],
)
def test_undefined_arithmetic(require, said):
    rows = scalars("a", [0.35], n=0) + scalars("b", [0.30])
    assert said in why(judged(require, rows, metrics={"r": {"ratio": ["x", "n"]}}))


def test_failed_validity_voids_and_keeps_its_value():
    verdict = judged("a.x < b.x", pair(), validity={"full": "count(a.x) == 4"})
    assert why(verdict) == ""
    assert (verdict.validity[0].status, verdict.validity[0].value) == ("miss", 3)


def test_trouble_in_a_diagnostic_is_only_a_note():
    rows = pair() + items("c", [[float("nan")] * 3] * 2)
    diagnostics = {"nan": "c.x", "gone": "d.x", "column": "a.y", "fine": "a.x"}
    verdict = judged(GAIN, rows, arms=list("abcd"), diagnostics=diagnostics)
    assert verdict.outcome == "advance"
    assert [(d.value, len(d.notes)) for d in verdict.diagnostics] == [*[(None, 1)] * 3, (2.5, 0)]


def test_a_label_that_only_a_diagnostic_names_cannot_unpair_the_arms():
    rows = [{**row, "guess": row["x"]} for row in pair()]
    verdict = judged(GAIN, rows, diagnostics={"d": {"value": "a.x", "each": "guess"}})
    assert verdict.gates == judged(GAIN, pair()).gates
