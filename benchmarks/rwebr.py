"""Time the factored RW-EBR energy against its plain transcription: python benchmarks/rwebr.py

Both run in one process on one thread, in turns, with equal weights and inputs. Times are medians
of CPU seconds.
"""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))

from models.rwebr.backbone import Recipe, train_backbone
from models.rwebr.diffusion import LossNoise, diffusion_loss, normal_like, sample_cold
from models.rwebr.energy import GraphEnergy
from models.rwebr.graphs import fresh_graphs
from tests.models import rwebr_plain as plain

Work = Callable[[], object]
SHORTEST_TURN = 0.25
RNG = np.random.default_rng(0)
GENERATOR = torch.Generator().manual_seed(0)


def briefly_trained() -> GraphEnergy:
    """An untrained energy is nearly flat and rejects no proposal, unlike any that a study uses."""
    recipe = Recipe(
        batch_size=16,
        denoising_steps=400,
        denoising_rate=1e-2,
        full_steps=20,
        full_rate=4e-3,
        warmup_steps=50,
        decay_share=0.3,
        average="mean",
        negative_weight=1,
    )
    energy = GraphEnergy()
    batches = (fresh_graphs("nearest", recipe.batch_size, RNG) for _ in range(recipe.steps))
    train_backbone(energy, batches, recipe, GENERATOR)
    return energy


def training_steps(energy: GraphEnergy, batch_size: int) -> tuple[Work, Work]:
    graphs = fresh_graphs("nearest", batch_size, RNG)
    noise = LossNoise.draw(graphs.reachability, GENERATOR)
    optimizer = torch.optim.Adam(energy.parameters(), lr=0, fused=True)

    def step(loss: torch.Tensor) -> None:
        optimizer.zero_grad()
        loss.backward(inputs=list(energy.parameters()))
        torch.nn.utils.clip_grad_norm_(energy.parameters(), 1.0)
        optimizer.step()

    return (
        lambda: step(plain.loss(plain.PlainEnergy(energy), *graphs, *noise)),
        lambda: step(diffusion_loss(energy, graphs, noise)),
    )


def cold_samples(energy: GraphEnergy, count: int) -> tuple[Work, Work]:
    adjacency = fresh_graphs("nearest", count, RNG).adjacency
    noise = normal_like(adjacency, GENERATOR)
    return (
        lambda: plain.sample(plain.PlainEnergy(energy), adjacency, noise),
        lambda: sample_cold(energy, adjacency, noise),
    )


def cpu_seconds(work: Work) -> float:
    """Short work is repeated, so that the caches which the other side left count for little."""
    start, calls = time.process_time(), 0
    while (elapsed := time.process_time() - start) < SHORTEST_TURN:
        work()
        calls += 1
    return elapsed / calls


def row(task: str, pair: tuple[Work, Work], turns: int) -> None:
    times = [[cpu_seconds(work) for work in pair] for _ in range(turns)]
    slow, fast = map(statistics.median, zip(*times, strict=True))
    print(f"| {task} | {slow:.3f} s | {fast:.3f} s | {slow / fast:.1f}x |", flush=True)


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    energy = briefly_trained()
    print("| RW-EBR | Plain | Factored | Speed-up |\n|---|---|---|---|")
    row("Training step, batch 16", training_steps(energy, 16), turns=11)
    row("Training step, batch 64", training_steps(energy, 64), turns=5)
    row("Cold sample, 32 graphs", cold_samples(energy, 32), turns=3)


if __name__ == "__main__":
    main()
