"""Random undirected graphs and their all-pairs reachability, both as matrices of -1 and +1."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

NODES = 12
DENSITY = 0.2
MOST_NEIGHBOURS = int(NODES * DENSITY)


class Graphs(NamedTuple):
    """Two tensors of shape (graphs, NODES, NODES). A node reaches itself and has no self-loop."""

    adjacency: Tensor
    reachability: Tensor


def fresh_graphs(kind: str, count: int, rng: np.random.Generator) -> Graphs:
    if kind not in GENERATORS:
        raise ValueError(f"Unknown graphs {kind!r}. Choose one of: {', '.join(GENERATORS)}.")
    return _solved(GENERATORS[kind](count, rng))


def validation_graphs(kind: str, count: int, seed: int) -> Graphs:
    """The fixed evaluation set. A smaller `count` gives the first graphs of a larger one."""
    if kind != "nearest":
        return fresh_graphs(kind, count, np.random.default_rng(seed))
    # The legacy generator, drawn graph by graph, gives the set its published class prior.
    legacy = np.random.RandomState(seed)
    draws = [
        (legacy.uniform(size=(NODES, 2)), 1 + legacy.randint(MOST_NEIGHBOURS, size=NODES))
        for _ in range(count)
    ]
    points, neighbours = (np.stack(column) for column in zip(*draws, strict=True))
    return _solved(_link_nearest(points, neighbours))


def cell_agreement(reachability: Tensor) -> Tensor:
    """At [i, j]: the share of cells in which the answers for graphs i and j agree."""
    cells = reachability.flatten(1)
    return (1 + cells @ cells.T / cells.shape[1]) / 2


def _nearest_neighbour(count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    points = rng.uniform(size=(count, NODES, 2))
    return _link_nearest(points, 1 + rng.integers(MOST_NEIGHBOURS, size=(count, NODES)))


def _link_nearest(points: NDArray[np.float64], neighbours: NDArray[np.int64]) -> NDArray[np.bool_]:
    distance = np.square(points[:, :, None] - points[:, None]).sum(-1)
    rank = distance.argsort(-1).argsort(-1)  # rank 0 is the point itself
    links: NDArray[np.bool_] = (rank > 0) & (rank <= neighbours[:, :, None])
    return links


def _erdos_renyi(count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    return np.triu(rng.uniform(size=(count, NODES, NODES)) < DENSITY, k=1)


def _solved(links: NDArray[np.bool_]) -> Graphs:
    directed = torch.from_numpy(links)
    edges = (directed | directed.mT).float()
    reached = edges + torch.eye(NODES)
    for _ in range(NODES.bit_length()):  # each squaring doubles the longest path covered
        reached = (reached @ reached).clamp(max=1)
    return Graphs(2 * edges - 1, 2 * reached - 1)


GENERATORS: dict[str, Callable[[int, np.random.Generator], NDArray[np.bool_]]] = {
    "nearest": _nearest_neighbour,
    "erdos_renyi": _erdos_renyi,
}
