"""A compiled model stays compiled, and is still measured."""

import pytest
import torch
from torch._dynamo.testing import CompileCounter

from tests.observe.loops import Net, Sliced, arms, failures, observe, rows, variant


@pytest.fixture(autouse=True)
def _quiet_compiler(monkeypatch):
    """With pytest's handler on its trace log, the compiler takes several times as long."""
    monkeypatch.setattr(torch._logging._internal.trace_log, "handlers", [])
    yield
    torch._dynamo.reset()


def wrapped(self):
    self.net = torch.compile(self.net, backend=self.backend, fullgraph=True)


def in_place(self):
    self.net.compile(backend=self.backend, fullgraph=True)


def each_block(self):
    for block in self.net.blocks:
        block.compile(backend=self.backend, fullgraph=True)


def the_loss(self):
    self.loss = torch.compile(self.loss, backend=self.backend, fullgraph=True)


def the_step(self):
    self.step = torch.compile(self.step, backend=self.backend)


class Block(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).sin()


class Compiled(Sliced):
    updates = 12
    backend = "eager"

    def model(self):
        torch._dynamo.reset()  # Real arms have a process each, and so share no compiled code.
        net = Net(self.activation)
        net.blocks = torch.nn.ModuleList([Block(8, 8), Block(8, 8)])
        return net


WAYS = [wrapped, in_place, each_block, the_loss, the_step]


@pytest.mark.parametrize("way", WAYS)
def test_the_same_graphs_are_compiled_and_run(way):
    def counts(run):
        graphs, runs = CompileCounter(), []

        def backend(graph, inputs):
            compiled = graphs(graph, inputs)
            return lambda *args: (runs.append(1), compiled(*args))[1]

        run(variant(Compiled, setup=way, backend=staticmethod(backend)))
        return graphs.frame_count, graphs.op_count, len(runs)

    bare = counts(lambda loop: loop(None).run())
    assert bare[2] >= Compiled.updates
    assert counts(observe) == bare


@pytest.mark.parametrize("way", WAYS)
def test_compiled_arms_match_and_count_as_eager_ones_do(way):
    both = arms(variant(Compiled, setup=way), trace_all=True)
    assert {row.status for row in rows(*both).values()} == {"match"}, failures(rows(*both))
    eager = observe(Compiled, trace_all=True)
    assert (both[0].flops, both[0].parameters) == (eager.flops, eager.parameters)
    assert both[0].processes[0].calls.count == eager.processes[0].calls.count
    assert rows(eager, both[1])["modules"].status == "unobserved"


def test_confounds_inside_compiled_code_are_caught():
    def repeat_a_block(self):
        if self.update == 9:
            self.net.blocks.append(self.net.blocks[0])

    base = variant(Compiled, setup=wrapped, backend="aot_eager", evaluate=lambda self: None)
    found = failures(rows(*arms(base, variant(base, before=repeat_a_block))))
    assert set(found) == {"modules", "flops", "backward"}
    assert found["modules"].startswith("update 9: 4 against 5 calls")
