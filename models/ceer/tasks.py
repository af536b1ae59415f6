"""Episodes of three task families: infer a hidden rule from evidence, then answer a new probe.

Symbols are 0..10 and arithmetic is mod 11. Within an episode no probe repeats, and the query is
never among the evidence. A batch is padded with zeros to its longest episode, and masked.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SYMBOLS = 11
MAX_ROWS = 9  # of descriptors, and of evidence, in one episode
MAX_HOPS = 3
ADD, MULTIPLY, SUBTRACT_FROM, IMAGE, COEFFICIENT = DESCRIPTOR_TYPES = range(5)

TRAINING_DEPTHS = (4, 2, 3)
COHORT_DEPTHS = (5, 7)
COHORT_SIZE = 1024
COHORT_SHA256 = "dde39f58f08bc5c6c8418e579b56e694fc1060860eca38469679d8701b54d275"

Integers = NDArray[np.int64]


class Episodes(NamedTuple):
    """A batch. Every tensor's first axis is the episode."""

    family: Tensor
    descriptors: Tensor  # (episode, row, 2): type and value
    descriptor_mask: Tensor
    probes: Tensor  # (episode, row, 3)
    outcomes: Tensor
    evidence_mask: Tensor
    query: Tensor  # (episode, 3)
    label: Tensor

    def with_shuffled_outcomes(self) -> "Episodes":
        """Give each episode the outcomes of the one before it; labels stay."""
        return self._replace(outcomes=self.outcomes.roll(1, 0))


class Cohort(NamedTuple):
    family: str
    depth: int
    episodes: Episodes


class _Draw(NamedTuple):
    """Episodes of one family and depth. The last probe and outcome are the query and its label."""

    descriptors: Integers
    probes: Integers
    outcomes: Integers


def _permutations(rng: np.random.Generator, count: int, length: int) -> Integers:
    return rng.random((count, length)).argsort(axis=1)


def _fields(*columns: Integers | int) -> Integers:
    return np.stack(np.broadcast_arrays(*columns), axis=-1)


def _noncommuting(rng: np.random.Generator, count: int, depth: int) -> _Draw:
    """Operations x+p, x*p and p-x, shown in one order and applied in another."""
    kinds = rng.integers(ADD, SUBTRACT_FROM + 1, (count, depth))
    operands = rng.integers(np.where(kinds == MULTIPLY, 1, 0), SYMBOLS)
    operations = _fields(kinds, operands)
    program = np.take_along_axis(operations, _permutations(rng, count, depth)[..., None], axis=1)
    x = y = _permutations(rng, count, SYMBOLS)[:, : depth + 3]
    for step in range(depth):
        kind, p = program[:, step, :1], program[:, step, 1:]
        y = np.choose(kind, [y + p, y * p, p - y]) % SYMBOLS
    return _Draw(operations, _fields(x, depth, 0), y)


def _binding(rng: np.random.Generator, count: int, depth: int) -> _Draw:
    """A shown permutation whose items are secretly relabelled, followed for one to three hops."""
    size = depth + 2
    shown, names = _permutations(rng, count, size), _permutations(rng, count, size)
    episode = np.arange(count)[:, None]
    hidden = np.empty_like(shown)
    hidden[episode, names] = names[episode, shown]
    pairs = _permutations(rng, count, size * MAX_HOPS)[:, : min(MAX_ROWS, size + 1) + 1]
    items, hops = pairs // MAX_HOPS, pairs % MAX_HOPS + 1
    reached = items
    for hop in range(MAX_HOPS):
        reached = np.where(hop < hops, hidden[episode, reached], reached)
    return _Draw(_fields(IMAGE, shown), _fields(items, hops, size), reached)


def _induction(rng: np.random.Generator, count: int, depth: int) -> _Draw:
    """A polynomial of degree `depth`, with just enough points to determine it."""
    coefficients = rng.integers(0, SYMBOLS, (count, depth + 1))
    x = _permutations(rng, count, SYMBOLS)[:, : depth + 2]
    y = np.zeros_like(x)
    for coefficient in coefficients.T:
        y = (y * x + coefficient[:, None]) % SYMBOLS
    powers = np.tile(np.arange(depth + 1), (count, 1))
    return _Draw(_fields(COEFFICIENT, powers), _fields(x, depth, 0), y)


