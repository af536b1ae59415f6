"""What only a GPU can run: `make test-gpu`. Without one, the same loops run on the CPU, with the
digests computed as a device computes them."""

import warnings

import pytest
import torch
from torch.nn import functional as F

from ablagate.observe.pytorch import inputs, tensors
from tests.observe.loops import HELD_X, Loop, Net, arms, failures, observe, rows, variant, waived

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="no GPU")


@pytest.fixture(autouse=True)
def _device_digests(monkeypatch):
    if DEVICE == "cpu":
        monkeypatch.setattr(inputs, "digest", lambda one: tensors.checksum(one.contiguous()))


class OnDevice(Loop):
    def model(self):
        return Net(self.activation, dropout=0.1).to(DEVICE)

    def step(self, x, y):
        super().step(x.to(DEVICE), y.to(DEVICE))

    def evaluate(self):
        with torch.no_grad():
            self.net.eval()(HELD_X.to(DEVICE))


class Mixed(OnDevice):
    def setup(self):
        self.scaler = torch.amp.GradScaler(DEVICE)

    def step(self, x, y):
        self.opt.zero_grad()
        with torch.autocast(DEVICE, torch.float16):
            loss = self.loss(x.to(DEVICE), y.to(DEVICE))
        self.scaler.scale(loss).backward()
        self.scaler.step(self.opt)
        self.scaler.update()


def compiled(self):
    torch._dynamo.reset()
    self.net = torch.compile(self.net)


Fused = variant(OnDevice, optimizer=lambda s: torch.optim.AdamW(s.net.parameters(), fused=True))
LOOPS = [OnDevice, Mixed, Fused, pytest.param(variant(OnDevice, setup=compiled), marks=needs_gpu)]
CONFOUNDS = {
    "": {},
    "data.labels": {"edit": lambda self, x, y: (x, y.roll(int(self.update == 33)))},
    "data.inputs": {"edit": lambda self, x, y: (x + (self.update == 33), y)},
    "gradients.clearing": {"after": lambda self: setattr(self.opt, "zero_grad", lambda: None)},
    "health.dropout modules.modes": {"evaluate": lambda self: self.net(HELD_X.to(DEVICE))},
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("line", CONFOUNDS)
def test_confounds_are_caught_and_clean_pairs_match(loop, line):
    assert {*waived(*arms(loop, variant(loop, **CONFOUNDS[line]))).split()} == {*line.split()}


@needs_gpu
def test_an_ordinary_update_does_not_wait_for_the_device():
    def waits(self):
        if self.update == 1:
            self.batch = HELD_X.cuda(), torch.zeros(64, dtype=torch.long, device="cuda")
        torch.cuda.set_sync_debug_mode("warn" if self.update > 600 else "default")

    loop = variant(OnDevice, updates=1000, before=waits, step=lambda s, *_: Loop.step(s, *s.batch))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            observe(loop)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert len(caught) < 400


@needs_gpu
def test_replays_of_a_captured_step_are_updates():
    def graphed(replays):
        def evaluate(self):
            x, y = HELD_X.cuda(), torch.zeros(64, dtype=torch.long, device="cuda")
            graph = torch.cuda.CUDAGraph()
            self.opt.zero_grad()
            with torch.cuda.graph(graph):
                F.cross_entropy(self.net(x), y).backward()
                self.opt.step()
            for _ in range(replays):
                graph.replay()

        return variant(OnDevice, updates=3, evaluate=evaluate)

    assert failures(rows(*arms(graphed(10), graphed(20))))["updates"].startswith("13 against 23")
