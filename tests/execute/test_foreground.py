import json

import pytest

from ablagate.errors import InputError, TrialCrashed
from ablagate.workflows.trial import trial


@pytest.fixture
def study(project):
    project.trial("""
        (t.dir / "n").write_text("weights")
        inherited = t.parent and (t.parent / "n").read_text()
        print(t.seed, 1 / t.config["k"], inherited, "ABLAGATE_KEY" in os.environ)
        t.log(x=0.5); t.record(item=[0, 1], right=[True, False], family="a")
    """)
    document = project.document(
        seeds=[3, 4],
        arms={"a": {"config": {"k": 1}}, "b": {"from": "a", "sweep": {"k": [0, 2]}}},
        gates={"g": "b(k=2).x > 0"},
    )
    return project.write("study.yaml", json.dumps(document))


def test_a_trial_runs_after_its_parent_on_our_terminal_and_caches_nothing(project, study, capfd):
    assert trial(study, "b(k=2)", 4) == 0
    assert capfd.readouterr() == (
        "4 1.0 None False\n4 0.5 weights False\n",
        "x: 0.5\nright: 0.5, the mean of 2 items\n",
    )
    assert not project.folders()


def test_a_cached_parent_is_used_and_a_crash_shows_its_traceback(project, study, capfd):
    project.run(seeds=[3], config={"k": 1})
    with pytest.raises(TrialCrashed, match=r"b\(k=0\) seed 3 exited with status 1"):
        trial(study, "b(k=0)", None)
    out, err = capfd.readouterr()
    assert not out and "ZeroDivisionError" in err


@pytest.mark.parametrize("arm", ["c", "b", "b(k=1)", "a(k=1)"])
def test_what_is_not_one_trial_is_refused(study, arm):
    with pytest.raises(InputError):
        trial(study, arm, None)
