"""Whole runs that stop early: what is run, what is signed, and what a rerun does."""

import shutil
from pathlib import Path

import pytest

import ablagate
from ablagate.judging.stats import looks
from ablagate.workflows.diagnose import diagnose
from ablagate.workflows.power import power
from ablagate.workflows.register import register
from ablagate.workflows.replay import replay
from tests.execute.project import until
from tests.execute.test_clusters import ray_workers, slurm  # noqa: F401
from tests.lab import started

SCRIPT = """
import os, random, time

def trial(t):
    gain = t.config["gain"]
    assert t.seed != int(os.environ.get("CRASH_AT", -1))
    time.sleep(99 * (t.seed >= int(os.environ.get("HANG_FROM", 99))))
    time.sleep(0.05 * (t.seed % 2 == 0) * bool(os.environ.get("UNEVEN")))
    t.log(x=gain + random.Random(f"{t.seed} {gain}").gauss(0, 0.7))
"""


@pytest.fixture
def noisy(lab):
    lab.write("noisy.py", SCRIPT)

    def write(gain=1.0, **keys):
        arms = {"new": {"config": {"gain": gain}}, "old": {"config": {"gain": 0}}}
        gates = {"helps": {"require": "new.x > old.x", "worthwhile": 1}}
        keys = {"seeds": {"min": 3, "max": 20}, "confidence": None, "gates": gates} | keys
        return lab.study(run="noisy:trial", arms=arms, **keys)

    return write


def test_only_the_seeds_that_count_are_run_and_jobs_change_nothing(noisy, monkeypatch):
    verdict, keys = started(noisy())
    assert verdict.outcome == "advance"
    assert 3 < len(verdict.seeds) < 20
    assert [key.seed for key in keys] == sorted(verdict.seeds * 2)
    assert replay(noisy()).result == "identical"
    for folder in ("ledger/gating", ".ablagate"):
        shutil.rmtree(folder)
    monkeypatch.setenv("UNEVEN", "1")
    again, _ = started(noisy(), jobs=7)
    assert (again.gates, again.provenance.trials) == (verdict.gates, len(keys))
    assert ablagate.verify(again.path).gates == verdict.gates


def test_no_effect_closes(noisy):
    assert ablagate.run(noisy(1e-9)).outcome == "close"


def test_a_crash_resumes_and_one_beyond_the_stop_does_not_count(noisy, monkeypatch):
    monkeypatch.setenv("CRASH_AT", "3")
    with pytest.raises(ablagate.TrialCrashed, match="seed 3"):
        ablagate.run(noisy())
    monkeypatch.delenv("CRASH_AT")
    assert ablagate.run(noisy()).outcome == "advance"
    monkeypatch.setenv("CRASH_AT", "3")
    shutil.rmtree("ledger/gating")
    assert ablagate.run(noisy(99), jobs=8).seeds == (0, 1, 2)


def test_what_the_first_seed_lacks_stops_the_rest(noisy):
    verdict, keys = started(noisy(gates={"g": "new.y > old.y"}, seeds=list(range(30))), jobs=1)
    assert (verdict.outcome, len(keys)) == ("void", 2)
    assert "has no `y`" in verdict.problems[0]
    assert ablagate.verify(verdict.path).outcome == "void"


def test_a_decision_cancels_what_slurm_began_ahead(noisy, slurm, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HANG_FROM", "3")
    verdict, keys = started(noisy(99), on="slurm", jobs=7)
    assert (verdict.seeds, max(key.seed for key in keys) > 2) == ((0, 1, 2), True)
    until(lambda: not slurm())
    assert not list(Path(".ablagate").rglob("ticket"))


def test_a_decision_cancels_what_ray_began_ahead(noisy, monkeypatch, request):
    monkeypatch.setenv("HANG_FROM", "3")
    request.getfixturevalue("ray_workers")
    verdict, keys = started(noisy(99), on="ray", jobs=7)
    assert (verdict.seeds, max(key.seed for key in keys) > 2) == ((0, 1, 2), True)


def test_the_levels_are_those_of_the_registration(noisy, monkeypatch):
    register(noisy())
    expected = ablagate.run(noisy())
    shutil.rmtree("ledger/gating")
    register(noisy())
    monkeypatch.setattr(looks, "levels", lambda first, last: (0.4,) * (last - first + 1))
    verdict = ablagate.run(noisy())
    assert verdict.gates == ablagate.verify(verdict.path).gates == expected.gates


def test_a_later_diagnostic_reads_the_seeds_that_counted(noisy):
    verdict = ablagate.run(noisy())
    later = diagnose(noisy(diagnostics={"d": "new.x - old.x"}))
    assert later.diagnostics[0].value == verdict.gates[0].value


def test_power_answers_for_the_undecided_gate_with_seeds_and_time(noisy):
    gates = {
        "certain": "new.x - old.x > -99",
        "open": {"require": "new.x > 0.8", "worthwhile": 0.7},
    }
    verdict = ablagate.run(noisy(gates=gates, seeds={"max": 4}))
    assert [gate.status for gate in verdict.gates] == ["pass", "inconclusive"]
    report = power(noisy(gates=gates), Path(verdict.path))
    assert report.gate == "open"
    worthwhile = next(each for each in report.scenarios if each.name == "worthwhile")
    assert worthwhile.needed and 3 < worthwhile.seeds < 20 and worthwhile.seconds > 0
