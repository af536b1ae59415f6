"""The factored energy, its loss and its samplers equal their plain transcription in float64."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from models.rwebr import diffusion
from models.rwebr.backbone import AVERAGES, Recipe, train_backbone
from models.rwebr.energy import CPU_CHUNK, GraphEnergy
from models.rwebr.graphs import Graphs, fresh_graphs
from models.rwebr.max_plus import max_plus
from tests.models import rwebr_plain as plain

RECIPE = Recipe(
    batch_size=2,
    denoising_steps=30,
    denoising_rate=1e-2,
    full_steps=20,
    full_rate=4e-3,
    warmup_steps=5,
    decay_share=0.5,
    average="mean",
    negative_weight=1,
)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-10, atol=1e-10)


def graphs(count, nodes=12, seed=0):
    drawn = fresh_graphs("nearest", count, np.random.default_rng(seed))
    return Graphs(*(matrix[:, :nodes, :nodes].double() for matrix in drawn))


def draws(target):
    return diffusion.LossNoise.draw(target, torch.Generator().manual_seed(1))


@pytest.fixture(scope="module")
def energy():
    """Steep enough that the sampler both accepts and rejects proposals."""
    torch.manual_seed(0)
    model = GraphEnergy().double()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 6
    return model


def test_energy_has_the_live_parameters_of_the_original(energy):
    assert sum(parameter.numel() for parameter in energy.parameters()) == 36_705


def test_schedule_matches_the_original():
    assert [round(diffusion.SIGNAL[t], 5) for t in (0, 2, 9)] == [0.98595, 0.88708, 0.00491]
    assert [round(diffusion.STEP_SIZE[t], 5) for t in (0, 2, 9)] == [0.16705, 0.26948, 0.99901]


@pytest.mark.parametrize(("count", "nodes"), [(3, 12), (CPU_CHUNK + 3, 4)])
@pytest.mark.parametrize("states", ["noisy", "full of ties", "all negative", "all above one"])
def test_energy_and_gradient_equal_the_plain_ones(energy, states, count, nodes):
    adjacency, target = graphs(count, nodes)
    noise = draws(target)
    state = {
        "noisy": noise.denoising,
        "full of ties": 0.9 * noise.denoising.sign(),
        "all negative": -noise.denoising.abs(),
        "all above one": 1 + noise.denoising.abs(),
    }[states]
    expected = plain.energy_and_noise(plain.PlainEnergy(energy), adjacency, state, noise.timestep)
    assert_equal(tuple(energy(adjacency, state, noise.timestep)), expected)


@pytest.mark.parametrize("negative_weight", [1.0, 4.0])
def test_loss_and_parameter_gradients_equal_the_plain_ones(energy, negative_weight):
    batch = graphs(3)
    noise = draws(batch.reachability)
    fast = diffusion.diffusion_loss(energy, batch, noise, negative_weight=negative_weight)
    slow = plain.loss(plain.PlainEnergy(energy), *batch, *noise, negative_weight)
    assert_equal(fast, slow)
    assert_equal(*(torch.autograd.grad(loss, energy.parameters()) for loss in (fast, slow)))


@pytest.mark.parametrize(("option", "passes"), [("cold", 110), ("A", 20), ("B", 33)])
def test_sample_equals_the_plain_one_and_reports_its_calls(energy, option, passes):
    adjacency, target = graphs(4, nodes=6)
    noise, reference = draws(target).denoising, plain.PlainEnergy(energy)
    if option == "cold":
        fast = diffusion.sample_cold(energy, adjacency, noise)
        slow = plain.sample(reference, adjacency, noise)
    elif option == "A":
        fast = diffusion.sample_option_a(energy, adjacency, 0.5 * noise, 10)
        slow = plain.descend(reference, adjacency, 0.5 * noise, 0, 10)
    else:
        fast = diffusion.sample_option_b(energy, adjacency, target, noise, 2)
        slow = plain.sample(reference, adjacency, plain.noised(target, 2, noise), first=2)
    torch.testing.assert_close(fast.values, slow, rtol=0, atol=1e-8)
    assert fast.passes == reference.calls == passes


def test_sampler_drops_graphs_as_they_reject_a_proposal(energy):
    adjacency, target = graphs(4, nodes=6)
    sizes = set()
    with energy.register_forward_pre_hook(lambda _, inputs: sizes.add(len(inputs[0]))):
        diffusion.sample_cold(energy, adjacency, draws(target).denoising)
    assert min(sizes) < max(sizes) == 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("nodes", "size"), [(3, 1), (12, 1), (16, 1024)])
def test_max_plus_takes_the_first_best_index_at_any_scale(dtype, nodes, size):
    generator = torch.Generator().manual_seed(0)
    left, right = size * torch.randint(-2, 3, (2, 2, nodes, nodes, 5), generator=generator).to(
        dtype
    )
    same = torch.eye(nodes, dtype=torch.bool)
    repeated = (same[:, :, None] | same[:, None] | same[None])[..., None]
    sums = left[:, :, :, None] + right[:, None]  # graph, i, k, j, channel
    expected = sums.masked_fill(repeated, -torch.inf).max(2)
    best, winner = max_plus(left, right)
    torch.testing.assert_close(best, expected.values, rtol=0, atol=1e-6 * size)
    assert torch.equal(winner[:, ~same], expected.indices[:, ~same])


def test_graph_too_large_for_the_index_bits_is_refused():
    with pytest.raises(ValueError, match="3 to 16 nodes; got 17"):
        max_plus(*torch.zeros(2, 1, 17, 17, 1))


def test_each_phase_warms_up_holds_and_decays():
    rates = [RECIPE.rate(step) for step in (0, 4, 15, 29, 30, 36, 49)]
    assert rates == pytest.approx([2e-3, 1e-2, 1e-2, 1e-2 / 15, 8e-4, 4e-3, 4e-4])
    constant = replace(RECIPE, denoising_steps=0, warmup_steps=0, decay_share=0)
    assert {constant.rate(step) for step in range(constant.steps)} == {4e-3}


def test_moving_average_copies_at_first_and_then_slows_to_its_limit():
    shares = [AVERAGES["ema"](step) for step in (100, 1100, 30_000)]
    assert shares == pytest.approx([1, 0.01, 0.005])


def test_training_lowers_the_loss_and_ends_on_the_mean_of_its_checkpoints():
    torch.manual_seed(0)
    model, checkpoints = GraphEnergy().double(), []
    held_out = graphs(16, nodes=5, seed=99)
    before = diffusion.diffusion_loss(model, held_out, draws(held_out.reachability))

    def batches():
        for step in range(1, RECIPE.steps + 1):
            yield graphs(8, nodes=5, seed=step)
            if step in (40, 50):
                checkpoints.append(parameters_to_vector(model.parameters()))

    train_backbone(model, batches(), RECIPE, torch.Generator().manual_seed(0))
    assert_equal(parameters_to_vector(model.parameters()), sum(checkpoints) / 2)
    assert diffusion.diffusion_loss(model, held_out, draws(held_out.reachability)) < 0.9 * before


def test_unknown_averaging_rule_lists_the_known_ones():
    with pytest.raises(ValueError, match="mean, ema"):
        replace(RECIPE, average="best")
