"""Models and the script draw from streams of their own, and saved states still mean the same."""

import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.observe.loops import Net, X, watch


def observed(function, **options):
    results = []
    watch(lambda _: results.append(function()), **options)
    return results[0]


def test_weights_and_dropout_are_those_of_a_bare_run():
    def run():
        torch.manual_seed(3)
        before = torch.rand(2)
        return before, Net(torch.relu, dropout=0.5)(X), torch.initial_seed()

    torch.testing.assert_close(observed(run), run(), rtol=0, atol=0)


class Handmade(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.scale = nn.Parameter(0.1 * torch.randn(size))
        self.inner = nn.Linear(6, size)

    def forward(self, x):
        return self.inner(x) * self.scale * torch.rand_like(self.scale)


def test_what_the_script_draws_does_not_depend_on_the_model():
    def run(size):
        model = Handmade(size)
        model.inner.weight.data.normal_()
        first = torch.rand(3)
        nn.Dropout()(model(X))
        return first, torch.randint(99, (3,)), model.scale

    small, large = observed(lambda: run(2)), observed(lambda: run(20))
    torch.testing.assert_close(small[:2], large[:2], rtol=0, atol=0)
    assert not torch.equal(small[0], observed(lambda: run(2), seed=1)[0])


def test_the_script_does_not_draw_the_numbers_that_became_weights():
    def run():
        return nn.Linear(1, 200).weight.flatten(), torch.rand(200)

    assert abs(torch.corrcoef(torch.stack(observed(run)))[0, 1]) < 0.3


def test_a_restored_state_repeats_the_model_and_the_script():
    def run():
        net = Net(torch.relu, dropout=0.5)
        with torch.random.fork_rng():
            first = net(X), torch.rand(2)
            torch.manual_seed(9)
        return first, (net(X), torch.rand(2)), net(X)

    first, again, later = observed(run)
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert not torch.equal(first[0], later)


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("whole", [False, True])
def test_checkpointing_repeats_the_dropout_of_its_first_pass(reentrant, whole):
    def gradients(repeat):
        class Outer(nn.Sequential):
            def forward(self, x):
                return (nn.Sequential.forward if whole else inner)(self, x)

        def inner(model, x):
            return repeat(lambda x: model[1](model[0](x)), x)

        model = Outer(Net(torch.relu, dropout=0.5), nn.Sequential(nn.Dropout(), nn.Linear(3, 1)))
        for _ in range(2):
            x = X.clone().requires_grad_()
            (repeat(model, x) if whole else model(x)).sum().backward()
        return [parameter.grad for parameter in model.parameters()], torch.rand(2)

    plain = observed(lambda: gradients(lambda function, x: function(x)))
    saved = observed(lambda: gradients(lambda f, x: checkpoint(f, x, use_reentrant=reentrant)))
    torch.testing.assert_close(plain, saved)


def test_reseed_mixes_the_trials_seed_into_each_global_generator():
    def run():
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(42)
        return torch.rand(()).item(), np.random.rand(), random.random()

    assert observed(run, seed=1) == run()
    one, again, other = (observed(run, seed=seed, reseed=seed) for seed in (1, 1, 2))
    assert one == again
    assert all(ours != theirs for ours, theirs in zip(one, other, strict=True))
