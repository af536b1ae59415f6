"""The five-arm ablation of a retrieval warm start, on a toy: heat spreading along a rod.

To study your own system, replace the four functions under "Your system" and keep the rest.
Every tensor has one row per problem.
"""

import torch
from torch import Tensor

import ablagate

# Your system

CELLS = 32
HEATERS = (-100 * (torch.linspace(0, 1, CELLS) - torch.tensor([[0.2], [0.5], [0.8]])) ** 2).exp()
SPREAD = 0.49 * (torch.ones(CELLS - 1).diag(1) + torch.ones(CELLS - 1).diag(-1))


def draw(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Problems and their true answers: three heaters, and the temperatures that they settle at."""
    problems = (0.08 * torch.rand(count, 3, generator=generator) - 0.02) @ HEATERS
    return problems, problems @ (torch.eye(CELLS) - SPREAD).inverse()


def retrieve(queries: Tensor, stored: Tensor, values: Tensor) -> Tensor:
    """For each query, the value kept beside the most similar stored problem."""
    distances = stored.square().sum(1) - 2 * queries @ stored.T
    return values[distances.argmin(1)]


def solve(problems: Tensor, start: Tensor | None, steps: int) -> Tensor:
    """Refine `start` for some steps. None is the solver's own cold start."""
    answers = torch.zeros_like(problems) if start is None else start
    for _ in range(steps):
        answers = answers @ SPREAD + problems
    return answers


def score(answers: Tensor, truths: Tensor) -> Tensor:
    """From 0 to 1 for each problem: here, the share of cells that are close enough."""
    return ((answers - truths).abs() < 0.05).float().mean(1)


# The method


def fill_memory(t: ablagate.Trial) -> None:
    """Once per seed: store some problems, their true answers and the solver's own."""
    stored, truths = draw(t.config["size"], t.generator("memory"))
    torch.save((stored, truths, solve(stored, None, t.config["steps"])), t.dir / "memory.pt")


def trial(t: ablagate.Trial) -> None:
    """Every arm solves the same queries. Warm arms differ only in what the memory holds."""
    queries, truths = draw(t.config["queries"], t.generator("queries"))
    start = None if t.config["values"] == "none" else retrieve(queries, *memory(t))
    answers = solve(queries, start, t.config["steps"])
    t.record(item=torch.arange(len(queries)), score=score(answers, truths))
    t.log(steps=t.config["steps"])


def memory(t: ablagate.Trial) -> tuple[Tensor, Tensor]:
    stored, truths, own = torch.load(t.needs["memory"] / "memory.pt")
    chance = t.generator("values")
    match t.config["values"]:
        case "truths":
            return stored, truths
        case "own":
            return stored, own
        case "shuffled":
            return stored, truths[torch.randperm(len(truths), generator=chance)]
        case "random":
            return stored, truths.clone().uniform_(truths.min(), truths.max(), generator=chance)
        case "constant":
            return stored, torch.full_like(truths, t.config["constant"])
        case other:
            raise ValueError(f"Unknown values {other!r}.")
