"""What the model did on each question at every depth: all that a policy needs."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_DEPTH = 10

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


@dataclasses.dataclass(frozen=True)
class Trajectories:
    """One row a question. A choice that a question lacks has score -inf and energy +inf."""

    id: NDArray[np.str_]
    task: NDArray[np.str_]
    role: NDArray[np.str_]
    answer: Integers
    embedding: Floats  # (questions, width), unit length
    scores: Floats  # (questions, depths, choices)
    energies: Floats  # (questions, depths, choices)
    backbone_scores: Floats  # (questions, choices)
    level_two_scores: Floats  # (questions, choices): the backbone under the router's prompt

    def __len__(self) -> int:
        return len(self.id)

    def __getitem__(self, rows: NDArray[Any]) -> "Trajectories":
        return Trajectories(**{name: column[rows] for name, column in vars(self).items()})

    def having(self, role: str) -> "Trajectories":
        return self[self.role == role]

    @property
    def correct(self) -> NDArray[np.bool_]:
        """(questions, depths): column d - 1 says whether the answer after d steps is right."""
        right: NDArray[np.bool_] = self.scores.argmax(-1) == self.answer[:, None]
        return right

    def energy_distribution(self, depth: int) -> Floats:
        """softmax(-energy) over the choices, as step `depth` saw it."""
        energies = self.energies[:, depth - 1]
        weights: Floats = np.exp(energies.min(-1, keepdims=True) - energies)
        weights /= weights.sum(-1, keepdims=True)
        return weights

    def save(self, folder: Path, head: str) -> None:
        np.savez(folder / f"{head}.npz", **vars(self))

    @classmethod
    def load(cls, folder: Path, head: str) -> "Trajectories":
        with np.load(folder / f"{head}.npz") as columns:
            return cls(**columns)
