"""Training of the energy model. The result is an average of weights, never a chosen checkpoint.

The quality of cold samples differs between checkpoints that have the same loss. So the config
fixes the budget and the averaging rule, and no evaluation alters them.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import nn

from .diffusion import LossNoise, diffusion_loss
from .graphs import Graphs

AVERAGE_EVERY = 10


@dataclass(frozen=True)
class Recipe:
    """An optional phase on the denoising loss alone, then a phase on the full loss."""

    batch_size: int
    denoising_steps: int
    denoising_rate: float
    full_steps: int
    full_rate: float
    warmup_steps: int  # at the start of each phase
    decay_share: float  # of each phase, at its end, over which the rate falls linearly
    average: str
    negative_weight: float

    def __post_init__(self) -> None:
        if self.average not in AVERAGES:
            choices = ", ".join(AVERAGES)
            raise ValueError(f"Unknown average {self.average!r}. Choose one of: {choices}.")
        if self.full_steps < AVERAGE_EVERY:
            raise ValueError(f"full_steps must be at least {AVERAGE_EVERY}; got {self.full_steps}.")

    @property
    def steps(self) -> int:
        return self.denoising_steps + self.full_steps

    def rate(self, step: int) -> float:
        if step < self.denoising_steps:
            peak, length = self.denoising_rate, self.denoising_steps
        else:
            peak, length, step = self.full_rate, self.full_steps, step - self.denoising_steps
        rising = (step + 1) / max(1, self.warmup_steps)
        falling = (length - step) / max(1, self.decay_share * length)
        return peak * min(1, rising, falling)


def _mean_share(step: int) -> float:
    return AVERAGE_EVERY / step


def _ema_share(step: int) -> float:
    return 1.0 if step <= 100 else max(1 - 0.995, math.pow(step - 100, -2 / 3))


# The share of the average that the newest weights take, by step of the full-loss phase.
AVERAGES: dict[str, Callable[[int], float]] = {"mean": _mean_share, "ema": _ema_share}


def train_backbone(
    energy: nn.Module, batches: Iterable[Graphs], recipe: Recipe, generator: torch.Generator
) -> None:
    """Take one step per batch, and leave `energy` holding the averaged weights."""
    parameters = list(energy.parameters())
    averages = [parameter.detach().clone() for parameter in parameters]
    optimizer = torch.optim.Adam(parameters, betas=(0.9, 0.99), fused=True)
    for step, batch in enumerate(batches):
        graphs = Graphs(*(matrix.to(parameters[0]) for matrix in batch))
        full_steps_taken = step + 1 - recipe.denoising_steps
        loss = diffusion_loss(
            energy,
            graphs,
            LossNoise.draw(graphs.reachability, generator),
            contrast=full_steps_taken > 0,
            negative_weight=recipe.negative_weight,
        )
        optimizer.param_groups[0]["lr"] = recipe.rate(step)
        optimizer.zero_grad()
        loss.backward(inputs=parameters)
        nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
        optimizer.step()
        if full_steps_taken > 0 and full_steps_taken % AVERAGE_EVERY == 0:
            share = AVERAGES[recipe.average](full_steps_taken)
            for average, parameter in zip(averages, parameters, strict=True):
                average.lerp_(parameter.detach(), share)
    with torch.no_grad():
        for average, parameter in zip(averages, parameters, strict=True):
            parameter.copy_(average)
