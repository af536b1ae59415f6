"""The catalogue of planted confounds: each is caught by the right checks, and explained."""

import functools

import pytest
import torch
import yaml
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, TensorDataset

from tests.observe.loops import (
    HELD_X,
    Loop,
    Marked,
    Net,
    Sliced,
    X,
    Y,
    failures,
    observe,
    rows,
    stored,
    variant,
)

CATALOGUE = {}


def planted(checks, says, base=Loop, part=None):
    """Registers a function as the `part` of a loop, in the second arm only."""

    def register(function):
        CATALOGUE[function.__name__] = (base, variant(base, **{part: function}), checks, says)

    return register


Long = variant(updates=300)
Grouped = variant(
    optimizer=lambda self: torch.optim.AdamW(
        [
            {"params": [p for p in self.net.parameters() if p.ndim == 2]},
            {"params": [p for p in self.net.parameters() if p.ndim == 1], "weight_decay": 0},
        ]
    )
)
Preloaded = variant(batches=lambda self: list(self.loader()) * 5)
Deep = variant(model=lambda self: Net(self.activation, blocks=2))
ByHand = variant(Sliced, loss=lambda self, x, y: ((self.net(x)[:, 0] - y) ** 2).mean())


def cosine(self, length=60):
    self.schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self.opt, length)


def plateau(self, patience=2):
    self.schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(self.opt, patience=patience)


Cosine = variant(setup=cosine, after=lambda self: self.schedule.step())
Plateau = variant(setup=plateau, after=lambda self: self.schedule.step(1.0))
Binary = variant(
    loss=lambda self, x, y: F.binary_cross_entropy_with_logits(self.net(x)[:, 0], (y > 0).float())
)
Likelihood = variant(
    loss=lambda self, x, y: -torch.distributions.Categorical(logits=self.net(x)).log_prob(y).mean()
)
TwoViews = variant(
    view=lambda self, x: x * 2,
    loss=lambda self, x, y: F.cross_entropy(self.net(x) + self.net(self.view(x)), y),
)


class Regrouped(Grouped):
    def moved(self):
        return 0

    def setup(self):
        decayed, plain = self.opt.param_groups
        decayed["params"].append(plain["params"].pop(self.moved()))


class Alternating(Loop):
    def setup(self):
        self.other = torch.optim.SGD(self.net.parameters(), lr=0.01, momentum=0.5)

    def after(self):
        self.loss(X[:8], Y[:8]).backward()
        self.other.step()


OneFrozen = variant(Deep, setup=lambda self: self.net.blocks[0].requires_grad_(False))


@planted("parameters trained init modules flops backward", "155 against 315", part="model")
def wider_model(self):
    return Net(self.activation, width=13)


@planted("parameters", "155 against 175 parameters", part="model")
def layer_that_is_never_called(self):
    net = Net(self.activation)
    net.spare = nn.Linear(4, 4)
    return net


@planted("parameters trained backward", "155 against 99 trainable", part="setup")
def frozen_layer(self):
    self.net.first.requires_grad_(False)


@planted("trained", "other tensors are frozen", OneFrozen, "setup")
def another_layer_frozen(self):
    self.net.blocks[1].requires_grad_(False)


@planted("trained", "not trained: last.bias", part="optimizer")
def parameter_left_out_of_the_optimizer(self):
    return torch.optim.SGD(list(self.net.parameters())[:-1], lr=0.01)


@planted("trained backward", "not trained: first.weight", part="setup")
def detached_first_layer(self):
    self.net.first.register_forward_hook(lambda module, inputs, output: output.detach())


@planted("trained", "not trained: first.bias", part="setup")
def gradient_multiplied_by_zero(self):
    self.net.first.bias.register_hook(lambda gradient: gradient * 0)


@planted("trained backward", "by update 21: 155 against 99 trainable", part="before")
def layer_frozen_late(self):
    self.net.first.requires_grad_(self.update < 20)


@planted("init", "1 of 6 shared tensors began with other values: last.bias", part="setup")
def one_bias_initialised_otherwise(self):
    self.net.last.bias.data.zero_()


@planted("init data", "6 of 6", part="model")
def another_seed_for_the_model(self):
    torch.manual_seed(7)
    return Net(self.activation)


@planted("init", "last.weight", variant(setup=lambda self: self.net(X)), "setup")
def weights_scaled_after_a_dry_run(self):
    self.net(X)
    self.net.last.weight.data.mul_(2)


@planted("data", "update 1: the batches differ", part="loader")
def unshuffled_loader(self):
    return DataLoader(TensorDataset(X, Y), 8)


@planted("data", "only in batch[1]", part="loader")
def one_label_changed_in_the_dataset(self):
    labels = Y.clone()
    labels[17] = (labels[17] + 1) % 3
    return DataLoader(TensorDataset(X, labels), 8, shuffle=True)


