"""Waivers, tolerances, sweeps, the `config` check, and arms that train nothing."""

import functools
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
import yaml
from pydantic import TypeAdapter
from torch import nn

from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.observe import merge, unobserved
from ablagate.study.checks import MEASURED_CHECKS
from ablagate.study.plan import TrialKey
from tests.observe import loops
from tests.observe.loops import (
    Loop,
    Marked,
    Net,
    Sliced,
    X,
    arms,
    compared,
    failures,
    rows,
    variant,
    watch,
)

observe = functools.cache(loops.observe)
Deeper = variant(model=lambda self: Net(self.activation, blocks=2))


def statuses(found):
    return {check: row.status for check, row in found.items()}


def waiver(found):
    (line,) = {row.waiver for row in found.values() if row.voids}
    return line


def validate(self):
    if self.update % 8 == 0:
        Loop.evaluate(self)
        self.net.train()


Stopped = variant(updates=24, after=validate)


@pytest.mark.parametrize(
    ("changed", "waived"),
    [
        (Deeper, "parameters trained modules.calls flops backward"),
        (
            variant(optimizer=lambda self: torch.optim.Adam(self.net.parameters(), 0.01)),
            "optimizer.class",
        ),
        (Stopped, "duration"),
    ],
)
def test_everyday_study_needs_only_what_it_changes(changed, waived):
    both = observe(Loop), observe(changed, torch.tanh)
    line = yaml.safe_load(waiver(rows(*both)))
    assert line == {"parity": {"waive": dict.fromkeys(waived.split(), "intended difference")}}
    found = rows(*both, **line)
    assert set(statuses(found).values()) == {"match", "waived"}
    assert all("against" in r.detail or r.check == "init" for r in found.values() if r.reason)


def test_preflight_prints_the_line_that_the_full_run_needs():
    early = rows(*arms(Loop, Deeper, preflight=True), early=True)
    assert "trained" not in early
    assert waiver(early) == waiver(rows(observe(Loop), observe(Deeper, torch.tanh)))


def test_duration_still_compares_the_shared_updates():
    def raise_rate(self):
        self.opt.param_groups[0]["lr"] = 0.02 if self.update == 24 else 0.01

    parity = {"waive": {"duration": "early stopping"}}
    found = rows(*arms(Loop, variant(Stopped, before=raise_rate)), parity=parity)
    assert failures(found) == {"optimizer": "update 24: lr 0.01 against 0.02"}
    assert found["data"].coverage == "the 24 updates that both made, without evaluation"
    assert waiver(found) == "waive: {duration: early stopping, optimizer.lr: intended difference}"


def test_duration_does_not_excuse_an_arm_that_never_trained():
    found = rows(observe(Loop), observe(variant(updates=0)), parity={"waive": {"duration": "x"}})
    assert {"updates", "data", "optimizer"} <= set(failures(found))
    assert 'waive: {duration: "x",' in waiver(found)


@pytest.mark.parametrize("reason", ["no", "1e-3", "a, b: {c} # d", 'it\'s "so"', "naïve\nline"])
def test_line_keeps_earlier_reasons_as_text(reason):
    found = rows(observe(Loop), observe(Deeper, torch.tanh), parity={"waive": {"init": reason}})
    assert yaml.safe_load(waiver(found))["waive"]["init"] == reason.replace("\n", " ")


@pytest.mark.parametrize(
    ("check", "enough", "too_little"),
    [("parameters", 47, 46), ("trained", 47, 46), ("modules", 34, 33), ("flops", 48, 47)],
)
def test_tolerance_is_relative_to_the_smaller_arm(check, enough, too_little):
    both = observe(Loop), observe(Deeper, torch.tanh)
    passed = rows(*both, parity={"tolerance": {check: f"{enough}%"}})[check]
    assert passed.status == "match"
    assert passed.detail.endswith(f"within {enough}%")
    assert rows(*both, parity={"tolerance": {check: f"{too_little}%"}})[check].voids


def test_tolerance_on_updates_compares_those_that_both_made():
    both = observe(Loop), observe(variant(updates=39), torch.tanh)
    assert not failures(rows(*both, parity={"tolerance": {"updates": "3%"}}))
    assert "updates" in failures(rows(*both, parity={"tolerance": {"updates": "2%"}}))


def test_tolerance_on_calls_excuses_no_other_mode():
    both = arms(Loop, variant(before=lambda self: self.net.train(self.update < 9)))
    assert rows(*both, parity={"tolerance": {"modules": "50%"}})["modules"].voids


def judged(trials, read=("k",), results=None, **keys):
    evidence = {
        TrialKey(*key): TrialEvidence(
            observation=observation,
            config_read=frozenset(read),
            origin=Origin("", results(key) if results else "same"),
        )
        for key, observation in trials.items()
    }
    return {row.check: row for row in compared(loops.study(**keys), evidence)}


SWITCH = {"a": {"config": {"k": 0}}, "b": {"config": {"k": 1}}}


