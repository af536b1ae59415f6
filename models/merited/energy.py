"""An energy-based transformer block over a frozen backbone's states.

Each site holds candidate logits y, zero at first. A thinking step sets p = softmax(y) and then
y = p - step_size * dE/dp, and training differentiates through that gradient. A candidate sees its
own prefix and itself, never another candidate or the token that it predicts.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from .backbone import Reading

TRAINED_STEPS = 2


class EnergyHead(nn.Module):
    """A warm head adds the backbone's expected negative logit to the energy, and so starts as the
    backbone. A cold head has only its own block."""

    def __init__(self, backbone_width: int, width: int, heads: int, warm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.warm = warm
        self.context = nn.Sequential(nn.LayerNorm(backbone_width), nn.Linear(backbone_width, width))
        self.project = nn.Linear(backbone_width, width, bias=False)
        self.landscape = nn.Parameter(torch.zeros(TRAINED_STEPS, width))
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.readout = nn.Sequential(nn.LayerNorm(width), last := nn.Linear(width, 1, bias=False))
        self.step_size = nn.Parameter(torch.ones(()))
        if warm:
            nn.init.zeros_(last.weight)

    def forward(self, p: Tensor, reading: Reading, vocabulary: Tensor, step: int) -> Tensor:
        """Each site's energy. `vocabulary` is `project` of the backbone's embeddings: projecting
        them first makes a step several times cheaper than embedding p at the backbone's width."""
        context = self.context(reading.states)
        x = p @ vocabulary + context[reading.last] + self.landscape[min(step, TRAINED_STEPS - 1)]
        x = x + self._attend(self.norm(x), self.norm(context), reading.visible)
        energy: Tensor = self.readout(x + self.feed_forward(x)).squeeze(-1)
        return energy - (p * reading.logits).sum(-1) if self.warm else energy

    def think(
        self, reading: Reading, vocabulary: Tensor, steps: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """After each step: the refined logits, and the energy that the step descended."""
        logits = torch.zeros_like(reading.logits)
        for step in range(steps):
            p = logits.detach().softmax(-1).requires_grad_()
            with torch.enable_grad():
                energy = self(p, reading, vocabulary, step)
                (slope,) = torch.autograd.grad(energy.sum(), p, create_graph=self.training)
            logits = p.detach() - self.step_size * slope
            yield logits, energy.detach()

    def loss(self, reading: Reading, embeddings: Tensor) -> Tensor:
        """Cross-entropy of the answer tokens, averaged over the trained steps."""
        steps = self.think(reading, self.project(embeddings), TRAINED_STEPS)
        return -torch.stack([reading.token_log_probabilities(y) for y, _ in steps]).mean()

    def _attend(self, candidates: Tensor, context: Tensor, visible: Tensor) -> Tensor:
        # Written out, since the fused attention kernels have no second derivative.
        sources = torch.cat([context, candidates])
        allowed = torch.cat([visible, torch.eye(len(candidates), dtype=torch.bool)], dim=1)
        query, key, value = (
            x.unflatten(-1, (self.heads, -1)).transpose(0, 1)
            for x in (self.query(candidates), self.key(sources), self.value(sources))
        )
        affinity = (query @ key.mT / math.sqrt(query.shape[-1])).masked_fill(~allowed, -math.inf)
        mixed: Tensor = self.mix((affinity.softmax(-1) @ value).transpose(0, 1).flatten(1))
        return mixed
