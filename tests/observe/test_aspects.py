"""Scoring, gradients and health: each fault with its narrowest waiver, beside clean neighbours."""

import copy
import functools
import time

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from ablagate.observe.pytorch.work.log import next_sampled
from tests.observe.loops import (
    HELD_X,
    HELD_Y,
    Loop,
    Net,
    Sliced,
    X,
    Y,
    failures,
    observe,
    rows,
    stored,
    variant,
    waived,
    watch,
)

control = functools.cache(observe)


class Scored(Loop):
    updates = 24
    size = 16

    def sets(self):
        return [(HELD_X, HELD_Y)]

    def evaluate(self):
        self.net.eval()
        with torch.no_grad():
            for tensors in self.sets():
                for x, y in DataLoader(TensorDataset(*tensors), self.size):
                    self.net(x).argmax(1).eq(y)


class Drawn(Scored):
    """Draws its batches, and noise for them, from the global generator."""

    def batches(self):
        while True:
            chosen = torch.randint(len(X), (self.batch_size,))
            yield X[chosen] + 0.1 * torch.randn(self.batch_size, 6), Y[chosen]


class Accumulated(Scored):
    parts = 1

    def step(self, x, y):
        self.opt.zero_grad()
        for part in zip(x.chunk(self.parts), y.chunk(self.parts), strict=True):
            (self.loss(*part) / self.parts).backward()
        self.opt.step()


class SmallBatches(Scored):
    batch_size, updates = 2, 96

    def step(self, x, y):
        (self.loss(x, y) / 4).backward()
        if self.update % 4 == 0:
            self.opt.step()
            self.opt.zero_grad()


class Generative(Scored):
    latent = 2

    def setup(self):
        self.maker = nn.Linear(self.latent, 6)
        self.other = torch.optim.SGD(self.maker.parameters(), 0.01)

    def step(self, x, y):
        self.opt.zero_grad()
        real = self.net(x).mean()
        fake = self.maker(torch.randn(8, self.latent))
        (self.net(fake.detach()).mean() - real).backward()
        self.opt.step()
        self.other.zero_grad()
        (-self.net(fake).mean()).backward()
        self.other.step()


class OnPolicy(Loop):
    """REINFORCE, on episodes whose states and lengths follow from the actions."""

    updates = 10

    def run(self):
        self.net = self.model()
        self.opt = self.optimizer()
        for _ in range(self.updates):
            state, terms = 0, []
            while state < 12:
                policy = torch.distributions.Categorical(logits=8 * self.net(X[state][None]))
                action = policy.sample()
                terms.append(policy.log_prob(action))
                state += 1 + action.item()
            self.opt.zero_grad()
            (torch.cat(terms).sum() / len(terms)).backward()
            self.opt.step()


def by_hand(self, x, y):
    gradients = torch.autograd.grad(self.loss(x, y), list(self.net.parameters()))
    for parameter, gradient in zip(self.net.parameters(), gradients, strict=True):
        parameter.data -= 0.1 * gradient


def stepping(*, clear=lambda self: self.opt.zero_grad(), between=lambda self: None, step=True):
    def run(self, x, y):
        clear(self)
        self.loss(x, y).backward()
        between(self)
        if step:
            self.opt.step()

    return {"step": run}


def decay(rate, *, quietly=False):
    def after(self):
        with torch.no_grad():
            for parameter in self.net.parameters():
                (parameter.data if quietly else parameter).mul_(rate)

    return {"after": after}


def validating(inputs, *, gradient=False):
    def after(self):
        if self.update % 8 == 4:
            with torch.set_grad_enabled(gradient):
                self.net(inputs)

    return {"after": after}


def cleared_between_parts(self, x, y):
    for part in zip(x.chunk(2), y.chunk(2), strict=True):
        self.opt.zero_grad()
        self.loss(*part).backward()
    self.opt.step()


