"""Multi-head attention, arranged for a handful of tokens.

Each class has the parameters and the output of `nn.MultiheadAttention`. At these sizes the four
projections cost more than attention itself, so each method applies them to as few vectors as
it can. Vectors are laid out (row, episode, width) and masks (episode, row). No softmax runs along
the last axis, where PyTorch's CPU kernel is many times slower on so few values.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from .layers import WIDTH

HEADS = 4
HEAD_WIDTH = WIDTH // HEADS


class _Projections(NamedTuple):
    query: Tensor
    key: Tensor
    value: Tensor
    output: Tensor
    query_bias: Tensor
    output_bias: Tensor


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.in_proj_weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(3 * WIDTH, WIDTH)))
        self.in_proj_bias = nn.Parameter(torch.zeros(3 * WIDTH))
        self.out_proj = nn.Linear(WIDTH, WIDTH)
        nn.init.zeros_(self.out_proj.bias)

    def _projections(self) -> _Projections:
        query, key, value = self.in_proj_weight.chunk(3)
        # A softmax ignores what all keys share, and passes on what all values share. So the key
        # bias drops out, and the value bias joins the output's.
        query_bias, _, value_bias = self.in_proj_bias.chunk(3)
        output = self.out_proj.weight
        output_bias = linear(value_bias, output, self.out_proj.bias)
        return _Projections(query, key * HEAD_WIDTH**-0.5, value, output, query_bias, output_bias)


def _through_heads(vectors: Tensor, weight: Tensor) -> Tensor:
    """Multiply each head's part of every vector by that head's rows: (head, vector, column)."""
    parts = vectors.view(-1, HEADS, HEAD_WIDTH).transpose(0, 1)
    return parts @ weight.reshape(HEADS, HEAD_WIDTH, -1)


def _by_head(vectors: Tensor) -> Tensor:
    """(episode x head, row, head width), without a copy."""
    return vectors.view(len(vectors), -1, HEAD_WIDTH).transpose(0, 1)


class Memory(NamedTuple):
    keys: Tensor
    values: Tensor
    padding: Tensor | None  # added to the scores


class SlotAttention(_Attention):
    """Slots attend to tokens, which `remember` projects once for any number of rounds."""

    def remember(self, tokens: Tensor, mask: Tensor | None = None) -> Memory:
        weights = self._projections()
        keys, values = linear(tokens, weights.key), linear(tokens, weights.value)
        padding = None
        if mask is not None:
            padding = mask.T.repeat_interleave(HEADS, 1)[..., None].to(tokens.dtype).log()
        return Memory(_by_head(keys), _by_head(values), padding)

    def forward(self, slots: Tensor, memory: Memory) -> Tensor:
        weights = self._projections()
        queries = _by_head(linear(slots, weights.query, weights.query_bias))
        scores = torch.bmm(memory.keys, queries.mT).transpose(0, 1).contiguous()
        if memory.padding is not None:
            scores = scores + memory.padding
        mixed = torch.bmm(scores.softmax(0).permute(1, 2, 0), memory.values)
        return linear(mixed.transpose(0, 1).reshape_as(slots), weights.output, weights.output_bias)

    def within_sum(self, seeds: Tensor, shift: Tensor) -> Tensor:
        """Self-attention of `seeds[:, None] + shift`, for seeds by slot and a shift by episode.

        The shift acts on keys and values like a bias, so all episodes attend to the same seeds.
        """
        weights = self._projections()
        projected = linear(seeds, weights.key)
        keys = _through_heads(projected, weights.query).flatten(0, 1)
        score_bias = _through_heads(projected, weights.query_bias).flatten(0, 1)
        values = _through_heads(linear(seeds, weights.value), weights.output.T).flatten(0, 1)
        scores = (keys @ seeds.T + score_bias)[..., None] + (keys @ shift.T)[:, None]
        shares = scores.view(HEADS, len(seeds), -1).softmax(1).flatten(0, 1)
        shared = linear(shift, weights.output @ weights.value, weights.output_bias)
        return (shares.T @ values).view(-1, *shift.shape) + shared


class QueryAttention(_Attention):
    """One query an episode attends to tokens, which are never projected."""

    def forward(self, query: Tensor, tokens: Tensor, mask: Tensor | None = None) -> Tensor:
        weights = self._projections()
        queries = _through_heads(linear(query, weights.query, weights.query_bias), weights.key)
        tokens = tokens.transpose(0, 1)
        scores = tokens @ queries.permute(1, 2, 0)
        if mask is not None:
            scores = scores.masked_fill(~mask[..., None], -torch.inf)
        mixed = scores.transpose(0, 1).softmax(0).permute(1, 2, 0) @ tokens
        values = mixed.transpose(0, 1) @ weights.value.view(HEADS, HEAD_WIDTH, WIDTH).mT
        return linear(values.transpose(0, 1).flatten(1), weights.output, weights.output_bias)
