"""The two MERITED policies, and the sweep that tunes them.

A policy sees the right answers of its memory alone. Before it has paid for step d of a question,
it sees nothing of that step.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from .ibl import BatchedChooser, Decision, Setting, embedding_similarity, energy_similarity
from .trajectories import MAX_DEPTH, Floats, Integers, Trajectories

STOP = 0

Chooser = Callable[[Setting, Integers], Integers]
"""The action taken on each of the given questions."""


@dataclasses.dataclass(frozen=True)
class Memory:
    states: Trajectories
    outcomes: Floats  # (memories, depths): +1 where that depth answered rightly, else -1

    @classmethod
    def of(cls, questions: Trajectories) -> "Memory":
        return cls(questions, np.where(questions.correct, 1.0, -1.0))

    def shuffled(self, rng: np.random.Generator) -> "Memory":
        """Keeps how good each depth is on the whole, and cuts the link from state to outcome."""
        return Memory(self.states, rng.permutation(self.outcomes))

    def decision(self, questions: Trajectories, after: int, between: Integers) -> Decision:
        """A choice between depths, made on the state that step `after` produced."""
        return Decision(
            self.outcomes[:, between - 1],
            energy_similarity(
                self.states.energy_distribution(after), questions.energy_distribution(after)
            ),
            embedding_similarity(self.states.embedding, questions.embedding),
        )


class Policy(Protocol):
    reachable: Integers  # The depths that it can end at.

    def decisions(self, memory: Memory, questions: Trajectories) -> list[Decision]: ...

    def depths(self, choosers: Sequence[Chooser], setting: Setting, count: int) -> Integers:
        """The depth of each of `count` questions, given a chooser for each decision."""

    def steps(self, depths: Integers) -> Integers:
        """Thinking steps spent, those that generated a state included."""


class DepthChoice:
    """One step gives the state. A deeper choice then runs as a trajectory of its own."""

    reachable = np.array([1, 2, 4, 8, 10])

    def decisions(self, memory: Memory, questions: Trajectories) -> list[Decision]:
        return [memory.decision(questions, after=1, between=self.reachable)]

    def depths(self, choosers: Sequence[Chooser], setting: Setting, count: int) -> Integers:
        return self.reachable[choosers[0](setting, np.arange(count))]

    def steps(self, depths: Integers) -> Integers:
        return depths + (depths > 1)


class OptimalStopping:
    """After each step, stop or take one more. The step that gives a state also gives an answer."""

    reachable = np.arange(1, MAX_DEPTH + 1)

    def decisions(self, memory: Memory, questions: Trajectories) -> list[Decision]:
        return [
            memory.decision(questions, after=depth, between=np.array([depth, depth + 1]))
            for depth in range(1, MAX_DEPTH)
        ]

    def depths(self, choosers: Sequence[Chooser], setting: Setting, count: int) -> Integers:
        depths = np.ones(count, dtype=np.intp)
        thinking = np.arange(count)
        for choose in choosers:
            thinking = thinking[choose(setting, thinking) != STOP]
            depths[thinking] += 1
        return depths

    def steps(self, depths: Integers) -> Integers:
        return depths


POLICIES: dict[str, Policy] = {"depth": DepthChoice(), "stop": OptimalStopping()}


def best_setting(
    policy: Policy,
    memory: Memory,
    questions: Trajectories,
    grid: Sequence[Setting],
    rng: np.random.Generator,
) -> tuple[Setting, Integers]:
    """The most accurate setting, then the cheapest, then the first; and the depths it chose."""
    choosers = [BatchedChooser(decision, rng) for decision in policy.decisions(memory, questions)]
    correct, rows = questions.correct, np.arange(len(questions))

    def merit(tried: tuple[Setting, Integers]) -> tuple[int, int]:
        _, depths = tried
        return int(correct[rows, depths - 1].sum()), -int(policy.steps(depths).sum())

    return max(((s, policy.depths(choosers, s, len(questions))) for s in grid), key=merit)