def compared_at_the_end(labels):
    def evaluate(self):
        with torch.no_grad():
            guesses = [self.net.eval()(part).argmax(1) for part in HELD_X.split(self.size)]
        (torch.cat(guesses) == labels).sum()

    return {"evaluate": evaluate}


def in_slices(inputs):
    def evaluate(self):
        with torch.no_grad():
            for part in inputs.split(8):
                self.net.eval()(part)

    return {"evaluate": evaluate}


def generate(self):
    state = HELD_X[:1]
    with torch.no_grad():
        for _ in range(4):
            state = torch.cat([state[:, 3:], self.net.eval()(state)], dim=1)


def dropping(self):
    net = Net(self.activation)
    net.register_forward_pre_hook(lambda _, inputs: F.dropout(inputs[0], 0.2))
    return net


def loading(rename):
    def setup(self):
        weights = {rename("first.weight"): torch.ones(8, 6)}
        self.net.load_state_dict(weights, strict=False)

    return {"setup": setup}


def scoring(choose):
    def evaluate(self):
        self.net = choose(self)
        Scored.evaluate(self)

    return {
        "setup": lambda self: setattr(self, "copy", copy.deepcopy(self.net)),
        "evaluate": evaluate,
    }


def reloaded(self):
    net = self.model()
    net.load_state_dict(self.net.state_dict())
    return net


def wrapped(self, scale=1):
    net = Net(self.activation)
    net.first = nn.Sequential(net.first)
    net.first[0].weight.data.mul_(scale)
    return net


def initialised(self, blocks=1, deviation=0.1):
    net = Net(self.activation, width=32, blocks=blocks)
    for parameter in net.parameters():
        nn.init.trunc_normal_(parameter, std=deviation)
    return net


def without_bias(self):
    net = Net(self.activation, width=64)
    net.last = nn.Linear(64, 3, bias=False)
    return net


def new_head(self):
    self.net.last = nn.Linear(8, 3)


def loader(x=X, y=Y, shuffle=True):
    return {"loader": lambda self: DataLoader(TensorDataset(x, y), 8, shuffle=shuffle)}


def sgd(**settings):
    return {"optimizer": lambda self: torch.optim.SGD(self.net.parameters(), **settings)}


def late_product(self, x, y):
    weight = self.net.blocks[0].weight
    return Loop.loss(self, x, y) + ((weight @ weight).mean() if self.update == UNTRACED else 0)


def late_square(self, x, y):
    return Loop.loss(self, x, y) ** 2 if self.update == UNTRACED else Loop.loss(self, x, y)


def once(edit):
    return {"before": lambda self: self.update == UNTRACED and edit(self.net.last.weight)}


def swapping_to_score(*, factor=0.5, back=True):
    def after(self):
        if self.update == UNTRACED:
            kept = [one.data.clone() for one in self.net.parameters()]
            for one in self.net.parameters() if factor else ():
                one.data.mul_(factor)
            with torch.no_grad():
                self.net(HELD_X)
            for one, values in (
                zip(self.net.parameters(), kept, strict=True) if back and factor else ()
            ):
                one.data.copy_(values)

    return {"after": after}


class Sharpened(torch.optim.SGD):
    def __init__(self, parameters, radius):
        super().__init__(parameters, lr=0.01)
        self._radius, self.made_at = radius, time.perf_counter()


def sharpened(radius):
    return {"optimizer": lambda self: Sharpened(self.net.parameters(), radius)}


class Distilled(Scored):
    def setup(self):
        self.teacher = nn.Linear(6, 3).requires_grad_(False)

    def taught(self, soft):
        return soft

    def labels(self, y):
        return y

    def loss(self, x, y):
        with torch.no_grad():
            soft = self.taught(self.teacher(x).softmax(-1))
        logits = self.net(x)
        return F.cross_entropy(logits, self.labels(y)) + F.cross_entropy(logits, soft)


