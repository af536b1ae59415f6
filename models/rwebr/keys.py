"""Contrastive training of a key encoder, and the screen that scores its keys (stage K).

Both take an agreement matrix: at [i, j], how good j's answer would be as an answer to i.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .memory import TOP, top_weights

POSITIVES = 4
TEMPERATURE = 0.1


class KeyQuality(NamedTuple):
    """Per query, among the other members of its pool."""

    retrieved: Tensor  # agreement with the nearest key's answer
    best: Tensor  # the highest agreement on offer
    chance: Tensor  # the mean agreement
    top_weight: Tensor  # the nearest key's share of a retrieval


def contrastive_loss(keys: Tensor, agreement: Tensor) -> Tensor:
    """Supervised contrastive loss; an anchor's positives are the answers nearest its own."""
    positives = _without_self(agreement).topk(POSITIVES).indices
    log_chance = _without_self(keys @ keys.T / TEMPERATURE).log_softmax(-1)
    return -log_chance.gather(1, positives).mean()


def train_encoder(
    encoder: nn.Module, batches: Iterable[tuple[Tensor, Tensor]], rate: float
) -> None:
    """Take one step per batch of problems and their agreement matrix."""
    optimizer = torch.optim.Adam(encoder.parameters(), lr=rate, fused=True)
    for problems, agreement in batches:
        optimizer.zero_grad()
        contrastive_loss(encoder(problems), agreement).backward()
        optimizer.step()


def key_quality(keys: Tensor, agreement: Tensor, pool: int, beta: float) -> KeyQuality:
    """Split the problems into consecutive pools, and let each query the rest of its pool."""
    if pool <= TOP or len(keys) % pool:
        raise ValueError(f"pool must exceed {TOP} and divide {len(keys)} problems; got {pool}.")
    scores = []
    for start in range(0, len(keys), pool):
        members = slice(start, start + pool)
        own = agreement[members, members]
        weights, nearest = top_weights(_without_self(keys[members] @ keys[members].T), beta)
        scores.append(
            KeyQuality(
                retrieved=own.gather(1, nearest[:, :1]).flatten(),
                best=_without_self(own).amax(1),
                chance=(own.sum(1) - own.diagonal()) / (pool - 1),
                top_weight=weights[:, 0],
            )
        )
    return KeyQuality(*map(torch.cat, zip(*scores, strict=True)))


def _without_self(scores: Tensor) -> Tensor:
    itself = torch.eye(len(scores), dtype=torch.bool, device=scores.device)
    return scores.masked_fill(itself, -torch.inf)
