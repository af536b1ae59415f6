"""The loss, the optimiser and the evaluation loop, which CEER and PCDL share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import ablagate

from .layers import Prediction, evidence_losses
from .tasks import Episodes, frozen_cohorts, training_batches

LEARNING_RATE = 3e-4
WEIGHT_DECAY = 0.01
MAX_GRADIENT_NORM = 1.0
EVIDENCE_WEIGHT = 0.5
WEIGHTS_FILE = "model.pt"


def loss(prediction: Prediction, episodes: Episodes) -> Tensor:
    evidence = evidence_losses(prediction.evidence_logits, episodes).sum()
    answer = cross_entropy(prediction.answer_logits, episodes.label)
    return answer + EVIDENCE_WEIGHT * evidence / episodes.evidence_mask.sum()


def updater(
    model: nn.Module, predict: Callable[[Episodes], Prediction]
) -> Callable[[Episodes], None]:
    """A function that makes one training update on a batch."""
    parameters = list(model.parameters())
    optimizer = torch.optim.AdamW(parameters, LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def update(episodes: Episodes) -> None:
        optimizer.zero_grad()
        loss(predict(episodes), episodes).backward()
        nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()

    return update


def train(t: ablagate.Trial, model: nn.Module, predict: Callable[[Episodes], Prediction]) -> None:
    """Train on fresh episodes, and save the weights for the interventions."""
    update = updater(model, predict)
    batches = training_batches(t.rng("episodes"), t.config["updates"], t.config["batch_size"])
    for episodes in t.batches(batches):
        update(episodes)
    torch.save(model.state_dict(), t.dir / WEIGHTS_FILE)


def load_parent(t: ablagate.Trial, model: nn.Module) -> None:
    if t.parent is None:
        raise ValueError("An intervention needs trained weights: give this arm `from: ARM`.")
    model.load_state_dict(torch.load(t.parent / WEIGHTS_FILE))


def chosen_intervention(t: ablagate.Trial, *known: str) -> str:
    name: str = t.config["intervention"]
    if name not in known:
        raise ValueError(f"intervention must be one of {', '.join(known)}, not {name!r}")
    return name


@torch.no_grad()
def record_cohorts(t: ablagate.Trial, score: Callable[[Episodes], dict[str, Tensor]]) -> None:
    """Record `score`'s columns for each frozen cohort, which it receives whole."""
    for family, depth, episodes in frozen_cohorts():
        items = torch.arange(len(episodes.label))
        t.record(item=items, family=family, depth=depth, **score(episodes))