class Regressed(Distilled):
    batches = Sliced.batches

    def loss(self, x, y):
        with torch.no_grad():
            soft = self.taught(self.teacher(x))
        output = self.net(x)
        return F.mse_loss(output[:, 0], self.labels(y).float()) + F.mse_loss(output, soft)


UNTRACED = next(update for update in range(18, 24) if next_sampled(update - 1) != update)
Momentum = variant(Scored, **sgd(lr=0.01, momentum=0.9))
ARCHITECTURE = "parameters trained modules.calls flops backward"
MIXED = (torch.cat([X[:8], HELD_X]), torch.cat([Y[:8], HELD_Y]))
INFINITE = {"loss": lambda self, x, y: Loop.loss(self, x, y) + (self.update == 20) * 1e38 * 10}

# What the second arm does, the line that admits it, and what the report says.
ONE_ARM = {
    "unscaled test inputs": (
        Scored,
        {"sets": lambda _: [(2 * HELD_X, HELD_Y)]},
        "evaluation.inputs",
        "not the same ones",
    ),
    "dropped test rows": (
        Scored,
        {"sets": lambda _: [(HELD_X[:48], HELD_Y[:48])]},
        "evaluation.inputs",
        "64 against 48 distinct rows",
    ),
    "shifted test labels": (
        Scored,
        {"sets": lambda _: [(HELD_X, HELD_Y.roll(1))]},
        "evaluation.labels",
        "other labels",
    ),
    "labels compared at the end": (
        variant(Scored, **compared_at_the_end(HELD_Y)),
        compared_at_the_end(HELD_Y.flip(0)),
        "evaluation.labels",
        "other labels",
    ),
    "validation on the test set": (
        variant(Scored, **validating(-HELD_X)),
        validating(HELD_X),
        "evaluation.inputs",
        "128 against 64",
    ),
    "test rows in another order and batch": (
        Scored,
        {"size": 10, "sets": lambda _: [(HELD_X.flip(0), HELD_Y.flip(0))]},
        "",
        "",
    ),
    "labels compared in another way": (Scored, compared_at_the_end(HELD_Y), "", ""),
    "generated inputs": (variant(Scored, evaluate=generate), {}, "", ""),
    "gradients never cleared": (
        Scored,
        stepping(clear=lambda _: None),
        "gradients.clearing",
        "only b leaves its gradients uncleared, from update 2",
    ),
    "gradients not cleared once": (
        Scored,
        stepping(clear=lambda self: self.update == 19 or self.opt.zero_grad()),
        "gradients.clearing",
        "from update 19",
    ),
    "one layer never cleared": (
        Scored,
        stepping(clear=lambda self: self.net.last.zero_grad()),
        "gradients.clearing",
        "uncleared",
    ),
    "gradients cleared in place": (
        Scored,
        stepping(clear=lambda self: self.net.zero_grad(False)),
        "",
        "",
    ),
    "gradients cleared between parts": (
        variant(Accumulated, parts=2),
        {"step": cleared_between_parts},
        "gradients.clearing",
        "within an update",
    ),
    "gradients clipped by hand": (
        Scored,
        stepping(between=lambda self: self.net.last.weight.grad.data.clamp_(-0.01, 0.01)),
        "gradients.edits",
        "only b edits its gradients",
    ),
    "decay by hand": (
        Scored,
        decay(0.99),
        "gradients.weights",
        "only b edits its weights between steps",
    ),
    "decay through .data": (
        Scored,
        decay(0.99, quietly=True),
        "gradients.weights",
        "only b edits its weights",
    ),
    "stronger decay by hand": (
        variant(Scored, **decay(0.999)),
        decay(0.99),
        "gradients.weights",
        "0.999 against 0.99",
    ),
    "the same decay, written otherwise": (
        variant(Scored, **decay(0.99)),
        decay(0.99, quietly=True),
        "",
        "",
    ),
    "one write through .data, outside the sample": (
        Scored,
        once(lambda weight: weight.data[-1].zero_()),
        "gradients.weights",
        f"from update {UNTRACED}",
    ),
    ".data replaced once": (
        Scored,
        once(lambda weight: setattr(weight, "data", weight / 2)),
        "gradients.weights",
        f"from update {UNTRACED}",
    ),
    ".data only read": (Scored, once(lambda weight: weight.data.norm()), "", ""),
    "a move that changes nothing": (
        Scored,
        {"after": lambda self: self.net.double().float()},
        "",
        "",
    ),
    "weights swapped in to be scored": (
        variant(Scored, **swapping_to_score(factor=None)),
        swapping_to_score(),
        "",
        "",
    ),
    "the same, after a move that changed nothing": (
        variant(Scored, **swapping_to_score(factor=None)),
        {**swapping_to_score(), "before": lambda self: self.update == 3 and self.net.float()},
        "",
        "",
    ),
    "and never swapped back": (
        variant(Scored, **swapping_to_score()),
        swapping_to_score(back=False),
        "gradients.weights",
        "only b edits its weights",
    ),
    "a product outside modules and the sample": (
        Scored,
        {"loss": late_product},
        "flops",
        f"other matrix operators in update {UNTRACED}",
    ),
    "pointwise work there": (Scored, {"loss": late_square}, "", ""),
    "an optimizer's own attribute": (
        variant(Scored, **sharpened(0.05)),
        sharpened(0.5),
        "optimizer.radius",
        "radius 0.05 against 0.5",
    ),
    "its attribute that is no setting": (variant(Scored, **sharpened(0.05)), {}, "", ""),
    "labels edited beside a teacher": (
        Distilled,
        {"labels": lambda self, y: 2 - y},
        "data.labels",
        "though the batches were delivered equal",
    ),
    "real targets edited beside a teacher": (
        Regressed,
        {"labels": lambda self, y: 2 - y},
        "data.labels",
        "the labels differ",
    ),
    "other soft targets": (Distilled, {"taught": lambda self, soft: soft**2}, "", ""),
    "other soft targets, without a loader": (
        Regressed,
        {"taught": lambda self, soft: soft / 2},
        "",
        "",
    ),
    "soft targets by way of NumPy": (
        Distilled,
        {"taught": lambda self, soft: torch.from_numpy(soft.numpy() ** 2)},
        "",
        "",
    ),
    "momentum reset once": (
        Momentum,
        {"after": lambda self: self.update == 19 and self.opt.state.clear()},
        "gradients.state",
        "from update 20",
    ),
    "another rate": (Scored, sgd(lr=0.1), "optimizer.lr", "lr 0.01 against 0.1"),
    "another rate and decay": (
        Scored,
        sgd(lr=0.1, weight_decay=0.1),
        "optimizer.lr optimizer.weight_decay",
        "weight_decay 0 against 0.1",
    ),
    "another order": (Scored, loader(shuffle=False), "data.order", "another order"),
    "other inputs": (Scored, loader(x=X + 1), "data.inputs", "only in batch[0]"),
    "other labels": (Scored, loader(y=Y.flip(0)), "data.labels", "only in batch[1]"),
    "accumulation": (Accumulated, {"parts": 4}, "", ""),
    "accumulation without a loader": (
        variant(Accumulated, batches=Sliced.batches),
        {"parts": 4},
        "",
        "",
    ),
    "accumulation over smaller batches": (Scored, dict(vars(SmallBatches)), "", ""),
    "accumulation over other labels": (
        Scored,
        {**vars(SmallBatches), "edit": lambda self, x, y: (x, 2 - y)},
        "data.inputs data.labels",
        "the batches differ",
    ),
    "dropout with drawn batches": (
        Drawn,
        {"model": lambda self: Net(self.activation, dropout=0.5)},
        "",
        "",
    ),
    "a layer more with drawn batches": (
        Drawn,
        {"model": lambda self: Net(self.activation, blocks=2)},
        ARCHITECTURE,
        "155 against 227",
    ),
    "a bias less": (
        variant(Drawn, model=lambda self: Net(self.activation, width=64)),
        {"model": without_bias},
        "parameters~ trained~",
        "4,803 against 4,800",
    ),
    "a draw before the model": (
        Scored,
        {"model": lambda self: (torch.rand(1), Net(self.activation))[1]},
        "",
        "",
    ),
    "a layer more, drawn and truncated": (
        variant(Scored, model=initialised),
        {"model": lambda self: initialised(self, 2)},
        ARCHITECTURE,
        "",
    ),
    "a layer more, and wider draws": (
        variant(Scored, model=initialised),
        {"model": lambda self: initialised(self, 2, 0.3)},
        "architecture",
        "began with other values",
    ),
    "a wrapped layer": (Scored, {"model": wrapped}, "", ""),
    "a wrapped layer that begins otherwise": (
        Scored,
        {"model": lambda self: wrapped(self, 2)},
        "init",
        "1 of 6 shared tensors",
    ),
    "a larger latent space": (Generative, {"latent": 5}, "architecture", ""),
    "acting otherwise": (OnPolicy, {}, "data.on_policy", ""),
}

