"""The energy of a candidate reachability matrix: a neural logic machine of depth 2 and breadth 3.

With x_ij = (adjacency_ij, state_ij, time features), each unit is a linear map and a sigmoid:

    node_i      reads the max and min over j of x_ij
    pair_ij     reads x_ij and x_ji
    triple_ijk  reads x at ij, ik, ji, jk, ki and kj
    hidden_ij   reads f_ij and f_ji, where f_ij = (node_i, pair_ij, max and min over k of triple)

The energy is the sum over ij of readout(hidden_ij) squared. In a max, an entry with a repeated
index counts as 0; in a min, as 1. Ties go to the first index.

This module computes exactly that function, and its gradient by the state, in factored form:

- Time is the same for every cell, so it only shifts each unit's bias.
- A triple's pre-activation is U_ij + V_ik + W_kj, each term a map of one pair's four inputs.
- The sigmoid is monotone, so it comes after the pooling, which is then a max-plus product of V and
  W. The min is one more such product, since min(sigmoid(z)) = 1 - sigmoid(max(-z)).
- The gradient is written out, so sampling needs no autograd and training needs it only once.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .max_plus import max_plus, route_to_winners

WIDTH = 32
TIME_FREQUENCIES = 256
INPUTS = 2  # adjacency and state
FEATURES = INPUTS + WIDTH
CPU_CHUNK = 32  # graphs at a time: more would leave the processor's cache

# (gradient, output) -> gradient * output * (1 - output), in one pass and differentiable.
_through_sigmoid: Callable[[Tensor, Tensor], Tensor] = torch.ops.aten.sigmoid_backward.default


class Reading(NamedTuple):
    """Each graph's energy, and its gradient by the state (empty if it was not asked for)."""

    energy: Tensor
    gradient: Tensor


class _Maps(NamedTuple):
    """Factored weights, each (inputs, outputs). The first five read (A, y, A', y') of two cells."""

    node: Tensor
    pair: Tensor
    u: Tensor
    v: Tensor
    w: Tensor
    # Of these outputs the first half goes to hidden_ij and the second to hidden_ji.
    from_node: Tensor
    from_pair: Tensor
    from_triple: Tensor
    hidden_bias: Tensor
    readout: Tensor
    readout_bias: Tensor


