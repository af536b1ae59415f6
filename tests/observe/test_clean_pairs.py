"""Pairs that differ in their mechanism alone: no false alarm, and the same mathematics."""

import contextlib
import copy
import itertools
import random
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from tests.observe.loops import (
    HELD_X,
    HELD_Y,
    Loop,
    Marked,
    Net,
    Sliced,
    X,
    Y,
    arms,
    failures,
    rows,
    variant,
    watch,
)


class Accumulation(Loop):
    def step(self, x, y):
        (self.loss(x, y) / 4).backward()
        if self.update % 4 == 0:
            self.opt.step()
            self.opt.zero_grad()


class Checkpointed(Sliced):
    reentrant = False

    def loss(self, x, y):
        logits = checkpoint(self.net, x.requires_grad_(), use_reentrant=self.reentrant)
        return F.cross_entropy(logits, y)


class Noisy(TensorDataset):
    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + torch.randn(6) + np.random.rand() + random.random(), y


class Workers(Loop):
    updates = 6

    def loader(self):
        return DataLoader(Noisy(X, Y), 8, shuffle=True, num_workers=1, prefetch_factor=3)


class Tied(Sliced):
    def model(self):
        net = Net(self.activation, blocks=2)
        net.blocks[1].weight = net.blocks[0].weight
        return net


class Lazy(Sliced):
    def model(self):
        net = Net(self.activation)
        net.first = nn.LazyLinear(8)
        return net


class Averaged(Sliced):
    def setup(self):
        self.average = torch.optim.swa_utils.AveragedModel(self.net)

    def after(self):
        self.average.update_parameters(self.net)

    def evaluate(self):
        with torch.no_grad():
            self.average.eval()(HELD_X)


class MeanTeacher(Sliced):
    def setup(self):
        self.teacher = copy.deepcopy(self.net)

    def loss(self, x, y):
        with torch.no_grad():
            soft = self.teacher(x).softmax(-1)
        logits = self.net(x)
        return F.cross_entropy(logits, y) + F.mse_loss(logits.softmax(-1), soft)

    def after(self):
        for old, new in zip(self.teacher.parameters(), self.net.parameters(), strict=True):
            old.data.lerp_(new.data, 0.1)


class MixedPrecision(Sliced):
    """Only one arm overflows, and so skips a step."""

    def setup(self):
        self.scaler = torch.amp.GradScaler("cpu")

    def step(self, x, y):
        self.opt.zero_grad()
        with torch.autocast("cpu"):
            loss = self.loss(x, y)
        overflows = self.activation is torch.tanh and self.update in (1, 9)
        self.scaler.scale(loss * (1e38 if overflows else 1)).backward()
        self.scaler.step(self.opt)
        self.scaler.update()


class Energy(Marked):
    def loss(self, x, y):
        state = x.clone().requires_grad_()
        for _ in range(2):
            (slope,) = torch.autograd.grad(self.net(state).square().sum(), state, create_graph=True)
            state = (state - 0.01 * slope).detach().requires_grad_()
        return F.cross_entropy(self.net(state), y) + slope.square().mean()


class Subclassed(torch.optim.SGD):
    def step(self):
        return super().step()


class Plateau(Sliced):
    def setup(self):
        self.schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(self.opt, patience=1)

    def after(self):
        self.schedule.step(1 / self.update if self.activation is torch.tanh else 1)


class Closure(Sliced):
    updates = 4

    def optimizer(self):
        return torch.optim.LBFGS(self.net.parameters(), max_iter=2, max_eval=9, lr=0.1)

    def step(self, x, y):
        def closure():
            self.opt.zero_grad()
            loss = self.loss(x, y)
            loss.backward()
            return loss

        self.opt.step(closure)


class Adversarial(Sliced):
    def setup(self):
        self.maker = nn.Linear(2, 6)
        self.other = torch.optim.Adam(self.maker.parameters())

    def step(self, x, y):
        fake = self.activation(self.maker(torch.randn(8, 2)))
        self.opt.zero_grad()
        (self.net(fake.detach()).mean() - self.net(x).mean()).backward()
        self.opt.step()
        self.other.zero_grad()
        (-self.net(fake).mean()).backward()
        self.other.step()