# The same, for what both arms do.
BOTH_ARMS = {
    "an infinite loss": (INFINITE, "health.finite", "the loss of update 20 is not finite"),
    "weights that are not numbers": (
        {"evaluate": lambda self: self.net.last.bias.data.fill_(torch.nan)},
        "health.finite",
        "last.bias is not a number",
    ),
    "no step": (stepping(step=False), "health.trained", "no weight changed in 24 backward passes"),
    "a head replaced after the optimizer": (
        {"setup": new_head},
        "health.trained",
        "and not last.weight",
    ),
    "a copy from before training scored": (
        scoring(lambda self: self.copy),
        "health.trained",
        "not the one that was trained",
    ),
    "a new model scored": (
        scoring(lambda self: self.model()),
        "health.trained",
        "not the one that was trained",
    ),
    "a reloaded model scored": (scoring(reloaded), "", ""),
    "a load that misses": (
        loading(lambda key: f"module.{key}"),
        "health.load",
        "such as module.first.weight",
    ),
    "a partial load": (loading(str), "", ""),
    "functional dropout in scoring": ({"model": dropping}, "health.dropout", "dropout was on"),
    "scoring without eval or no_grad": (
        {
            "model": lambda self: Net(self.activation, dropout=0.1),
            "evaluate": lambda self: self.net(HELD_X),
        },
        "health.dropout",
        "dropout was on",
    ),
    "dropout that is off in scoring": (
        {"model": lambda self: Net(self.activation, dropout=0.1)},
        "",
        "",
    ),
    "some test rows trained on": (
        {"sets": lambda _: [MIXED]},
        "health.leakage",
        "8 of 72 scored rows",
    ),
    "a clean validation set beside such a test set": (
        {"sets": lambda _: [(-HELD_X, HELD_Y), MIXED]},
        "health.leakage",
        "8 of 72",
    ),
    "such a test set in slices": (in_slices(MIXED[0]), "health.leakage", "8 of 72"),
    "slices of both sets in one tensor": (in_slices(torch.cat([X, HELD_X])), "", ""),
    "only trained rows": ({"sets": lambda _: [(X, Y)]}, "health.leakage", "every row"),
    "the training set beside the test set": (
        {"sets": lambda _: [(X, Y), (HELD_X, HELD_Y)]},
        "",
        "",
    ),
    "the same, after part of an epoch": (
        {"updates": 4, "sets": lambda _: [(X, Y), (HELD_X, HELD_Y)]},
        "",
        "",
    ),
    "validation with gradients on": (validating(HELD_X, gradient=True), "", ""),
    "steps by hand from autograd.grad": (
        {"optimizer": lambda _: None, "step": by_hand},
        "optimizer",
        "without a torch optimizer",
    ),
}