@planted("data", "update 251: the labels differ", Long, "edit")
def labels_changed_once_after_the_loader(self, x, y):
    return x, (y + 1) % 3 if self.update == 251 else y


@planted("data", "update 30: the inputs differ", part="edit")
def noise_added_late_after_the_loader(self, x, y):
    return x + 1e-3 * (self.update >= 30), y


@planted("data", "update 18: the labels differ", part="edit")
def labels_of_the_batch_before(self, x, y):
    given, self.labels = self.labels if self.update == 18 else y, y
    return x, given


@planted("data", "update 31: the inputs and labels differ", Preloaded, "batches")
def preloaded_batches_taken_out_of_turn(self):
    batches = list(Preloaded.batches(self))
    batches[30], batches[31] = batches[31], batches[30]
    return batches


@planted("data", "update 7: the inputs differ", Marked, "edit")
def marked_batch_edited_in_place(self, x, y):
    x.data[0, 0] += self.update == 7
    return x, y


@planted("data", "update 33: the labels differ", Sliced, "edit")
def labels_changed_without_a_loader(self, x, y):
    return x, y.roll(1) if self.update == 33 else y


@planted("data", "update 12: the labels differ", ByHand, "edit")
def labels_changed_in_a_loss_written_by_hand(self, x, y):
    return x, y + (self.update >= 12)


@planted("data", "update 5: the inputs and labels differ", Sliced, "edit")
def rows_reordered_within_a_batch(self, x, y):
    return (x.flip(0), y.flip(0)) if self.update == 5 else (x, y)


@planted("data", "update 20: the batches differ", Marked, "batches")
def two_batches_swapped(self):
    source = Sliced.batches(self)
    batches = [next(source) for _ in range(self.updates)]
    batches[19], batches[20] = batches[20], batches[19]
    return self.observer.batches(batches)


@planted("data updates modules flops backward", "examples 8 against 16", part="loader")
def larger_batches(self):
    return DataLoader(TensorDataset(X, Y), 16, shuffle=True)


@planted(
    "data updates optimizer gradients modules flops backward evaluation",
    "40 against 41 updates",
    part="evaluate",
)
def one_more_update(self):
    self.step(*next(iter(self.loader())))
    Loop.evaluate(self)


@planted("optimizer", "update 1: SGD against Adam", part="optimizer")
def other_optimizer(self):
    return torch.optim.Adam(self.net.parameters(), lr=0.01)


@planted("optimizer", "momentum 0 against 0.9", part="optimizer")
def momentum(self):
    return torch.optim.SGD(self.net.parameters(), lr=0.01, momentum=0.9)


@planted("optimizer", "update 251: lr 0.01 against 0.03", Long, "before")
def rate_raised_for_one_late_update(self):
    self.opt.param_groups[0]["lr"] = 0.03 if self.update == 251 else 0.01


@planted("optimizer", "update 9: group 2 weight_decay 0 against 0.1", Grouped, "before")
def decay_in_one_group(self):
    self.opt.param_groups[1]["weight_decay"] = 0.1 if self.update >= 9 else 0.0


@planted("optimizer", "the groups hold 136 + 19 against 139 + 16", Grouped, "setup")
def parameter_moved_between_groups(self):
    decayed, plain = self.opt.param_groups
    decayed["params"].append(plain["params"].pop())


@planted("optimizer", "update 2: lr 0.0099931", Cosine, "setup")
def longer_schedule(self):
    cosine(self, 80)


@planted("optimizer", "update 27: the settings differ; at update 28: lr", Cosine, "after")
def schedule_stopped_late(self):
    if self.update < 26:
        self.schedule.step()


@planted("optimizer", "plateau patience 2 against 5", Plateau, "setup")
def more_patient_schedule(self):
    plateau(self, 5)


@planted(
    "optimizer",
    "update 4: lr 0.5 against 0.25",
    variant(optimizer=lambda self: torch.optim.SGD(self.net.parameters(), torch.tensor(0.5))),
    "before",
)
def tensor_rate_changed_in_place(self):
    self.opt.param_groups[0]["lr"].fill_(0.25 if self.update >= 4 else 0.5)


@planted("optimizer", "the groups hold other tensors", Regrouped, "moved")
def other_parameters_in_the_decayed_group(self):
    return 1


@planted("optimizer", "update 1: gradient clipping none against norm 1", part="step")
def gradients_clipped(self, x, y):
    self.opt.zero_grad()
    self.loss(x, y).backward()
    nn.utils.clip_grad_norm_(self.net.parameters(), 1.0)
    self.opt.step()


@planted("optimizer", "update 21: began at update 1 against 21", part="after")
def optimizer_made_anew(self):
    if self.update == 20:
        self.opt = self.optimizer()


@planted("optimizer", "update 4: plateau last_epoch 3 against 4", Plateau, "after")
def reactive_schedule_stepped_more_often(self):
    for _ in range(1 + (self.update == 3)):
        self.schedule.step(1.0)


