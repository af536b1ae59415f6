"""One CEER training update, against the plain transcription that the tests compare it with.

Run from the repository root: python benchmarks/ceer.py

An update draws 256 episodes, runs both transitions for four rounds, and steps the optimiser. The
two versions take turns on one thread, in cycles of the three training depths. Times are the median
cycle's CPU time; a ratio is the median of the cycles' ratios.
"""

import random
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from models.ceer import tasks, training
from models.ceer.energy import Ceer
from tests.models import ceer_plain

BATCH_SIZE = 256
CYCLES = 15


def time_cycle(
    draw: Callable[[int], tasks.Episodes], update: Callable[[tasks.Episodes], None]
) -> tuple[float, float]:
    """Milliseconds an update: in all, and without drawing the episodes."""
    start = time.process_time()
    batches = [draw(depth) for depth in tasks.TRAINING_DEPTHS]
    drawn = time.process_time()
    for episodes in batches:
        update(episodes)
    end = time.process_time()
    return 1000 * (end - start) / len(batches), 1000 * (end - drawn) / len(batches)


def compare(transition: str) -> str:
    fast, plain = Ceer(transition, rounds=4), ceer_plain.Ceer(transition)
    plain.load_state_dict(fast.state_dict())
    fast_update = training.updater(fast, lambda episodes: fast(episodes).prediction)
    plain_update = ceer_plain.updater(plain)
    fast_rng, plain_rng = np.random.default_rng(0), random.Random(0)
    cycles = [
        (
            time_cycle(lambda d: ceer_plain.draw_episodes(plain_rng, BATCH_SIZE, d), plain_update),
            time_cycle(lambda d: tasks.draw_episodes(fast_rng, BATCH_SIZE, d), fast_update),
        )
        for _ in range(1 + CYCLES)
    ]
    times = np.array(cycles[1:])  # the first cycle warms up
    plain_ms, fast_ms = np.median(times[:, :, 0], axis=0)
    whole, model_only = np.median(times[:, 0] / times[:, 1], axis=0)
    return f"| {transition} | {plain_ms:.0f} | {fast_ms:.0f} | {whole:.1f}x | {model_only:.1f}x |"


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print("| CEER arm | Plain (ms an update) | Ours (ms) | Speed-up | Without drawing episodes |")
    print("|---|---:|---:|---:|---:|")
    for transition in ("energy", "recurrent"):
        print(compare(transition))


if __name__ == "__main__":
    main()
