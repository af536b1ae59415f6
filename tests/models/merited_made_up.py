"""Made-up questions and trajectories for the MERITED tests, and a trial to call arms with."""

import zlib

import numpy as np

from models.merited.trajectories import MAX_DEPTH, Trajectories


def trajectories(sizes, seed=0, width=8):
    """Two kinds of question that the embedding tells apart: right at depth 1 only, or after it."""
    rng = np.random.default_rng(seed)
    role = np.repeat(list(sizes), list(sizes.values()))
    count = len(role)
    late = np.arange(count) % 2 == 1
    answer = rng.integers(3, size=count)
    right = (np.arange(1, MAX_DEPTH + 1) > 1) == late[:, None]
    scores = rng.uniform(-2, -1, size=(count, MAX_DEPTH, 5))
    scores[np.arange(count), :, answer] = np.where(right, 0.0, -3.0)
    energies = rng.normal(size=scores.shape)
    for row, choices in enumerate(rng.integers(3, 6, size=count)):
        scores[row, :, choices:], energies[row, :, choices:] = -np.inf, np.inf
    embedding = rng.normal(scale=0.1, size=(count, width)) + np.eye(width)[late.astype(int)]
    return Trajectories(
        id=np.array([f"q{row}" for row in range(count)]),
        task=np.full(count, "made_up"),
        role=role,
        answer=answer,
        embedding=embedding / np.linalg.norm(embedding, axis=1, keepdims=True),
        scores=scores,
        energies=energies,
        backbone_scores=scores[:, 0].copy(),
        level_two_scores=scores[:, 1].copy(),
    )


def row(number, labels="ABCD", field="question"):
    return {
        "id": f"q{number}",
        field: f"what follows {number} ?",
        "choices": {
            "text": [f"{number + step}" + " more" * (step % 3) for step in range(len(labels))],
            "label": list(labels),
        },
        "answerKey": labels[1],
    }


class Trial:
    """The public face of `ablagate.Trial`, in this process."""

    def __init__(self, folder, config, needs=None, seed=0):
        self.dir, self.config, self.needs, self.seed = folder, config, needs, seed
        self.parent, self.columns, self.logged = folder, {}, {}

    def rng(self, name):
        return np.random.default_rng([self.seed, zlib.crc32(name.encode())])

    def log(self, **values):
        self.logged |= values

    def record(self, **columns):
        for name, values in columns.items():
            spread = np.broadcast_to(values, len(columns["item"]))
            self.columns.setdefault(name, []).extend(spread.tolist())