class GraphEnergy(nn.Module):
    frequencies: Tensor

    def __init__(self) -> None:
        super().__init__()
        exponents = torch.arange(TIME_FREQUENCIES) / (TIME_FREQUENCIES - 1)
        self.register_buffer("frequencies", 10_000.0**-exponents)
        self.time = nn.Sequential(
            nn.Linear(2 * TIME_FREQUENCIES, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )
        self.node = nn.Linear(2 * FEATURES, WIDTH)
        self.pair = nn.Linear(2 * FEATURES, WIDTH)
        self.triple = nn.Linear(6 * FEATURES, WIDTH)
        self.hidden = nn.Linear(8 * WIDTH, WIDTH)
        self.readout = nn.Linear(WIDTH, 1)

    def forward(
        self, adjacency: Tensor, state: Tensor, timestep: Tensor, gradient: bool = True
    ) -> Reading:
        """`timestep` has one entry per graph, or one for all of them."""
        maps, biases = self._factored(timestep)
        cells = torch.stack([adjacency, state], -1)
        size = CPU_CHUNK if cells.is_cpu else len(cells)
        energies, gradients = [], []
        for chunk in zip(cells.split(size), biases.expand(len(cells), -1).split(size), strict=True):
            units = _Units(maps, *chunk)
            energies.append(units.output.square().sum((1, 2)))
            gradients.append(units.gradient() if gradient else state[:0])
        return Reading(torch.cat(energies), torch.cat(gradients))

    def _factored(self, timestep: Tensor) -> tuple[_Maps, Tensor]:
        """The weights, and the biases of the node, pair and pooled triple units side by side."""
        angles = timestep[:, None] * self.frequencies
        time = self.time(torch.cat([angles.sin(), angles.cos()], -1))
        node, node_time = _split_inputs(self.node)
        pair, pair_time = _split_inputs(self.pair)
        triple, triple_time = _split_inputs(self.triple)

        pooled_time = torch.cat([time.clamp(min=0), time.clamp(max=1)], -1)
        node_bias = torch.addmm(self.node.bias, pooled_time, node_time.flatten(0, 1))
        pair_bias = torch.addmm(self.pair.bias, time, pair_time.sum(0))
        triple_bias = torch.addmm(self.triple.bias, time, triple_time.sum(0))

        ij, ik, ji, jk, ki, kj = torch.cat([triple, -triple], -1)
        on_node, on_pair, on_max, on_min = torch.cat(self.hidden.weight.T.chunk(2), 1).chunk(4)
        maps = _Maps(
            node=node.flatten(0, 1),
            pair=pair.flatten(0, 1),
            u=torch.cat([ij, ji]),
            v=torch.cat([ik, ki]),
            w=torch.cat([kj, jk]),
            from_node=on_node,
            from_pair=on_pair,
            from_triple=torch.cat([on_max, -on_min]),
            hidden_bias=on_min.sum(0) + F.pad(self.hidden.bias, (0, WIDTH)),
            readout=self.readout.weight[0],
            readout_bias=self.readout.bias,
        )
        return maps, torch.cat([node_bias, pair_bias, triple_bias, -triple_bias], -1)


def _split_inputs(unit: nn.Linear) -> tuple[Tensor, Tensor]:
    """A unit's weights on (adjacency, state) and on time, each as (cell, input, output)."""
    weights = unit.weight.T.contiguous().view(-1, FEATURES, WIDTH)
    return weights[:, :INPUTS], weights[:, INPUTS:]


class _Units:
    """The activations of some graphs, kept for the gradient."""

    def __init__(self, maps: _Maps, cells: Tensor, biases: Tensor) -> None:
        node_bias, pair_bias, triple_bias = biases[:, None].split([WIDTH, WIDTH, 2 * WIDTH], -1)
        self.maps = maps
        self.diagonal = torch.eye(cells.shape[1], dtype=torch.bool, device=cells.device)
        highest, self.argmax = cells.masked_fill(self.diagonal[..., None], 0).max(2)
        lowest, self.argmin = cells.masked_fill(self.diagonal[..., None], 1).min(2)
        self.node = (torch.cat([highest, lowest], -1) @ maps.node + node_bias).sigmoid_()

        pairs = torch.cat([cells, cells.transpose(1, 2)], -1)
        self.pair = (pairs @ maps.pair).add_(pair_bias[:, None]).sigmoid_()
        best, self.winner = max_plus(pairs @ maps.v, pairs @ maps.w)
        self.triple = best.add_(pairs @ maps.u).add_(triple_bias[:, None]).sigmoid_()

        both = (self.triple @ maps.from_triple).add_(self.pair @ maps.from_pair)
        both += (self.node @ maps.from_node + maps.hidden_bias)[:, :, None]
        own, mirrored = both.chunk(2, -1)
        self.hidden = (own + mirrored.transpose(1, 2)).sigmoid_()
        self.output = self.hidden @ maps.readout + maps.readout_bias

    def gradient(self) -> Tensor:
        """The chain rule through `__init__`, last line first."""
        maps = self.maps
        hidden = _through_sigmoid(2 * self.output[..., None] * maps.readout, self.hidden)
        both = torch.cat([hidden, hidden.transpose(1, 2)], -1)
        triple = _through_sigmoid(F.linear(both, maps.from_triple), self.triple)
        pair = _through_sigmoid(F.linear(both, maps.from_pair), self.pair)
        node = _through_sigmoid(F.linear(both.sum(2), maps.from_node), self.node)

        v, w = route_to_winners(triple, self.winner)
        pairs = _to_state(pair, maps.pair) + _to_state(triple, maps.u)
        own, mirrored = (pairs + _to_state(v, maps.v) + _to_state(w, maps.w)).unbind(-1)
        extremes = torch.cat([self.argmax[..., 1:], self.argmin[..., 1:]], -1)
        pooled = torch.zeros_like(own).scatter_add_(2, extremes, _to_state(node, maps.node))
        return own + mirrored.mT + pooled.masked_fill(self.diagonal, 0)


def _to_state(gradient: Tensor, weights: Tensor) -> Tensor:
    """Carry a gradient back through a map of (A, y, A', y') to y and y'."""
    return F.linear(gradient, weights[1::2])