def test_key_that_nobody_read_is_a_mismatch():
    trials = {("a", (), 0): observe(Loop), ("b", (), 0): observe(Loop, torch.tanh)}
    assert judged(trials, arms=SWITCH)["config"].detail == "k differs, and was read"
    assert failures(judged(trials, read=(), arms=SWITCH)) == {
        "config": "`k` differs, but was never read by a or b"
    }


def test_arms_that_do_the_same_in_torch_differ_in_nothing_or_in_what_was_not_seen():
    trials = {("a", (), 0): observe(Loop), ("b", (), 0): observe(Loop)}
    assert "a and b ended with identical" in failures(judged(trials, arms=SWITCH))["config"]
    why = "a and b did the same in torch, but their results differ"
    assert failures(judged(trials, results=str, arms=SWITCH)) == {"updates": why, "flops": why}


def test_switch_may_do_nothing_at_some_seeds():
    trials = {(arm, (), seed): observe(Loop, seed=seed) for arm in "ab" for seed in (0, 1)}
    trials["b", (), 1] = observe(Loop, torch.tanh, seed=1)
    assert not failures(judged(trials, arms=SWITCH, seeds=[0, 1]))


def test_script_that_ignores_its_seed_is_a_mismatch():
    class Stubborn(Loop):
        def model(self):
            torch.manual_seed(42)
            return super().model()

    trials = {("a", (), seed): observe(Stubborn, seed=seed) for seed in (0, 1)}
    assert (
        "a ended with identical weights and results at seeds 0 and 1"
        in (failures(judged(trials, seeds=[0, 1]))["config"])
    )


def test_sweep_waives_nothing_and_its_point_is_named():
    keys = {"arms": {"a": {}, "b": {"sweep": {"k": [1, 2]}}}, "gates": {"g": "a.x > b(k=2).x"}}
    trials = {
        ("a", (), 0): observe(Loop),
        ("b", (("k", 1),), 0): observe(Loop),
        ("b", (("k", 2),), 0): observe(Deeper, torch.tanh),
    }
    found = failures(judged(trials, **keys))
    assert found["parameters"] == "a against b(k=2): 155 against 227 parameters"
    assert "config" not in found


def test_equal_grids_are_compared_point_for_point():
    def at(rate, bend):
        sgd = variant(optimizer=lambda self: torch.optim.SGD(self.net.parameters(), rate))
        return loops.observe(sgd, bend)

    grid = {"sweep": {"k": [0.1, 0.2]}}
    keys = {"arms": {"a": grid, "b": grid}, "gates": {"g": "a(k=0.1).x > b(k=0.2).x"}}
    trials = {
        (arm, (("k", rate),), 0): at(rate, bend)
        for arm, bend in (("a", torch.relu), ("b", torch.tanh))
        for rate in (0.1, 0.2)
    }
    assert not failures(judged(trials, **keys))
    trials["b", (("k", 0.2),), 0] = at(0.3, torch.tanh)
    assert failures(judged(trials, **keys)) == {
        "optimizer": "a(k=0.2) against b(k=0.2): update 1: lr 0.2 against 0.3"
    }


@pytest.mark.parametrize("weight", [0.0, None])
def test_term_that_never_reaches_a_gradient_is_a_mismatch(weight):
    def loss(self, x, y):
        block = self.net.blocks[0].weight
        term = (block @ block).sum().detach() if weight is None else weight * block.abs().sum()
        return Loop.loss(self, x, y) + term

    trials = {("a", (), 0): observe(Loop), ("b", (), 0): observe(variant(loss=loss))}
    found = judged(trials, results=str, arms=SWITCH, parity={"waive": {"flops": "the term"}})
    assert list(failures(found)) == ["config"]
    assert "never reached its gradients" in found["config"].detail


def test_dead_switch_is_found_under_rounding_noise():
    def noisy(noise, bend=torch.relu):
        def setup(self):
            for parameter in self.net.parameters():
                parameter.register_hook(lambda gradient: gradient * (1 + noise))

        return loops.observe(variant(setup=setup), bend)

    def found(other):
        trials = {("a", (), 0): noisy(0), ("b", (), 0): other}
        return failures(judged(trials, results=str, arms=SWITCH))

    assert "parted only by rounding" in found(noisy(3e-6))["config"]
    assert not found(noisy(0.01))
    assert not found(noisy(3e-6, torch.tanh))


def test_other_library_version_is_a_mismatch_in_precision():
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(
            observation=observe(Loop, bend), origin=Origin("", arm, environment={"torch": version})
        )
        for arm, bend, version in (("a", torch.relu, "2.13"), ("b", torch.tanh, "2.14"))
    }
    details = [row.detail for row in compared(loops.study(), evidence) if row.voids]
    assert details == ["torch 2.13 against 2.14"]


def infer(passes=1, **options):
    def run(_):
        net = Net(torch.relu).eval()
        with torch.inference_mode():
            for _ in range(passes):
                net(X)

    return watch(run, **options)


def test_inference_is_measured_and_training_is_absent():
    found = statuses(rows(infer(), infer()))
    absent = {"config", "trained", "data", "updates", "optimizer", "gradients", "backward"}
    assert found == {check: "absent" if check in absent else "match" for check in found}
    assert set(failures(rows(infer(), infer(2)))) == {"modules", "flops"}
    assert infer(10**6, preflight=True).stopped


