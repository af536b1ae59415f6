"""The work that every arm and both studies share: trained heads and their trajectories.

Only training questions update a head, and a trajectory involves no randomness and no right answer.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

import ablagate

from .backbone import Backbone, Continuation
from .energy import EnergyHead
from .questions import LETTERS, Prompt, load_prompts
from .trajectories import MAX_DEPTH, Floats, Trajectories

DIRECT = "\nAnswer:"
LEVEL_TWO = "\nFirst assess the situation and the options.\nAnswer:"
# Attention grows with the square of a pass's tokens, while a short pass is bound by memory.
QUESTIONS_A_PASS = 6


def train(t: ablagate.Trial) -> None:
    """One epoch on the right answers. The heads learn side by side to share the backbone's pass."""
    backbone = Backbone(t.config["backbone"], t.config["revision"])
    heads = _build_heads(backbone, t.config["head"])
    optimizers = {
        name: torch.optim.AdamW(head.parameters(), lr=t.config["learning_rate"][name])
        for name, head in heads.items()
    }
    answers: Any = [
        _continuations([prompt], DIRECT)[prompt.answer]
        for prompt in load_prompts(t.needs["questions"])
        if prompt.role == "training"
    ]
    for batch in DataLoader(answers, t.config["batch_size"], shuffle=True, collate_fn=list):
        (reading,) = backbone.read(batch)
        for name, head in heads.items():
            optimizers[name].zero_grad()
            head.loss(reading, backbone.embeddings).backward()
            torch.nn.utils.clip_grad_norm_(head.parameters(), 1.0)
            optimizers[name].step()
    weights = {name: head.state_dict() for name, head in heads.items()}
    torch.save({"shape": dict(t.config["head"]), "weights": weights}, t.dir / "heads.pt")


@torch.no_grad()
def think(t: ablagate.Trial) -> None:
    """Save each head's trajectory on every question that it was not trained on."""
    backbone = Backbone(t.config["backbone"], t.config["revision"])
    saved = torch.load(t.needs["heads"] / "heads.pt")
    heads = _build_heads(backbone, saved["shape"])
    for name, head in heads.items():
        head.eval().requires_grad_(False).load_state_dict(saved["weights"][name])
    prompts = [p for p in load_prompts(t.needs["questions"]) if p.role != "training"]
    passes = list(_score(prompts, backbone, heads))

    def gather(column: str, padding: float) -> Floats:
        return _by_question(torch.cat([p[column] for p in passes], dim=-1), prompts, padding)

    for name in heads:
        Trajectories(
            id=np.array([p.id for p in prompts]),
            task=np.array([p.task for p in prompts]),
            role=np.array([p.role for p in prompts]),
            answer=np.array([p.answer for p in prompts]),
            embedding=np.array([backbone.embed(p.text).numpy() for p in prompts], np.float64),
            scores=gather(f"{name} scores", -np.inf),
            energies=gather(f"{name} energies", np.inf),
            backbone_scores=gather("direct", -np.inf),
            level_two_scores=gather("level two", -np.inf),
        ).save(t.dir, name)


def _build_heads(backbone: Backbone, shape: Mapping[str, int]) -> dict[str, EnergyHead]:
    width = backbone.embeddings.shape[1]
    return {name: EnergyHead(width, **shape, warm=name == "warm") for name in ("warm", "cold")}


def _continuations(prompts: Sequence[Prompt], cue: str) -> list[Continuation]:
    return [(p.text + cue, " " + candidate) for p in prompts for candidate in p.candidates]


def _score(
    prompts: Sequence[Prompt], backbone: Backbone, heads: Mapping[str, EnergyHead]
) -> Iterator[dict[str, Tensor]]:
    """For each pass, named tensors whose last axis runs over all its candidate answers."""
    vocabularies = {name: head.project(backbone.embeddings) for name, head in heads.items()}
    for start in range(0, len(prompts), QUESTIONS_A_PASS):
        some = prompts[start : start + QUESTIONS_A_PASS]
        direct, level_two = backbone.read(
            _continuations(some, DIRECT), _continuations(some, LEVEL_TWO)
        )
        found = {
            "direct": direct.scores(direct.logits),
            "level two": level_two.scores(level_two.logits),
        }
        for name, head in heads.items():
            steps = [
                torch.stack([direct.scores(logits), direct.answer_means(energy)])
                for logits, energy in head.think(direct, vocabularies[name], MAX_DEPTH)
            ]
            found[f"{name} scores"], found[f"{name} energies"] = torch.stack(steps, dim=1)
        yield found


def _by_question(values: Tensor, prompts: Sequence[Prompt], padding: float) -> Floats:
    """(..., answers) to (questions, ..., choices)."""
    if not values.isfinite().all():
        raise FloatingPointError("the model gave a score or an energy that is not finite")
    table = np.full((len(prompts), *values.shape[:-1], len(LETTERS)), padding)
    for row, own in zip(table, values.split([len(p.candidates) for p in prompts], -1), strict=True):
        row[..., : own.shape[-1]] = own.numpy()
    return table
