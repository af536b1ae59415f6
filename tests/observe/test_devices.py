"""What GPUs, sharding and other releases of torch bring, as far as a CPU can stand in for them."""

from dataclasses import replace
from importlib import metadata

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import ablagate
from ablagate.evidence import ranks
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.observe.pytorch import inputs, private, tensors
from ablagate.study.checks import MEASURED_CHECKS
from ablagate.study.plan import TrialKey
from tests.observe.loops import (
    HELD_X,
    Loop,
    Sliced,
    X,
    arms,
    compared,
    failures,
    observe,
    rows,
    study,
    variant,
    watch,
)

Short = variant(updates=6)
EIGHT_BIT = torch.library.Library("eight_bit", "DEF")  # Freeing one upsets an older compiler.


def test_batches_from_the_host_are_known_again_on_a_device(monkeypatch):
    def focal(self, x, y):
        chosen = (self.net(x).softmax(-1) * F.one_hot(y, 3)).sum(-1)
        return -((1 - chosen) ** 2 * chosen.log()).mean()

    on_host = observe(Loop)
    monkeypatch.setattr(inputs, "digest", lambda tensor: tensors.checksum(tensor.contiguous()))
    assert observe(Loop).processes[0].data == on_host.processes[0].data
    assert not failures(rows(*arms(Loop, variant(loss=focal))))
    changed = variant(Sliced, edit=lambda self, x, y: (x, y.roll(int(self.update == 33))))
    assert failures(rows(*arms(Sliced, changed))) == {"data": "update 33: the labels differ"}


def test_a_default_device_hides_no_labels():
    torch.set_default_device("cpu")
    try:
        both = arms(Sliced, variant(Sliced, edit=lambda self, x, y: (x, y.flip(0))))
    finally:
        torch.set_default_device(None)
    assert failures(rows(*both)) == {"data": "update 1: the labels differ"}
    assert not private.count_modes()


