"""A `from` arm must use its parent's final weights, and leave them alone."""

import copy
import gc
import weakref

import pytest
import torch
from torch import nn

from ablagate.evidence.records import TrialEvidence
from ablagate.observe import unobserved
from ablagate.observe.pytorch.work.log import next_sampled
from ablagate.study.plan import TrialKey
from tests.observe.loops import (
    HELD_X,
    Loop,
    Net,
    Sliced,
    X,
    Y,
    compared,
    observe,
    study,
    variant,
    watch,
)


def build():
    return nn.Sequential(nn.BatchNorm1d(6), Net(torch.relu))


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")

    class Parent(Sliced):
        def model(self):
            net = build()
            self.average = copy.deepcopy(net.state_dict())
            torch.save(net.state_dict(), folder / "initial.pt")
            return net

        def after(self):
            for name, tensor in self.net.state_dict().items():
                self.average[name] = (self.average[name] + tensor) / 2
            if self.update == 10:
                torch.save(self.net.state_dict(), folder / "stale.pt")
            if self.update == 20:
                Loop.evaluate(self)
                torch.save(self.net.train().state_dict(), folder / "best.pt")

        def evaluate(self):
            Loop.evaluate(self)
            torch.save(self.net.state_dict(), folder / "last.pt")
            torch.save(self.average, folder / "average.pt")

    return folder, observe(Parent)


def judged(parent, child, *, config_read=(), **keys):
    plan = study(arms={"a": {}, "b": {"from": "a", "config": {"lesion": 1}}}, **keys)
    evidence = {
        TrialKey("a", (), 0): TrialEvidence(observation=parent),
        TrialKey("b", (), 0): TrialEvidence(observation=child, config_read=frozenset(config_read)),
    }
    return {row.check: row for row in compared(plan, evidence) if row.arms == ("b", "a")}


def child(folder, file="last.pt", keep="", before=None, between=None, train=False):
    def run(_):
        net = build().train(train)
        if file:
            state = torch.load(folder / file)
            net.load_state_dict(
                {k: v for k, v in state.items() if not keep or keep not in k}, False
            )
        if before:
            before(net)
        net(X)
        if between:
            between(net)
        net(X)

    return watch(run)


def fine_tune(net):
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    nn.functional.cross_entropy(net(HELD_X), Y).backward()
    optimizer.step()


def edit_and_restore(net):
    state = copy.deepcopy(net.state_dict())
    net[1].last.bias.data.zero_()
    net(X)
    net[1].last.bias.data.copy_(state["1.last.bias"])


def swap_a_layer(net):
    net[1].last = nn.Linear(8, 3)


@pytest.mark.parametrize("file", ["last.pt", "best.pt", "average.pt"])
def test_final_best_and_averaged_weights_are_the_parents(parent, file):
    row = judged(parent[1], child(parent[0], file))["frozen"]
    assert (row.status, row.detail) == ("match", "8 tensors of a, unchanged")


@pytest.mark.parametrize(
    ("how", "says"),
    [
        ({"file": None}, "b used the weights of a before training"),
        ({"file": "initial.pt"}, "b used the weights of a before training"),
        ({"file": "stale.pt"}, "8 of 8 tensors in b are not the final weights of a"),
        ({"keep": "last"}, "2 of 8 tensors in b are not the final weights of a: 1.last.bias"),
        ({"keep": "running"}, "other normalisation statistics"),
        ({"before": lambda net: net[1].last.bias.data.mul_(2)}, "1 of 8 tensors"),
        ({"before": fine_tune}, "b changed 0.weight in 1 update"),
        ({"between": lambda net: net[1].last.bias.data.mul_(2)}, "b changed 1.last.bias"),
        ({"between": edit_and_restore}, "b changed 1.last.bias"),
        ({"between": swap_a_layer}, "2 of 10 tensors"),
        ({"train": True}, "b changed 0.running_mean"),
    ],
)
def test_other_weights_are_a_mismatch(parent, how, says):
    row = judged(parent[1], child(parent[0], **how), config_read=["lesion"])["frozen"]
    assert row.status == "mismatch"
    assert says in row.detail
    assert row.waiver == "parity: {waive: {frozen: intended difference}}"


def test_waiving_all_leaves_frozen_and_config_in_force(parent):
    forgetful = child(parent[0], None)
    found = judged(parent[1], forgetful, parity={"waive": {"all": "no reason"}})
    assert found["config"].detail == "`lesion` differs, but was never read by b"
    assert found["frozen"].waiver == (
        "waive: {all: no reason, config: intended difference, frozen: intended difference}"
    )
    assert judged(parent[1], forgetful, parity={"waive": {"frozen": "x"}})["frozen"].reason == "x"


def test_what_cannot_be_seen_is_unobserved(parent):
    program = unobserved("not Python")
    assert judged(parent[1], program)["frozen"].status == "unobserved"
    assert judged(program, child(parent[0]))["frozen"].status == "unobserved"
    assert judged(parent[1], watch(lambda _: X @ X.T))["frozen"].status == "unobserved"
    assert judged(parent[1], watch(lambda _: None))["frozen"].status == "unobserved"


def test_final_weights_outlive_a_model_that_was_freed(tmp_path):
    def save_by_other_means(self):
        self.saved = {name: tensor.tolist() for name, tensor in self.net.state_dict().items()}
        store.update(self.saved)
        del self.net, self.opt

    def load(_):
        net = Net(torch.relu)
        net.load_state_dict({name: torch.tensor(values) for name, values in store.items()})
        net(X)

    store = {}
    trained = observe(variant(Sliced, evaluate=save_by_other_means))
    assert judged(trained, watch(load))["frozen"].status == "match"


@pytest.mark.parametrize("through", [lambda one: one.data, lambda one: one.detach()])
def test_an_edit_for_a_single_call_is_seen(parent, through):
    def briefly(net):
        for _ in range(next(n for n in range(18, 24) if next_sampled(n - 1) != n) - 2):
            net(X)
        kept = net[1].last.bias.detach().clone()
        through(net[1].last.bias).zero_()
        net(X)
        through(net[1].last.bias).copy_(kept)

    row = judged(parent[1], child(parent[0], between=briefly))["frozen"]
    assert row.detail == "b changed 1.last.bias"


@pytest.mark.parametrize(("left_out", "status"), [("centre", "mismatch"), ("mask", "match")])
def test_a_buffer_that_training_changed_counts_as_a_weight(left_out, status):
    def model(_=None):
        net = Net(torch.relu)
        net.register_buffer("centre", torch.zeros(6))
        net.register_buffer("mask", torch.ones(6))
        return net

    def lesion(_):
        net = model()
        net.mask[0] = 0
        net.load_state_dict({k: v for k, v in state.items() if k != left_out}, strict=False)
        net(X)

    def drift(self):
        self.net.centre = self.net.centre + 0.1

    state = {}
    keep = {"evaluate": lambda self: state.update(self.net.state_dict())}
    trained = observe(variant(Sliced, model=model, after=drift, **keep))
    assert judged(trained, watch(lesion))["frozen"].status == status


def test_the_weights_of_a_model_that_was_scored_and_freed_are_let_go():
    def score_in_turn(_):
        for _ in range(3):
            net = Net(torch.relu).eval()
            weight = weakref.ref(net.first.weight)
            with torch.no_grad():
                net(X)
            del net
            gc.collect()
            alive.append(weight() is not None)

    alive = []
    watch(score_in_turn)
    assert alive == [False] * 3
