"""The max-plus matrix product, per graph and channel, without a tensor over all three indices."""

from typing import Any

import torch
from torch import Tensor

INDEX_BITS = 4
MOST_NODES = 2**INDEX_BITS


def max_plus(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The max of left[i, k] + right[k, j] over k other than i and j, and the first k to reach it.

    Tensors are (graphs, nodes, nodes, channels). Where i equals j the result is minus infinity.
    It is accurate to the floating-point precision of the largest entry.
    """
    if not 3 <= left.shape[1] <= MOST_NODES:
        raise ValueError(f"Graphs need 3 to {MOST_NODES} nodes; got {left.shape[1]}.")
    best, winner = _MaxPlus.apply(left, right)  # type: ignore[no-untyped-call]
    return best, winner


def route_to_winners(gradient: Tensor, winner: Tensor) -> tuple[Tensor, Tensor]:
    """Turn a gradient on the product into gradients on its left and right factors."""
    return (
        torch.zeros_like(gradient).scatter_add_(2, winner, gradient),
        torch.zeros_like(gradient).scatter_add_(1, winner, gradient),
    )


class _MaxPlus(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        # `maximum` is vectorised on a CPU and `argmax` is not. So the terms become fixed-point
        # integers whose lowest bits hold k, reversed to send ties to the first: the largest sum
        # then names its own k.
        nodes, index_mask = left.shape[1], MOST_NODES - 1
        integer = torch.int64 if left.dtype == torch.float64 else torch.int32
        excluded = torch.iinfo(integer).min // 2  # two of them add up without overflow
        largest = torch.stack([*left.aminmax(), *right.aminmax()]).abs().max().clamp(min=1)
        scale = -excluded // 4 / largest
        rows, columns = ((x * scale).to(integer).bitwise_and_(~index_mask) for x in (left, right))
        rows.diagonal(0, 1, 2).fill_(excluded)
        columns.diagonal(0, 1, 2).fill_(excluded)
        rows += index_mask - torch.arange(nodes, dtype=integer, device=left.device)[:, None]

        sums = zip(rows.split(1, 2), columns.split(1, 1), strict=True)
        tagged = torch.add(*next(sums))
        candidate = torch.empty_like(tagged)
        for row, column in sums:
            torch.maximum(tagged, torch.add(row, column, out=candidate), out=tagged)

        best = tagged.to(left.dtype).div_(scale)
        best.diagonal(0, 1, 2).fill_(-torch.inf)
        winner = tagged.bitwise_not_().bitwise_and_(index_mask).long()
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(winner)
        return best, winner

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        return route_to_winners(gradients[0], *ctx.saved_tensors)
