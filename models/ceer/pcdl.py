"""The entry points of the PCDL study, which succeeds CEER on the same tasks and cohorts."""

from torch import Tensor

import ablagate

from .law import Pcdl
from .tasks import Episodes
from .training import chosen_intervention, load_parent, record_cohorts, train


def trial(t: ablagate.Trial) -> None:
    """Train one arm and score it on the frozen cohorts."""
    model = Pcdl(t.config["reader"])
    train(t, model, model)
    _evaluate(t, model)


def intervene(t: ablagate.Trial) -> None:
    """Score a trained arm again, with its evidence shuffled or its laws swapped."""
    model = Pcdl(t.config["reader"])
    load_parent(t, model)
    _evaluate(t, model)


def _evaluate(t: ablagate.Trial, model: Pcdl) -> None:
    intervention = chosen_intervention(t, "none", "shuffle", "swap_laws")

    def score(episodes: Episodes) -> dict[str, Tensor]:
        if intervention == "shuffle":
            episodes = episodes.with_shuffled_outcomes()
        prediction = model(episodes, swap_laws=intervention == "swap_laws")
        fitted = episodes.outcomes == prediction.evidence_logits.argmax(0).T
        mask = episodes.evidence_mask
        return {
            "correct": prediction.answer_logits.argmax(1) == episodes.label,
            "evidence_fitted": (fitted & mask).sum(1) / mask.sum(1),
        }

    model.eval()
    record_cohorts(t, score)
