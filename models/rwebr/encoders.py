"""Encoders from a problem to its retrieval key, a unit vector."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .graphs import NODES
from .sudoku_boards import CELLS, SIDE


class GraphEncoder(nn.Module):
    """A three-layer graph isomorphism network (GIN) that keeps the nodes' labels.

    A retrieved answer helps only if its rows and columns line up with the query's. So each node
    starts from an embedding of its label, and the readout joins nodes in label order: a sum over
    anonymous nodes would give every relabelling of a graph the same key.
    """

    def __init__(self, nodes: int = NODES, width: int = 64, key_size: int = 128) -> None:
        super().__init__()
        self.labels = nn.Parameter(torch.randn(nodes, width))
        self.epsilons = nn.Parameter(torch.zeros(3))
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
            for _ in self.epsilons
        )
        self.readout = nn.Linear(nodes * width, key_size)

    def forward(self, adjacency: Tensor) -> Tensor:
        edges = (adjacency + 1) / 2
        itself = torch.eye(len(self.labels), device=edges.device)
        features = self.labels.expand(len(edges), -1, -1)
        for epsilon, layer in zip(self.epsilons, self.layers, strict=True):
            features = layer((edges + (1 + epsilon) * itself) @ features)
        return F.normalize(self.readout(features.flatten(1)))


class SudokuEncoder(nn.Module):
    """Three residual blocks and a head that keeps each cell's position: 593,024 parameters."""

    def __init__(self, width: int = 32, key_size: int = 192) -> None:
        super().__init__()
        self.stem = nn.Conv2d(SIDE, width, 3, padding=1)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1),
            )
            for _ in range(3)
        )
        self.head = nn.Sequential(
            nn.Linear(CELLS * width, key_size), nn.ReLU(), nn.Linear(key_size, key_size)
        )

    def forward(self, puzzles: Tensor) -> Tensor:
        features = self.stem(puzzles.permute(0, 3, 1, 2)).relu()
        for block in self.blocks:
            features = (features + block(features)).relu()
        return F.normalize(self.head(features.permute(0, 2, 3, 1).flatten(1)))
