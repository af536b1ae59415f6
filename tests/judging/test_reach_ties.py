"""`reach` is rounded to the logged steps, so seeds that differ often tie on it."""

import pytest
from scipy import stats

import ablagate

STUDY = """
study: s
arms: [fast, slow]
table: {step: step}
metrics: {steps: {curve: loss, reach: "<= %s"}}
gates: {sooner: {require: fast.steps < slow.steps, worthwhile: 25}}
"""


def gate(tmp_path, target, noise):
    rows = [
        (arm, seed, step, 9 - step * rate - seed * noise)
        for arm, rate in (("fast", 0.04), ("slow", 0.02))
        for seed in range(3)
        for step in range(0, 201, 25)
    ]
    (tmp_path / "s.yaml").write_text(STUDY % target)
    table = dict(
        zip(("arm", "seed", "step", "loss"), map(list, zip(*rows, strict=True)), strict=True)
    )
    return ablagate.judge(tmp_path / "s.yaml", table).gates[0]


def test_the_rounding_is_the_least_spread(tmp_path):
    found = gate(tmp_path, 7.2, 0.01)
    assert (found.status, found.by_seed) == ("pass", (-50, -50, -50))
    spread = (2 * stats.uniform(0, 25).var() / 3) ** 0.5
    assert found.high == pytest.approx(-50 + stats.t.isf(0.05, 2) * spread)


@pytest.mark.parametrize(("target", "noise"), [(7.2, 0), (0, 0.01)])
def test_copies_and_a_target_that_none_reached_decide_nothing(tmp_path, target, noise):
    assert gate(tmp_path, target, noise).status == "inconclusive"
