"""History-less instance-based choice: on PyIBL, and batched in NumPy for sweeps.

Every instance is stored once at time 0 and queried at time 1, so base-level activation is zero and
decay has no effect. Both engines then blend the same values and break ties at random.
"""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .trajectories import Floats, Integers

if TYPE_CHECKING:
    import pyibl


class Setting(NamedTuple):
    energy_weight: float  # The embedding has the rest. PyIBL needs both to be positive.
    mismatch_penalty: float
    noise: float
    temperature: float


@dataclasses.dataclass(frozen=True)
class Decision:
    """One kind of choice: what each action earned in memory, and how like it each question is."""

    outcomes: Floats  # (memories, actions)
    energy: Floats  # (memories, questions)
    embedding: Floats  # (memories, questions)


def energy_similarity(remembered: Floats, current: Floats) -> Floats:
    """1 - distance / sqrt(2), between rows that are probability distributions."""
    distance = np.linalg.norm(remembered[:, None] - current[None], axis=-1)
    similarity: Floats = np.clip(1 - distance / np.sqrt(2), 0, 1)
    return similarity


def embedding_similarity(remembered: Floats, current: Floats) -> Floats:
    """(1 + cosine) / 2, between rows of unit length."""
    return np.clip((1 + remembered @ current.T) / 2, 0, 1)


def blend(decision: Decision, setting: Setting, rows: Integers, logistic: Floats) -> Floats:
    """Blended values (actions, rows), given standard logistic draws (memories, actions, rows)."""
    weight = setting.energy_weight
    similarity = weight * decision.energy[:, rows] + (1 - weight) * decision.embedding[:, rows]
    activation = setting.mismatch_penalty * (similarity[:, None] - 1) + setting.noise * logistic
    retrieval = np.exp((activation - activation.max(0)) / setting.temperature)
    values: Floats = (retrieval * decision.outcomes[..., None]).sum(0) / retrieval.sum(0)
    return values


class BatchedChooser:
    """Draws its noise once, so that the settings of a sweep meet the same luck."""

    def __init__(self, decision: Decision, rng: np.random.Generator) -> None:
        shape = (*decision.outcomes.shape, decision.energy.shape[1])
        self._decision = decision
        self._logistic = rng.logistic(size=shape)
        self._priority = rng.random(shape[1:])

    def __call__(self, setting: Setting, rows: Integers) -> Integers:
        values = blend(self._decision, setting, rows, self._logistic.take(rows, axis=-1))
        actions: Integers = np.where(values == values.max(0), self._priority[:, rows], -1).argmax(0)
        return actions


class PyIBLChooser:
    """Asks a PyIBL agent, which draws its noise and ties from Python's global `random`."""

    def __init__(self, decision: Decision) -> None:
        self._decision = decision

    def __call__(self, setting: Setting, rows: Integers) -> Integers:
        agent = self.agent(setting)
        actions = []
        for row in rows.tolist():
            actions.append(agent.choose(self.options(row))[0])
            # Forgets the pending choice. `respond` would store it as an instance.
            agent.reset(preserve_prepopulated=True)
        return np.array(actions, dtype=np.intp)

    def options(self, row: int) -> list[tuple[int, int, int]]:
        """Attributes must be hashable, so a state is its row: r for a question, ~r in memory."""
        return [(action, row, row) for action in range(self._decision.outcomes.shape[1])]

    def agent(self, setting: Setting) -> "pyibl.Agent":
        try:
            import pyibl
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "The MERITED policies run on PyIBL, which is licensed for research use only. "
                "In a clone of ablagate, run: pip install '.[ibl]'"
            ) from error
        agent = pyibl.Agent(
            ["action", "energy", "embedding"],
            noise=setting.noise,
            temperature=setting.temperature,
            mismatch_penalty=setting.mismatch_penalty,
        )
        for name, table, weight in (
            ("energy", self._decision.energy, setting.energy_weight),
            ("embedding", self._decision.embedding, 1 - setting.energy_weight),
        ):
            agent.similarity(
                [name], lambda a, b, table=table: table.item(~min(a, b), max(a, b)), weight=weight
            )
        for row, outcomes in enumerate(self._decision.outcomes.tolist()):
            for action, outcome in enumerate(outcomes):
                agent.populate([(action, ~row, ~row)], outcome)
        return agent
