"""A write-once modern Hopfield memory: a softmax over the nearest keys blends their values."""

from typing import NamedTuple

import torch
from torch import Tensor

TOP = 8


class Memory(NamedTuple):
    """Unit keys (entries, key size) and their values (entries, ...)."""

    keys: Tensor
    values: Tensor

    def retrieve(self, queries: Tensor, beta: float) -> Tensor:
        weights, entries = top_weights(queries @ self.keys.T, beta)
        return torch.einsum("qk,qk...->q...", weights, self.values[entries])


def top_weights(cosines: Tensor, beta: float) -> tuple[Tensor, Tensor]:
    """Per row: the weights of the nearest entries, largest first, and their columns."""
    nearest, entries = cosines.topk(TOP)
    return (beta * nearest).softmax(-1), entries