class CarriedState(Sliced):
    def setup(self):
        self.cell, self.state = nn.LSTM(6, 6), None
        self.opt.add_param_group({"params": self.cell.parameters()})

    def loss(self, x, y):
        hidden, state = self.cell(x[:, None], self.state)
        self.state = tuple(part.detach() for part in state)
        return F.cross_entropy(self.net(hidden[:, 0]), y)


class FrozenBackbone(Sliced):
    def setup(self):
        self.backbone = nn.Linear(6, 6).eval()

    def loss(self, x, y):
        with torch.no_grad():
            features = self.backbone(x)
        return F.cross_entropy(self.net(features), y)


class BestRestored(Loop):
    """Validates on a loader, and ends on a copy of whichever weights did best."""

    def after(self):
        if self.update % 10 == 0:
            with torch.no_grad():
                for x, _ in DataLoader(TensorDataset(HELD_X[:16], HELD_Y[:16]), 8):
                    self.net(x)
            if self.update == (10 if self.activation is torch.tanh else 30):
                self.best = copy.deepcopy(self.net)

    def evaluate(self):
        self.best.eval()(HELD_X)


class SecondStage(Sliced):
    def after(self):
        if self.update == 20:
            self.net = copy.deepcopy(self.net)
            self.opt = self.optimizer()


class Episode(NamedTuple):
    x: torch.Tensor
    rest: dict


class Structured(Sliced):
    def batches(self):
        episodes = (Episode(x, {"y": y.numpy(), "text": ["a"]}) for x, y in super().batches())
        return ((one.x, torch.tensor(one.rest["y"])) for one in self.observer.batches(episodes))


class Functional(Sliced):
    def step(self, x, y):
        def loss(weights):
            return F.cross_entropy(torch.func.functional_call(self.net, weights, x), y)

        weights = dict(self.net.named_parameters())
        for name, gradient in torch.func.grad(loss)(weights).items():
            weights[name].grad = gradient.detach()
        self.opt.step()


class Encoder(Sliced):
    updates = 4
    inner = "relu"

    def model(self):
        layer = nn.TransformerEncoderLayer(6, 2, 8, activation=self.inner, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 1)
        return nn.ModuleList([self.encoder, Net(self.activation)])

    def loss(self, x, y):
        return F.cross_entropy(self.net[1](self.encoder(x[None])[0].cumprod(0)), y)

    def evaluate(self):
        padding = torch.arange(8) >= torch.tensor([[8], [5]])
        with torch.inference_mode():
            self.result = self.encoder.eval()(
                HELD_X[:16].view(2, 8, 6), src_key_padding_mask=padding
            )


class Unpadded(Encoder):
    def evaluate(self):
        with torch.no_grad():
            self.encoder.eval()(HELD_X[None])


def focal(self, x, y):
    chosen = self.net(x).log_softmax(-1).gather(1, y[:, None])
    return -((1 - chosen.exp().detach()) * chosen).mean()


def adversarial(self, x, y):
    x = x.clone().requires_grad_()
    (slope,) = torch.autograd.grad(Loop.loss(self, x, y), x)
    return Loop.loss(self, x.detach() + (self.update > 9) * slope.sign(), y)


def scripted(self):
    activation = nn.ReLU() if self.activation is torch.relu else nn.Tanh()
    return torch.jit.script(nn.Sequential(nn.Linear(6, 8), activation, nn.Linear(8, 3)))


def on_a_device(self, x, y):
    with torch.device("cpu"):
        return Loop.loss(self, x, y)


def validate(self, net):
    if self.update % 10 == 1:
        with torch.no_grad():
            net(HELD_X)


def ahead(batches):
    return (batch for batch, _ in itertools.pairwise(batches))


def sequential(self, dropout):
    layers = [(nn.Linear(6, 6), nn.ReLU(), *[nn.Dropout()] * dropout) for _ in range(4)]
    return nn.Sequential(*(module for layer in layers for module in layer))


