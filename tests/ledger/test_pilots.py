"""Pilots, and the question before a first run."""

import json
import os
import pty
import subprocess
import sys
from statistics import stdev

import pytest

import ablagate
from ablagate.workflows.status import status

SCRIPT = """
import random

def trial(t):
    gain = t.config["gain"] * t.config["updates"] / 100
    t.log(x=gain + random.Random(f"{t.seed} {t.config['gain']}").gauss(0, 0.1))
"""
ARMS = {"new": {"config": {"gain": 2}}, "old": {"config": {"gain": 0}, "role": "control"}}


@pytest.fixture
def study(lab):
    lab.write("noisy.py", SCRIPT)
    gates = {"helps": {"require": "new.x > old.x", "worthwhile": 1}}
    usual = {"seeds": None, "confidence": None, "gates": gates, "config": {"updates": 100}}
    return lambda **keys: lab.study(run="noisy:trial", arms=ARMS, **usual | keys)


def test_a_smoke_test_closes_nothing_and_shows_in_the_verdict(study, cli, lab):
    smoke = cli("pilot", study(), "--set", "updates=0", "--json")
    found = json.loads(smoke.out)
    assert (smoke.code, found["outcome"], found["gates"][0]["status"]) == (0, None, "miss")
    assert [row.state for row in status(lab.root)] == ["piloted"]
    assert "updates=0" in cli("power", study()).out
    cli("pilot", study(study="renamed"), "--set", "new.gain=3", "--seeds", 2)
    verdict = ablagate.run(study())
    assert verdict.outcome == "advance" and lab.check().passed
    assert set(verdict.seeds).isdisjoint(found["seeds"]) and not verdict.provenance.reused
    notes = [(p.seeds, p.settings, p.changed) for p in verdict.provenance.pilots]
    assert notes == [
        (3, {"updates": 0}, ("config.updates: 0 -> 100",)),
        (2, {"new.gain": 3}, ("config.gain of new: 3 -> 2",)),
    ]
    assert "after 2 pilots" in ablagate.report.render(verdict, "text").splitlines()[0]


def test_its_report_ends_with_the_noise_and_the_cost(study, cli):
    import random

    gains = [
        random.Random(f"{seed} 2").gauss(0, 0.1) - random.Random(f"{seed} 0").gauss(0, 0.1)
        for seed in range(900_000, 900_003)
    ]
    report = ablagate.pilot(study())
    assert report.noise[0].deviation == pytest.approx(stdev(gains))
    assert all(3 <= each.seeds <= 10 and each.seconds > 0 for each in report.forecast.scenarios)
    text = cli("pilot", study()).out
    assert text.startswith("PILOT") and text.index("Parity") < text.index("Noise") < text.index(
        "Seeds"
    )


def test_it_needs_no_gates_and_no_second_seed(study, cli):
    (gate,) = ablagate.pilot(study(gates=None, seeds=[900_000])).verdict.gates
    assert (gate.require, gate.status, gate.value) == (
        "new.x - old.x",
        None,
        pytest.approx(2, abs=0.3),
    )
    assert cli("run", study(gates=None)).code == 2
    with pytest.raises(ablagate.Refusal, match="already run seed 900001"):
        ablagate.run(study(seeds=[900_001, 5]))


def test_it_runs_every_stage_and_moves_named_seeds(study):
    late = {"require": "new.x > 0", "where": {"seed": [7, 8]}}
    stages = {"one": {"g": "old.x > 9"}, "two": {"h": late}}
    verdict = ablagate.pilot(study(gates=None, stages=stages, seeds=[5, 6, 7, 8])).verdict
    assert [gate.status for gate in verdict.gates] == ["miss", "pass"]


def test_mistakes_have_their_exit_codes(study, cli):
    assert "ablagate pilot" in cli("power", study()).err
    assert cli("pilot", study(), "--set", "gain=3").code == 2
    assert cli("pilot", study(gates={"g": "new.y > 0"})).code == 5
    assert cli("pilot", study(), "--set", "updates=many").code == 6


def test_a_first_run_in_a_terminal_asks(study, lab):
    def run(answer, *options):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        command = [sys.executable, "-m", "ablagate", "run", study(), *options]
        ended = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)
        os.close(theirs)
        with open(ours, "rb", buffering=0) as screen:
            return ended.returncode, screen.read(1 << 16).decode()

    code, screen = run(b"n\n")
    assert (code, lab.entries()) == (2, [])
    assert all(text in screen for text in ("6 to 20 trials", "closes gating for good", "Run it?"))
    assert run(b"y\n")[0] == 0
    assert "Run it?" not in run(b"n\n")[1]


def test_a_mechanism_may_be_named_after_a_years_pilot(lab):
    assert lab.run("strong", study="2024-pilot").outcome == "advance"
    assert lab.check().passed
