"""What the CEER and PCDL models share: the episode encoder and the evidence loss.

Vectors are laid out (row, episode, width), where a row is a slot or a piece of evidence.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .tasks import DESCRIPTOR_TYPES, FAMILIES, MAX_ROWS, SYMBOLS, Episodes

WIDTH = 64


class Prediction(NamedTuple):
    answer_logits: Tensor  # (episode, symbol)
    evidence_logits: Tensor  # (symbol, row, episode)


class Encoder(nn.Module):
    """Probe and query vectors. Summing makes them blind to order, as in the published model."""

    def __init__(self) -> None:
        super().__init__()
        self.family = nn.Embedding(len(FAMILIES), WIDTH)
        self.value = nn.EmbeddingBag(SYMBOLS, WIDTH, mode="sum")
        self.field = nn.Embedding(3, WIDTH)
        self.descriptor_type = nn.EmbeddingBag(len(DESCRIPTOR_TYPES), WIDTH, mode="sum")
        self.descriptor_position = nn.Embedding(MAX_ROWS, WIDTH)
        self.probe_norm = nn.RMSNorm(WIDTH)
        self.query_norm = nn.RMSNorm(WIDTH)

    def forward(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        weights = mean_weights(episodes.descriptor_mask, self.field.weight.dtype)
        types, values = episodes.descriptors.unbind(-1)
        context = (
            self.family(episodes.family)
            + self.descriptor_type(types, per_sample_weights=weights)
            + self.value(values, per_sample_weights=weights)
            + weights @ self.descriptor_position.weight[: weights.shape[1]]
            + self.field.weight.sum(0)
        )
        probes = self.value(episodes.probes.transpose(0, 1).flatten(0, 1))
        return (
            self.probe_norm(context + probes.view(-1, *context.shape)),
            self.query_norm(context + self.value(episodes.query)),
        )


def mean_weights(mask: Tensor, dtype: torch.dtype) -> Tensor:
    """Weights that average each episode's unmasked rows."""
    return mask.to(dtype) / mask.sum(1, keepdim=True)


def evidence_losses(logits: Tensor, episodes: Episodes) -> Tensor:
    """Cross-entropy by (episode, row), zero where masked, for logits by (symbol, row, episode).

    Symbols come first because PyTorch's CPU softmax is many times slower along a short last axis.
    """
    chosen = logits.log_softmax(0).gather(0, episodes.outcomes.T[None])[0]
    return -chosen.T * episodes.evidence_mask
