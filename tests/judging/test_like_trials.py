"""Like trials are compared once, and that hides no trial that is unlike them."""

import pytest

from ablagate.evidence.observation import Observation, Process, Weights
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.judging.parity import compare
from ablagate.study.plan import TrialKey
from tests.judging.bench import study


def trial(name, total=9, torch="2.0", final=None):
    weights = Weights(total=total, final=final or name)
    process = Process(active=True, model_calls=1, weights=weights)
    origin = Origin(name, results=name, environment={"torch": torch})
    return TrialEvidence(observation=Observation(processes=(process,)), origin=origin)


@pytest.mark.parametrize(
    ("last", "failing"),
    [
        ({}, set()),
        ({"total": 10}, {"parameters"}),
        ({"torch": "2.1"}, {"precision"}),
        ({"final": "c"}, {"updates", "flops"}),  # other results from just the same work
    ],
)
def test_the_last_trial_of_the_last_seed_is_compared(last, failing):
    evidence = {TrialKey(arm, (), seed): trial(arm) for arm in "abcd" for seed in (0, 1)}
    evidence[TrialKey("d", (), 1)] = trial("d", **last)
    rows = compare(study("a.x > b.x", "abcd", seeds=[0, 1]), evidence)
    assert {row.check for row in rows if row.voids} - {"config"} == failing
