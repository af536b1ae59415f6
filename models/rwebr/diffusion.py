"""Energy-based diffusion over ten timesteps: the schedule, the loss and the samplers.

The energy's gradient is the predicted noise. After its start a sample draws no more noise.

Cost is counted in logical passes, one per network call of the plain algorithm: one to denoise and
two for each proposal. The sampler here gives the same result with fewer calls. It reuses an
accepted proposal's energy and gradient, and drops a graph at its first rejection, because the
same proposal would be rejected again.
"""

import math
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .graphs import Graphs

TIMESTEPS = 10
INNER_STEPS = 5
CONTRAST_WEIGHT = 0.05
CORRUPTION = 0.05


def _cosine(step: int) -> float:
    return math.cos((step / TIMESTEPS + 0.008) / 1.008 * math.pi / 2) ** 2


_BETAS = [min(1 - _cosine(t + 1) / _cosine(t), 0.999) for t in range(TIMESTEPS)]
SIGNAL = [math.sqrt(kept) for kept in accumulate((1 - beta for beta in _BETAS), mul)]
NOISE = [math.sqrt(1 - signal**2) for signal in SIGNAL]
STEP_SIZE = [beta / noise for beta, noise in zip(_BETAS, NOISE, strict=True)]


class Sample(NamedTuple):
    values: Tensor
    passes: int


class LossNoise(NamedTuple):
    """The random draws of one training step, each with one entry per graph."""

    timestep: Tensor
    denoising: Tensor
    contrast: Tensor
    corrupted: Tensor

    @classmethod
    def draw(cls, target: Tensor, generator: torch.Generator) -> "LossNoise":
        # Drawn on the CPU, so that a seed means the same on every device.
        return cls(
            torch.randint(TIMESTEPS, (len(target),), generator=generator).to(target.device),
            normal_like(target, generator),
            normal_like(target, generator),
            (torch.rand(target.shape, generator=generator) < CORRUPTION).to(target.device),
        )


def normal_like(values: Tensor, generator: torch.Generator) -> Tensor:
    return torch.randn(values.shape, generator=generator).to(values)


def diffusion_loss(
    energy: nn.Module,
    graphs: Graphs,
    noise: LossNoise,
    *,
    contrast: bool = True,
    negative_weight: float = 1.0,
) -> Tensor:
    """Denoising error, plus a term that puts the answer's energy below a corrupted answer's.

    `negative_weight` multiplies the denoising error of cells whose answer is "no path".
    """
    adjacency, target = graphs
    signal = target.new_tensor(SIGNAL)[noise.timestep, None, None]
    spread = target.new_tensor(NOISE)[noise.timestep, None, None]

    _, predicted = energy(adjacency, signal * target + spread * noise.denoising, noise.timestep)
    weight = torch.where(target < 0, negative_weight, 1.0)
    loss: Tensor = (weight * (predicted - noise.denoising).square()).mean()
    if not contrast:
        return loss

    answers = torch.stack([target, target.masked_fill(noise.corrupted, -1)])
    states = (signal * answers + spread * noise.contrast).flatten(0, 1)
    levels, _ = energy(adjacency.repeat(2, 1, 1), states, noise.timestep.repeat(2), gradient=False)
    right, wrong = levels.chunk(2)
    return loss + CONTRAST_WEIGHT * F.softplus(right - wrong).mean()


def sample_cold(energy: nn.Module, adjacency: Tensor, noise: Tensor) -> Sample:
    return _reverse(energy, adjacency, noise, TIMESTEPS - 1)


def sample_option_a(energy: nn.Module, adjacency: Tensor, start: Tensor, steps: int) -> Sample:
    """Descend the last timestep's energy from `start`."""
    return Sample(_descend(energy, adjacency, start, 0, steps), 2 * steps)


def sample_option_b(
    energy: nn.Module, adjacency: Tensor, start: Tensor, noise: Tensor, timestep: int
) -> Sample:
    """Noise `start` to `timestep`, and run the reverse process from there."""
    if not 0 <= timestep < TIMESTEPS:
        raise ValueError(f"The timestep must be 0 to {TIMESTEPS - 1}; got {timestep}.")
    state = SIGNAL[timestep] * start + NOISE[timestep] * noise
    return _reverse(energy, adjacency, state, timestep)


@torch.no_grad()
def _reverse(energy: nn.Module, adjacency: Tensor, state: Tensor, first: int) -> Sample:
    for t in range(first, -1, -1):
        _, predicted = energy(adjacency, state, state.new_tensor([t]))
        state = (state - NOISE[t] * predicted).clamp(-SIGNAL[t], SIGNAL[t])
        state = _descend(energy, adjacency, state, t, INNER_STEPS)
        if t > 0:
            state = state * (SIGNAL[t - 1] / SIGNAL[t])
    return Sample(state, (first + 1) * (1 + 2 * INNER_STEPS))


@torch.no_grad()
def _descend(energy: nn.Module, adjacency: Tensor, start: Tensor, t: int, steps: int) -> Tensor:
    state, timestep = start.clone(), start.new_tensor([t])
    moving = torch.arange(len(state), device=state.device)
    level, gradient = energy(adjacency, state, timestep)
    for remaining in reversed(range(steps)):
        proposal = (state[moving] - STEP_SIZE[t] * gradient).clamp(-SIGNAL[t], SIGNAL[t])
        new_level, gradient = energy(adjacency[moving], proposal, timestep, gradient=remaining > 0)
        accepted = new_level <= level
        moving = moving[accepted]
        state[moving] = proposal[accepted]
        if not remaining or not len(moving):
            break
        level, gradient = new_level[accepted], gradient[accepted]
    return state
