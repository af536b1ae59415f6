"""Lint refuses what no result could change, and nothing else."""

import pytest

from ablagate.errors import InputError
from ablagate.study.language.satisfiable import check_satisfiable
from tests.judging.bench import study

METRICS = {"acc": {"mean": "x", "unit": "percent"}, "double": "2 * x"}


def lint(gates, **keys):
    check_satisfiable(study(gates, metrics=METRICS, **keys))


@pytest.mark.parametrize(
    "gate",
    [
        "a.x >= a.x",
        "a.x - a.x > -1",
        "0 * a.x < 1",
        "a.double == 2 * a.x",
        "(a.x - b.x) / (a.x - b.x) > 0",
        "abs(a.x - b.x) >= 0",
        "exp(a.x) > 0",
        "count(a.x) >= 0",
        "a.flops > -1",
        "max(a.x, b.x) >= a.x",
        "a.x <= 100%",
        "a.x - b.x >= -200pp",
        "0% <= abs(a.x) <= 100%",
    ],
)
def test_cannot_fail(gate):
    with pytest.raises(InputError, match="cannot fail"):
        lint(gate)


@pytest.mark.parametrize(
    "gate",
    [
        "a.x > a.x",
        "a.x - a.x >= 5pp",
        "abs(a.x) < 0",
        "a.x > 100%",
        "a.x - b.x >= 150pp",
        "a.x - max(a.x, b.x) >= 1pp",
        "95% <= a.x <= 5%",
        "b.x < a.x <= b.x",
        "a.x / 0 > 1",
        {"require": "a.x == b.x", "confidence": "95%"},
        {"require": "a.x > 0", "each": "seed", "at_least": 4},
        {"require": "a.x > 0", "each": "f", "where": {"f": [1, 2]}, "at_least": 3},
    ],
)
def test_cannot_pass(gate):
    with pytest.raises(InputError, match="cannot pass"):
        lint(gate, seeds=[0, 1, 2])


@pytest.mark.parametrize(
    "gate",
    [
        "a.x >= 100%",
        "a.x >= 0",
        "a.x + b.x >= 150%",
        "a.x > 150",
        "a.x / b.x >= 150%",
        "a.acc >= 120%",
        "a.x >= max(a.x, b.x)",
        "abs(a.x - b.x) <= 0",
        "1 <= a.x <= 1",
        "a(k=1).x > a(k=2).x",
        "a.x * 1e300 * 1e300 > 1",
        "100 * a.acc >= 90",
        {"require": "a.x > 0", "each": "seed", "at_least": 4},
    ],
)
def test_could_go_either_way(gate):
    assert lint(gate) is None


def test_gates_that_exclude_each_other():
    with pytest.raises(InputError, match="`up` and `down` cannot both pass"):
        lint({"up": "a.x - b.x >= 5pp", "down": "b.x >= a.x"})
    lint({"up": "a.x - b.x >= 5pp", "down": {"require": "b.x >= a.x", "where": {"f": 1}}})


def test_a_validity_check_may_state_the_obvious():
    assert lint("a.x > 0", validity={"sane": "0 <= a.flops"}) is None


def test_a_bare_number_against_a_percent_metric_is_ambiguous():
    with pytest.raises(InputError, match="needs a unit"):
        lint("a.acc - b.acc >= 0.5")