def check(both, line, says):
    found = rows(*both)
    assert waived(*both) == line, failures(found)
    assert says in " ".join(failures(found).values())
    assert rows(*map(stored, both)) == found


@pytest.mark.parametrize("name", ONE_ARM)
def test_difference_needs_just_its_own_waiver(name):
    base, parts, line, says = ONE_ARM[name]
    check((control(base), observe(variant(base, **parts), torch.tanh)), line, says)


@pytest.mark.parametrize("name", BOTH_ARMS)
def test_fault_that_both_arms_share_is_found(name):
    parts, line, says = BOTH_ARMS[name]
    loop = variant(Scored, **parts)
    check((observe(loop), observe(loop, torch.tanh)), line, says)


@pytest.mark.parametrize("name", ONE_ARM)
def test_preflight_accepts_the_line_of_the_full_run(name):
    base, parts, line, _ = ONE_ARM[name]
    both = (
        control(base, preflight=True),
        observe(variant(base, **parts), torch.tanh, preflight=True),
    )
    waive = dict.fromkeys(line.replace("~", "").split(), "intended")
    assert not failures(rows(*both, early=True, parity={"waive": waive}))


@pytest.mark.parametrize(
    ("waiver", "parts", "still"),
    [
        ("optimizer.lr", sgd(lr=0.1, momentum=0.5), "optimizer"),
        ("data.order", loader(X + 1, shuffle=False), "data"),
        ("data.inputs", loader(X + 1, Y.flip(0)), "data"),
        ("architecture", {"setup": lambda self: self.net.eval()}, "modules"),
        ("duration", {"updates": 9, "sets": lambda _: [(2 * HELD_X, HELD_Y)]}, "evaluation"),
        ("data", loader(HELD_X, HELD_Y), "health"),
    ],
)
def test_waiver_admits_one_thing(waiver, parts, still):
    both = control(Scored), observe(variant(Scored, **parts), torch.tanh)
    assert list(failures(rows(*both, parity={"waive": {waiver: "intended"}}))) == [still]