_GENERATORS: dict[str, Callable[[np.random.Generator, int, int], _Draw]] = {
    "noncommuting": _noncommuting,
    "binding": _binding,
    "induction": _induction,
}
FAMILIES = tuple(_GENERATORS)


def _interleave(parts: list[Integers]) -> tuple[Tensor, Tensor]:
    """Deal the parts' episodes out in turn, padding their rows. Returns values and mask."""
    shape = sum(len(part) for part in parts), max(part.shape[1] for part in parts)
    values = np.zeros(shape + parts[0].shape[2:], dtype=np.int64)
    mask = np.zeros(shape, dtype=bool)
    for turn, part in enumerate(parts):
        place = np.s_[turn :: len(parts), : part.shape[1]]
        values[place], mask[place] = part, True
    return torch.from_numpy(values), torch.from_numpy(mask)


def draw_episodes(
    rng: np.random.Generator, count: int, depth: int, families: tuple[str, ...] = FAMILIES
) -> Episodes:
    """Draw `count` episodes of one depth, taking the families in turn."""
    draws = [
        _GENERATORS[family](rng, len(range(turn, count, len(families))), depth)
        for turn, family in enumerate(families)
    ]
    descriptors, descriptor_mask = _interleave([draw.descriptors for draw in draws])
    probes, evidence_mask = _interleave([draw.probes[:, :-1] for draw in draws])
    outcomes, _ = _interleave([draw.outcomes[:, :-1] for draw in draws])
    query, _ = _interleave([draw.probes[:, -1] for draw in draws])
    label, _ = _interleave([draw.outcomes[:, -1:] for draw in draws])
    family = torch.from_numpy(np.resize([FAMILIES.index(name) for name in families], count))
    return Episodes(
        family, descriptors, descriptor_mask, probes, outcomes, evidence_mask, query, label[:, 0]
    )


def training_batches(rng: np.random.Generator, updates: int, size: int) -> Iterator[Episodes]:
    for update in range(updates):
        yield draw_episodes(rng, size, TRAINING_DEPTHS[update % len(TRAINING_DEPTHS)])


def frozen_cohorts() -> list[Cohort]:
    """The six evaluation cohorts, deeper than any training episode and the same for every seed."""
    cohorts = []
    digest = hashlib.sha256()
    for index, family in enumerate(FAMILIES):
        for depth in COHORT_DEPTHS:
            rng = np.random.default_rng(51000 + 100 * index + depth)
            episodes = draw_episodes(rng, COHORT_SIZE, depth, (family,))
            cohorts.append(Cohort(family, depth, episodes))
            for tensor in episodes:
                digest.update(tensor.numpy().astype(np.uint8).tobytes())
    # NumPy does not promise the same random stream in every release.
    if digest.hexdigest() != COHORT_SHA256:
        raise RuntimeError(
            f"The cohorts hash to {digest.hexdigest()}, not {COHORT_SHA256}: the task generators "
            "or NumPy's random stream changed. If that is intended, update COHORT_SHA256."
        )
    return cohorts


def elimination_accuracy(episodes: Episodes) -> Tensor:
    """Each episode's chance of a right answer when guessing among valid, unobserved labels.

    Where the evidence shows every valid label, the guess is among all of them.
    """
    symbols = torch.arange(SYMBOLS)
    is_binding = episodes.family == FAMILIES.index("binding")
    valid = symbols < torch.where(is_binding, episodes.query[:, 2], SYMBOLS)[:, None]
    shown = (episodes.outcomes[..., None] == symbols) & episodes.evidence_mask[..., None]
    unobserved = valid & ~shown.any(1)
    candidates = torch.where(unobserved.any(1, keepdim=True), unobserved, valid)
    return candidates.gather(1, episodes.label[:, None])[:, 0] / candidates.sum(1)
