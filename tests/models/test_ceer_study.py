"""The shipped gates, judged on the counts published for CEER and PCDL (correct of 1,024)."""

from pathlib import Path

import numpy as np
import pytest

import ablagate

GATES = Path(__file__).parents[2] / "gates"
FAMILY = np.repeat(["noncommuting", "binding", "induction"], 2 * 1024)
DEPTH = np.tile(np.repeat([5, 7], 1024), 3)
ITEM = np.tile(np.arange(1024), 6)
ELIMINATION = np.repeat([0.25, 0.5, 0.217, 0.181, 0.089, 0.088], 1024)


def hits(*counts):
    return np.less(ITEM, np.repeat(counts, 1024)).astype(float)


def table(**columns):
    """Stack {arm: values} columns into one table. An arm that a column omits gets zeros."""
    arms = list(columns["correct"])
    labels = {"item": ITEM, "family": FAMILY, "depth": DEPTH}
    return {
        "arm": np.repeat(arms, len(ITEM)),
        **{name: np.tile(values, len(arms)) for name, values in labels.items()},
        **{
            name: np.concatenate([by_arm.get(arm, np.zeros(len(ITEM))) for arm in arms])
            for name, by_arm in columns.items()
        },
    }


def published_ceer():
    return table(
        correct={
            "energy": hits(277, 519, 194, 154, 101, 100),
            "recurrent": hits(246, 533, 214, 157, 102, 83),
            "shuffled": hits(71, 106, 160, 117, 100, 88),
            "no_gradient": hits(91, 103, 147, 117, 102, 95),
            "elimination": ELIMINATION,
        },
        shared_head_correct={
            "energy": hits(0, 0, 74, 44, 87, 90),
            "recurrent": hits(0, 0, 68, 50, 93, 88),
        },
        energy_drop={"energy": np.repeat([0.532, 0.318, 0.873, 0.786, 0.944, 0.870], 1024)},
    )


def outcomes(verdict):
    return {gate.name: (gate.status, gate.value) for gate in verdict.gates}


def points(value):
    return pytest.approx(value / 100, abs=1e-5)


def test_the_published_ceer_counts_close_it_on_two_misses():
    verdict = ablagate.judge(GATES / "ceer.yaml", published_ceer())
    assert verdict.outcome == "close"
    assert outcomes(verdict) == {
        "beats-recurrent": ("miss", points(0.163)),
        "every-family": ("miss", points(-1.123)),
        "lowers-energy": ("pass", pytest.approx(0.720, abs=1e-3)),
        "needs-evidence": ("pass", points(11.442)),
        "needs-gradient": ("pass", points(11.230)),
    }


def test_a_short_cohort_voids_ceer():
    columns = published_ceer()
    short = {name: values[columns["item"] < 1023] for name, values in columns.items()}
    assert ablagate.judge(GATES / "ceer.yaml", short).outcome == "void"


def test_the_published_pcdl_counts_miss_every_gate():
    published = table(
        correct={
            "law": hits(0, 0, 119, 69, 96, 82),
            "dense": hits(233, 536, 211, 160, 105, 93),
            # For the interventions only the totals are used: 630 and 656 of 6,144.
            "shuffled": hits(105, 105, 105, 105, 105, 105),
            "swapped": hits(110, 110, 109, 109, 109, 109),
            "elimination": ELIMINATION,
        },
        evidence_fitted={},
    )
    verdict = ablagate.judge(GATES / "pcdl.yaml", published)
    assert verdict.outcome == "close"
    assert outcomes(verdict) == {
        "beats-dense": ("miss", points(5.957 - 21.777)),
        "every-family": ("miss", points(-37.549)),
        "learns-induction": ("miss", points(8.691)),
        "needs-evidence": ("miss", points(5.957 - 10.254)),
        "needs-own-law": ("miss", points(5.957 - 10.677)),
    }
