"""The entry points of the CEER study."""

from torch import Tensor

import ablagate

from .energy import Ceer
from .tasks import Episodes, elimination_accuracy
from .training import chosen_intervention, load_parent, record_cohorts, train


def trial(t: ablagate.Trial) -> None:
    """Train one arm and score it on the frozen cohorts."""
    model = Ceer(t.config["transition"], t.config["rounds"])
    train(t, model, lambda episodes: model(episodes).prediction)
    _evaluate(t, model)


def intervene(t: ablagate.Trial) -> None:
    """Score a trained arm again, with its evidence shuffled or its energy gradient zeroed."""
    model = Ceer(t.config["transition"], t.config["rounds"])
    load_parent(t, model)
    _evaluate(t, model)


def eliminate(t: ablagate.Trial) -> None:
    """The expected score of guessing a label that the evidence does not show. It learns nothing."""
    record_cohorts(t, lambda episodes: {"correct": elimination_accuracy(episodes)})


def _evaluate(t: ablagate.Trial, model: Ceer) -> None:
    intervention = chosen_intervention(t, "none", "shuffle", "zero_gradient")

    def score(episodes: Episodes) -> dict[str, Tensor]:
        if intervention == "shuffle":
            episodes = episodes.with_shuffled_outcomes()
        inference = model(episodes, zero_gradient=intervention == "zero_gradient")
        return {
            "correct": inference.prediction.answer_logits.argmax(1) == episodes.label,
            "energy_drop": model.energy_drop(inference, episodes),
            "shared_head_correct": model.shared_head_answer(inference).argmax(1) == episodes.label,
        }

    model.eval()
    record_cohorts(t, score)