def test_trial_that_does_nothing_in_torch_is_unobserved():
    seen = watch(lambda _: np.ones(3).mean())
    found = rows(seen, seen)
    assert set(failures(found)) == set(MEASURED_CHECKS)
    assert waiver(found) == "parity: {waive: {all: accepted unmeasured}}"
    assert seen.parameters is None
    waived = rows(seen, seen, **yaml.safe_load(waiver(found)))["flops"]
    assert (waived.status, waived.detail[:13]) == ("waived", "not observed:")


def test_marked_batches_are_compared_without_torch():
    def marking(*span, **options):
        return watch(lambda t: list(t.batches(np.arange(*span).reshape(-1, 2))), **options)

    one, other = marking(0, 8), marking(1, 9)
    assert rows(one, one)["data"].detail == "4 batches, in order"
    assert "data" not in waiver(rows(one, one))
    assert rows(one, other)["data"].status == "mismatch"
    assert marking(1000, preflight=True).stopped


def test_further_inputs_differ_from_whichever_update_and_have_a_waiver_of_their_own():
    def masked(start):
        def loss(self, x, y):
            view = x * (3 if self.update >= start else 2)
            return nn.functional.cross_entropy(self.net(x) + self.net(view), y)

        return variant(loss=loss)

    for start in (1, 10):
        both = arms(masked(99), masked(start))
        assert failures(rows(*both)) == {
            "data": f"update {start}: further inputs or targets differ"
        }
        assert waiver(rows(*both)) == "parity: {waive: {data.extra: intended difference}}"
        assert not failures(rows(*both, **yaml.safe_load(waiver(rows(*both)))))


def test_updates_by_hand_leave_only_the_optimizer_unobserved():
    def step(self, x, y):
        self.net.zero_grad()
        self.loss(x, y).backward()
        for parameter in self.net.parameters():
            parameter.data -= 0.1 * parameter.grad

    found = rows(*arms(variant(optimizer=lambda self: None, step=step)))
    assert list(failures(found)) == ["optimizer"]
    assert found["updates"].detail == "40 updates, 320 examples"


def test_training_without_gradients_is_unobserved():
    def step(self, x, y):
        self.net(x)
        self.net.last.bias.data += 1

    assert (
        rows(*arms(variant(optimizer=lambda s: None, step=step)))["updates"].status == "unobserved"
    )


def test_bare_tensors_are_counted_and_their_data_must_be_marked():
    parts = {
        "model": lambda self: torch.zeros(6, 3, requires_grad=True),
        "optimizer": lambda self: torch.optim.SGD([self.net], lr=0.1),
        "loss": lambda self, x, y: nn.functional.cross_entropy(self.activation(x) @ self.net, y),
        "evaluate": lambda self: None,
    }
    found = rows(*arms(variant(Sliced, **parts)))
    assert (list(failures(found)), found["data"].status) == (["data"], "unobserved")
    assert found["parameters"].detail == "18 parameters, 18 trainable"
    assert not failures(rows(*arms(variant(Marked, **parts))))


def test_unreadable_batch_is_unobserved():
    def batches(self):
        marked = self.observer.batches((*batch, object()) for batch in Sliced.batches(self))
        return (batch[:2] for batch in marked)

    assert rows(*arms(variant(batches=batches)))["data"].status == "unobserved"


def test_processes_merge_in_any_order_without_their_launcher():
    def rank(number, observation):
        return replace(observation, processes=(replace(observation.processes[0], rank=number),))

    parts = [watch(lambda _: None), rank(1, observe(Loop, seed=1)), observe(Loop)]
    job = merge(parts)
    assert job == merge(parts[::-1])
    assert (job.parameters, job.updates, len(job.processes)) == (155, 40, 2)
    assert "2 against 1 process" in rows(job, observe(Loop, torch.tanh))["data"].detail
    assert rows(job, unobserved("not Python"))["init"].detail == "b: not Python"


def test_observation_survives_json_and_is_small():
    observation = observe(variant(updates=1100))
    text = json.dumps(asdict(observation))
    assert TypeAdapter(Observation).validate_json(text) == observation
    assert len(text) < 12000


def test_finish_restores_torch():
    before = dict(vars(nn.Module)), torch.save, torch.autograd.backward, torch.Tensor.backward
    watch(lambda _: Net(torch.relu)(X))
    assert (
        dict(vars(nn.Module)),
        torch.save,
        torch.autograd.backward,
        torch.Tensor.backward,
    ) == before
    assert not torch._C._len_torch_function_stack()


@pytest.mark.parametrize("variable", ["RANK", "LOCAL_RANK"])
def test_the_ranks_of_one_job_count_their_shared_model_once(variable, monkeypatch):
    ranks = []
    for rank in "01":
        monkeypatch.setenv(variable, rank)
        ranks.append(watch(lambda _: nn.Linear(2, 2)(torch.ones(2))))
    assert merge(ranks).parameters == 6