def test_steps_by_hand_are_counted_as_updates():
    def accumulate(self, x, y):
        self.loss(x, y).backward()
        for parameter in self.net.parameters() if self.update % 4 == 0 else ():
            parameter.data -= 0.1 * parameter.grad
            parameter.grad = None

    loops = [variant(Scored, optimizer=lambda _: None, step=step) for step in (by_hand, accumulate)]
    assert [observe(loop).updates for loop in loops] == [24, 6]


def test_backward_passes_without_an_update_are_compared():
    def saliency(passes):
        net = Net(torch.relu).eval()
        for _ in range(passes):
            net(X.clone().requires_grad_()).sum().backward()

    one, other = (watch(lambda _, passes=passes: saliency(passes)) for passes in (2, 3))
    assert rows(one, one)["updates"].detail == "2 backward passes without an update"
    assert not failures(rows(one, one))
    assert rows(one, other)["updates"].status == "mismatch"


@pytest.mark.parametrize(
    ("shots", "steps", "line"),
    [(0, 3, ""), (5, 3, "evaluation.inputs"), (0, 6, "evaluation.inputs")],
)
def test_inference_needs_at_most_its_inputs_waived(shots, steps, line):
    def answer(shots, steps, choose):
        model = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 9)).eval()
        with torch.inference_mode():
            for question in torch.arange(8).view(4, 1, 2):
                tokens = torch.cat([torch.ones(1, shots, dtype=torch.long), question], dim=1)
                for _ in range(steps):
                    tokens = torch.cat([tokens, choose(model(tokens)[:, -1])], dim=1)

    greedy = watch(lambda _: answer(0, 3, lambda scores: scores.argmax(1, keepdim=True)))
    sampled = watch(lambda _: answer(shots, steps, lambda s: s.softmax(1).multinomial(1)))
    assert waived(greedy, sampled) == line
    assert greedy.processes[0].scoring.tokens == 4 * (2 + 3 + 4)
