"""MERITED's 450-setting sweep: the batched NumPy blend against PyIBL, in CPU time on one thread.

    OMP_NUM_THREADS=1 python benchmarks/merited.py

PyIBL is at its best: integer attributes, similarities looked up in a ready table, no details, and
agents built off the clock. The batched time includes its similarities, noise and scoring.
"""

import itertools
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from models.merited.ibl import PyIBLChooser, Setting
from models.merited.policies import POLICIES, Memory, best_setting
from models.merited.trajectories import MAX_DEPTH, Trajectories

QUESTIONS, MEMORIES, ROUNDS = 200, 20, 7
AXES = (0.1, 0.3, 0.5, 0.7, 0.9), (1, 2, 5, 10, 20, 50), (0, 0.05, 0.1, 0.25, 0.5), (0.1, 0.35, 1)
GRID = [Setting(*point) for point in itertools.product(*AXES)]


def made_up(count, rng):
    embedding = rng.normal(size=(count, 768))
    scores, energies = rng.normal(size=(2, count, MAX_DEPTH, 5))
    names = np.arange(count).astype(str)
    return Trajectories(
        id=names,
        task=names,
        role=names,
        answer=rng.integers(5, size=count),
        embedding=embedding / np.linalg.norm(embedding, axis=1, keepdims=True),
        scores=scores,
        energies=energies,
        backbone_scores=scores[:, 0],
        level_two_scores=scores[:, 1],
    )


class Prebuilt(PyIBLChooser):
    def __init__(self, decision, setting):
        super().__init__(decision)
        self._agent = super().agent(setting)

    def agent(self, setting):
        return self._agent


def cpu_seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main():
    rng = np.random.default_rng(0)
    memory, questions = Memory.of(made_up(MEMORIES, rng)), made_up(QUESTIONS, rng)
    print("| Policy | PyIBL, µs a question and setting | Batched | Speed-up |")
    print("|---|--:|--:|--:|")
    for name, policy in POLICIES.items():
        slow, fast = [], []
        for index in rng.choice(len(GRID), ROUNDS, replace=False):
            setting = GRID[index]
            agents = [Prebuilt(d, setting) for d in policy.decisions(memory, questions)]
            slow.append(cpu_seconds(partial(policy.depths, agents, setting, QUESTIONS)))
            sweep = partial(best_setting, policy, memory, questions, GRID, rng)
            fast.append(cpu_seconds(sweep) / len(GRID))
        theirs, ours = (statistics.median(times) / QUESTIONS * 1e6 for times in (slow, fast))
        print(f"| {name} | {theirs:.0f} | {ours:.2f} | {theirs / ours:.0f}x |")


if __name__ == "__main__":
    main()