SAME_CODE = {
    "plain": Sliced,
    "gradient accumulation": Accumulation,
    "activation checkpointing": Checkpointed,
    "reentrant checkpointing": variant(Checkpointed, reentrant=True),
    "loader workers": Workers,
    "tied weights": Tied,
    "lazy modules": Lazy,
    "an averaged copy": Averaged,
    "a mean teacher": MeanTeacher,
    "mixed precision with overflow": MixedPrecision,
    "inner gradients": Energy,
    "a subclassed optimizer": variant(Sliced, optimizer=lambda s: Subclassed(s.net.parameters())),
    "a schedule that reacts to the loss": Plateau,
    "an optimizer with a closure": Closure,
    "two adversaries": Adversarial,
    "a carried recurrent state": CarriedState,
    "a frozen backbone": FrozenBackbone,
    "the best weights restored": BestRestored,
    "a second stage on a copy": SecondStage,
    "structured batches": Structured,
    "torch.func": Functional,
    "the fused encoder and cumprod": Encoder,
    "adversarial examples": variant(loss=adversarial),
    "TorchScript": variant(Sliced, model=scripted),
    "a device context": variant(Sliced, loss=on_a_device),
}
OTHER_CODE = {
    "dropout with augmentation": (
        variant(loader=lambda self: DataLoader(Noisy(X, Y), 8, shuffle=True)),
        {"model": lambda self: Net(self.activation, dropout=0.5)},
    ),
    "dropout that renumbers layers": (
        variant(model=lambda self: sequential(self, 0)),
        {"model": lambda self: sequential(self, 1)},
    ),
    "another loss": (Loop, {"loss": focal}),
    "an activation that rules out the fused encoder": (Unpadded, {"inner": staticmethod(F.silu)}),
    "soft labels": (Loop, {"edit": lambda self, x, y: (x, F.one_hot(y, 3) * 0.9 + 0.03)}),
    "another loss without a loader": (Sliced, {"loss": focal}),
    "an averaged copy in one arm": (Sliced, dict(vars(Averaged))),
    "an averaged copy that is validated in one arm": (
        variant(Averaged, before=lambda self: validate(self, self.net)),
        {"before": lambda self: validate(self, self.average)},
    ),
    "a trainer that fetches ahead": (
        variant(batches=lambda self: ahead(Loop.batches(self))),
        {},
    ),
    "a rate of 0.1 / 10 and a decay of 0.0": (
        Loop,
        {"optimizer": lambda s: torch.optim.SGD(s.net.parameters(), 0.1 * 0.1, weight_decay=0.0)},
    ),
    "a cloned batch": (Loop, {"edit": lambda self, x, y: (x.t().contiguous().t(), y.clone())}),
}


@pytest.mark.filterwarnings("ignore:.*(nested.tensor|torch.jit)")
@pytest.mark.parametrize("name", [*SAME_CODE, *OTHER_CODE])
def test_clean_pair_matches_on_every_check(name):
    base, parts = OTHER_CODE.get(name) or (SAME_CODE[name], {})
    both = arms(base, variant(base, **parts))
    found = rows(*both)
    absent = {"backward"} if base is Functional else set()
    assert {check for check in found if found[check].status != "match"} == absent, failures(found)
    assert not failures(found)
    early = arms(base, variant(base, **parts), preflight=True)
    assert not failures(rows(*early, early=True))


class Unwatched:
    batches = staticmethod(iter)


@pytest.mark.filterwarnings("ignore:.*(nested.tensor|torch.jit)")
@pytest.mark.parametrize(
    "name",
    [
        name
        for name, loop in SAME_CODE.items()
        if issubclass(loop, Sliced) and loop is not Adversarial
    ],
)
def test_observation_leaves_every_bit_alone(name):
    """Unless the script itself draws from the global generator once it has made a module."""
    watched, bare = SAME_CODE[name](None), SAME_CODE[name](Unwatched)

    def run(observer):
        watched.observer = observer
        watched.run()

    watch(run, trace_all=True)
    torch.manual_seed(0)
    bare.run()
    torch.testing.assert_close(watched.net.state_dict(), bare.net.state_dict(), rtol=0, atol=0)
    with contextlib.suppress(AttributeError):
        assert torch.equal(watched.result, bare.result)


@pytest.mark.parametrize(
    ("name", "updates", "examples", "parameters"),
    [
        ("gradient accumulation", 10, 320, 155),
        ("loader workers", 6, 48, 155),
        ("tied weights", 40, 320, 163),
        ("lazy modules", 40, 320, 155),
        ("an averaged copy", 40, 320, 155),
        ("a subclassed optimizer", 40, 320, 155),
        ("the best weights restored", 40, 320, 155),
    ],
)
def test_counts_are_those_of_the_loop(name, updates, examples, parameters):
    observation = arms(SAME_CODE[name])[1]
    assert observation.updates == updates
    assert observation.processes[0].data.examples == examples
    assert observation.parameters == parameters