@planted("optimizer", "update 74: lr 0.01 against 0.1", Alternating, "before")
def rate_of_the_second_optimizer(self):
    self.other.param_groups[0]["lr"] = 0.1 if self.update >= 37 else 0.01


@planted("backward", "update 37: backward passes 1 against 2", part="loss")
def backward_twice_in_one_update(self, x, y):
    loss = Loop.loss(self, x, y)
    if self.update == 37:
        loss.backward(retain_graph=True)
    return loss


@planted("data", "update 1: the labels differ", Binary, "edit")
def float_labels_flipped(self, x, y):
    return x, 2 - y


@planted("data", "update 37: the labels differ", Likelihood, "edit")
def labels_changed_for_a_distribution(self, x, y):
    return x, 2 - y if self.update == 37 else y


@planted("data", "update 37: further inputs or targets differ", TwoViews, "view")
def second_view_changed_late(self, x):
    return x * (3 if self.update >= 37 else 2)


@planted("modules", "update 37: mode train against eval and train", part="before")
def dropout_left_in_eval_mode(self):
    self.net.dropout.train(self.update < 37)


@planted("modules", "update 35: mode train against eval", part="before")
def left_in_eval_mode(self):
    self.net.train(self.update < 35)


@planted("modules", "in evaluation: mode eval against train", part="evaluate")
def evaluated_in_train_mode(self):
    with torch.no_grad():
        self.net(HELD_X)


@planted("modules flops", "in evaluation: 3 against 9 calls", part="evaluate")
def more_passes_at_test_time(self):
    for _ in range(3):
        Loop.evaluate(self)


@planted("modules", "update 290: 3 against 6 calls", Long, "loss")
def second_forward_pass_once(self, x, y):
    if self.update == 290:
        self.net(x)
    return Loop.loss(self, x, y)


@planted("parameters modules flops", "155 against 176", part="loss")
def distillation_from_a_teacher(self, x, y):
    if self.update == 1:
        self.teacher = nn.Linear(6, 3).requires_grad_(False)
    with torch.no_grad():
        soft = self.teacher(x).softmax(-1)
    logits = self.net(x)
    return F.cross_entropy(logits, y) + F.cross_entropy(logits, soft)


@planted("flops backward", "2.18 against 3.20 kFLOP an update", part="loss")
def product_that_bypasses_modules(self, x, y):
    weight = self.net.blocks[0].weight
    return Loop.loss(self, x, y) + (weight @ weight).mean()


@planted("flops", "2.18 against 2.30 kFLOP", Long, "after")
def power_iteration_from_late_on(self):
    if self.update > 200:
        torch.mv(self.net.blocks[0].weight.data, torch.ones(8))


@planted("flops backward", "an update", part="loss")
def gradient_penalty(self, x, y):
    x = x.clone().requires_grad_()
    loss = Loop.loss(self, x, y)
    return loss + torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()


@planted("backward", "an update", part="step")
def backward_twice(self, x, y):
    self.opt.zero_grad()
    loss = self.loss(x, y)
    loss.backward(retain_graph=True)
    loss.backward()
    self.opt.step()


@planted("precision", "update 25: autocast off against bfloat16", part="loss")
def autocast_from_late_on(self, x, y):
    with torch.autocast("cpu", enabled=self.update >= 25):
        return Loop.loss(self, x, y)


@planted("precision evaluation", "in evaluation: dtype float32 against float64", part="evaluate")
def evaluated_in_double(self):
    with torch.no_grad():
        self.net.double().eval()(HELD_X.double())


@planted("precision", "update 3: threads 1 against 2", part="before")
def more_threads(self):
    torch.set_num_threads(2 if self.update == 3 else 1)


@planted("precision", "float32 products exact against", part="before")
def coarser_products(self):
    torch.set_float32_matmul_precision("high" if self.update == 3 else "highest")


control = functools.cache(observe)


@pytest.mark.parametrize("name", CATALOGUE)
def test_confound_is_caught_explained_and_waived_by_its_line(name):
    base, changed, checks, says = CATALOGUE[name]
    both = control(base), observe(changed, torch.tanh)
    found = rows(*both)
    assert set(failures(found)) == set(checks.split()), failures(found)
    assert any(says in detail for detail in failures(found).values()), failures(found)
    assert rows(*map(stored, both)) == found
    (line,) = {row.waiver for row in found.values() if row.voids}
    assert not failures(rows(*both, **yaml.safe_load(line)))


@pytest.mark.parametrize("name", CATALOGUE)
def test_preflight_objects_only_to_what_the_full_run_would(name):
    base, changed, checks, _ = CATALOGUE[name]
    both = control(base, preflight=True), observe(changed, torch.tanh, preflight=True)
    assert all(observation.stopped and observation.updates == 5 for observation in both)
    assert set(failures(rows(*both, early=True))) <= set(checks.split())
