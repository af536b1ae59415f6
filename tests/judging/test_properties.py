"""What must not matter, and the error rates that must hold."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.error_rates import Design, arms, by_group, error_rates
from tests.judging.bench import judged

METRICS = {
    "macro": {"mean": "x", "macro": "f"},
    "clustered": {"mean": "y", "cluster": "passage"},
    "ratio": {"ratio": ["y", "n"]},
}
FEW = settings(max_examples=8)


def gates(a, b):
    return {
        "macro": {"require": f"{a}.macro - {b}.macro >= 1pp", "confidence": "90%"},
        "groups": {"require": f"{a}.y > {b}.y", "each": ["f", "seed"], "at_least": 2},
        "mixed": f"abs({a}.clustered - {b}.ratio) / {b}.n < 0.3",
    }


def table(rng):
    """Each seed sees its own selection of the items."""
    seen = [sorted({0, 1, 2, 3, *rng.choice(20, 12).tolist()}) for _ in range(3)]
    return [
        {"arm": arm, "seed": seed, "item": item, "f": item % 2, "passage": item // 3}
        | {"x": bool(rng.random() < 0.6), "y": rng.lognormal(0, 3), "n": int(rng.integers(1, 9))}
        for arm in "ab"
        for seed in range(3)
        for item in seen[seed]
    ]


@FEW
@given(st.integers(0, 2**32))
def test_row_order_and_arm_order_change_nothing(seed):
    rng = np.random.default_rng(seed)
    rows = table(rng)
    verdict = judged(gates("a", "b"), rows, metrics=METRICS)
    assert verdict.outcome != "void"
    assert judged(gates("a", "b"), list(rng.permutation(rows)), metrics=METRICS) == verdict
    assert judged(gates("a", "b"), rows, arms=["b", "a"], metrics=METRICS).gates == verdict.gates


@FEW
@given(st.integers(0, 2**32))
def test_renaming_changes_nothing(seed):
    rows = table(np.random.default_rng(seed))
    names = {"a": "z", "b": "y"}
    renamed = [
        row | {"arm": names[row["arm"]], "item": f"q{97 - row['item']}", "passage": -row["passage"]}
        for row in rows
    ]
    before = judged(gates("a", "b"), rows, metrics=METRICS).gates
    after = judged(gates("z", "y"), renamed, metrics=METRICS).gates
    assert [replace(g, require="") for g in before] == [replace(g, require="") for g in after]


@pytest.mark.parametrize(
    ("design", "runs"),
    [
        (Design("seeds matter", arms(2, 40, 4, binary=True), ["a.x > b.x"]), 400),
        (
            Design(
                "groups",
                by_group(3, 5, 10, 3),
                [{"require": "a.x > b.x", "each": "group"}],
                np.arange(5).repeat(10),
            ),
            200,
        ),
    ],
)
def test_a_claim_on_its_threshold_is_rarely_decided(design, runs):
    assert max(error_rates(design, runs, seed=0).values()) <= 0.07