@pytest.mark.parametrize(
    ("owner", "switch", "says"),
    [
        (torch.backends.cudnn, "allow_tf32", "cuDNN TF32"),
        (torch.backends.cudnn, "benchmark", "cuDNN benchmark"),
        (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction", "bfloat16"),
    ],
)
def test_switches_of_a_gpu_are_compared(owner, switch, says):
    usual, value = observe(Short), getattr(owner, switch)
    setattr(owner, switch, not value)
    try:
        found = failures(rows(usual, observe(Short, torch.tanh)))
    finally:
        setattr(owner, switch, value)
    assert list(found) == ["precision"]
    assert says in found["precision"]


def test_another_model_of_gpu_has_a_waiver_of_its_own():
    evidence = {
        TrialKey(arm, (), 0): TrialEvidence(
            observation=observation, origin=Origin("", arm, environment={"gpu": gpu})
        )
        for arm, gpu, observation in zip("ab", ("A100", "H100"), arms(Short), strict=True)
    }
    (row,) = (row for row in compared(study(), evidence) if row.voids)
    assert row.detail == "gpu A100 against H100"
    assert row.waiver == "parity: {waive: {precision.gpu: intended difference}}"


def test_rank_is_that_in_the_process_group_even_once_it_is_gone(monkeypatch):
    def trial(_):
        nn.Linear(2, 2)(torch.ones(2))
        monkeypatch.setattr(torch.distributed, "is_initialized", lambda: False)

    monkeypatch.setattr(ranks, "_joined", [])
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_rank", lambda: 3)
    assert watch(trial).processes[0].rank == 3


def test_freed_storage_is_not_read():
    freed = torch.ones(4, 4)
    row = freed[2]
    freed.untyped_storage().resize_(0)
    assert tensors.digest_weight(row) == tensors.digest_weight(torch.empty(0))


def test_whole_tensors_are_those_that_ranks_held_in_shards():
    def shard(rank):
        (process,) = observe(Short).processes
        sums = {"weight": tensors.word_sum(final.chunk(2)[rank])}
        return replace(process, rank=rank, weights=replace(process.weights, sums=sums))

    def status(weight):
        def run(_):
            layer = nn.Linear(6, 4, bias=False)
            layer.load_state_dict({"weight": weight})
            layer(HELD_X)

        evidence = {
            TrialKey("a", (), 0): TrialEvidence(observation=parent),
            TrialKey("b", (), 0): TrialEvidence(observation=watch(run)),
        }
        plan = study(arms={"a": {}, "b": {"from": "a"}})
        return next(row.status for row in compared(plan, evidence) if row.check == "frozen")

    final = X[:4]
    parent = replace(observe(Short), processes=(shard(0), shard(1)))
    assert (status(final), status(final * 1.01)) == ("match", "mismatch")


def test_replicas_of_data_parallel_record_their_calls():
    class Replicated(nn.Sequential):
        def forward(self, x):
            replica = self[0]._replicate_for_data_parallel()
            replica._former_parameters = dict(self[0].named_parameters())
            vars(replica).update(replica._former_parameters)
            return replica(x)

    seen = watch(lambda _: Replicated(nn.Linear(6, 2))(X))
    assert seen.processes[0].calls.evaluation_kinds == {"calls": "1", "Linear on [64x6]": "1"}


def test_an_optimizers_own_kernels_are_left_out():
    EIGHT_BIT.define("update(Tensor(a!) weight, Tensor gradient) -> ()")
    EIGHT_BIT.impl(
        "update", lambda weight, gradient: weight.sub_(gradient, alpha=0.01) is None or None, "CPU"
    )

    class EightBit(torch.optim.Optimizer):
        @torch.no_grad()
        def step(self):
            for weight in self.param_groups[0]["params"]:
                torch.ops.eight_bit.update(weight, weight.grad)

    loop = variant(Short, optimizer=lambda self: EightBit(self.net.parameters(), {}))
    assert not failures(rows(*arms(loop)))


@pytest.mark.skipif(not hasattr(F, "grouped_mm"), reason="an older torch")
def test_grouped_products_are_counted():
    ends = torch.tensor([8, 24], dtype=torch.int32)
    seen = watch(lambda _: F.grouped_mm(torch.ones(24, 8), torch.ones(2, 8, 16), offs=ends))
    assert seen.processes[0].work.evaluation == 2 * 24 * 8 * 16
    assert not seen.processes[0].unseen


def test_replays_of_a_captured_step_are_updates_and_the_capture_reads_nothing(monkeypatch):
    class Graph:
        def capture_begin(self):
            self.forbidden = pytest.MonkeyPatch()
            self.forbidden.setattr(tensors, "_MEMORY", None)
            self.forbidden.setattr(torch.Tensor, "item", None)

        def capture_end(self):
            self.forbidden.undo()

        def replay(self):
            pass

    def graphed(replays):
        def evaluate(self):
            graph = Graph()
            graph.capture_begin()
            self.step(X, torch.zeros(64, dtype=torch.long))
            graph.capture_end()
            for _ in range(replays):
                graph.replay()

        return variant(Sliced, updates=3, evaluate=evaluate)

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    found = rows(*arms(graphed(10), graphed(20)))
    assert found["updates"].detail.startswith("13 against 23 updates")
    assert {found[check].status for check in ("data", "flops", "optimizer")} == {"unobserved"}


def trains_unobserved(loop=Short):
    running = loop(None)
    seen = watch(lambda _: running.run())
    assert running.update == loop.updates
    found = rows(seen, seen)
    assert {found[check].status for check in MEASURED_CHECKS} == {"unobserved"}
    return found["data"].detail


@pytest.mark.parametrize(
    "name",
    [
        "inputs.digest",
        "tensors.digest",
        "steps.head",
        "steps.operators",
        "weights.digest_weight",
        "scoring.read",
        "private.push_mode",
        "private.default_device_mode",
    ],
)
def test_fault_in_observation_spares_the_training_and_matches_nothing(name, monkeypatch, capsys):
    monkeypatch.setattr(f"ablagate.observe.pytorch.{name}", lambda *_: 1 / 0)
    assert "observation failed with ZeroDivisionError at " in trains_unobserved()
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_missing_private_name_is_named(monkeypatch):
    monkeypatch.setattr(private, "OPTIMIZER_MADE", "_renamed")
    called = nn.Module.__call__
    assert "AttributeError on `_renamed`" in trains_unobserved()
    assert nn.Module.__call__ is called


def test_older_torch_is_unobserved_in_a_command_and_refused_before_a_run(lab, monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.5.1")
    assert "torch 2.5.1 is too old" in trains_unobserved()
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: "2.5.1" if n == "torch" else version(n))
    lab.edit("train.py", "import os", "import os, torch")
    with pytest.raises(ablagate.InputError, match=r"2\.6 or later"):
        lab.run()
