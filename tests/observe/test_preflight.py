"""What only whole processes show: fixed seeds, forks, and trials without torch."""

import pytest
import yaml

import ablagate
from ablagate.execute import preflight as limits
from ablagate.workflows.preflight import preflight

TRAIN = """
import multiprocessing, time
import torch

def work(config, seed=None):
    if seed is not None:
        torch.manual_seed(seed)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for update in range(config["updates"]):
        optimizer.param_groups[0]["lr"] = config.get("late", 0.1) if update > 6 else 0.1
        optimizer.zero_grad()
        loss = (model(torch.randn(8, 4)) - config["target"]).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()

def fixed(t): t.log(loss=work(t.config, 0))
def seeded(t): t.log(loss=work(t.config, t.seed))
def slow(t): time.sleep(60)

def pooled(t):
    config = dict(t.config)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        t.log(loss=pool.apply(work, (config,)))
"""


@pytest.fixture
def study(lab):
    def write(run, second=None, **keys):
        document = {
            "study": "s",
            "run": run,
            "seeds": [0, 1],
            "confidence": "none",
            "config": {"updates": 9},
            "arms": {
                "a": {"config": {"target": 0}},
                "b": {"config": {"target": 1, **(second or {})}},
            },
            "gates": {"g": "a.loss > 0 * b.loss"},
        }
        lab.write("fit.py", TRAIN)
        return lab.write("gates/s.yaml", yaml.dump(document | keys))

    return write


def failures(verdict):
    return {row.check: row.detail for row in verdict.parity if row.voids}


def test_fixed_seed_is_found_and_mended_by_reseed(study):
    assert "a sets the seed 0 itself" in failures(preflight(study("fit:fixed")))["config"]
    assert not failures(preflight(study("fit:seeded")))
    assert ablagate.run(study("fit:fixed", reseed=True)).outcome == "advance"


def test_more_updates_look_further(study, cli):
    path = study("fit:fixed", {"late": 0.2}, seeds=[0])
    assert cli("preflight", path).code == 0
    assert "update 8: lr 0.1 against 0.2" in cli("preflight", path, "--updates", 8).out


def test_training_in_a_pool_of_forks_is_observed(study):
    verdict = ablagate.run(study("fit:pooled", {"updates": 18}, seeds=[0]))
    assert failures(verdict)["updates"].startswith("9 against 18 updates")


def test_slow_trial_is_unobserved_only_if_it_has_no_torch(study, lab, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS_WITHOUT", 0.4)
    lab.write("plain.py", "import time\ndef slow(t): time.sleep(60)")
    assert "had not imported torch" in failures(preflight(study("plain:slow")))["updates"]
    lab.write("plain.py", "def slow(t): __import__('fit').slow(t)")
    assert not preflight(study("plain:slow")).parity
