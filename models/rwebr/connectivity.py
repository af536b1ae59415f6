"""The trials of the connectivity study: three shared steps, then the arms.

Every arm samples from the same frozen backbone on the same validation graphs. At one seed all
draw the same sampler noise, so warm arms differ only in the values that they start from.
"""

from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

import ablagate

from . import diffusion
from .backbone import Recipe, train_backbone
from .encoders import GraphEncoder
from .energy import GraphEnergy
from .graphs import Graphs, cell_agreement, fresh_graphs, validation_graphs
from .keys import key_quality, train_encoder
from .memory import Memory

THRESHOLDS = torch.arange(-50, 51, dtype=torch.float64) / 50


def backbone(t: ablagate.Trial) -> None:
    recipe = Recipe(**t.config["recipe"])
    energy = GraphEnergy().to(t.config["device"])
    batches = t.batches(_training(t, recipe.steps, recipe.batch_size))
    train_backbone(energy, batches, recipe, t.generator("noise"))
    torch.save(energy.state_dict(), t.dir / "energy.pt")


def encoder(t: ablagate.Trial) -> None:
    """Train the key encoder, screen it, and key the memory's graphs and the validation graphs."""
    device = t.config["device"]
    network = GraphEncoder().to(device)
    batches = (
        (adjacency.to(device), cell_agreement(reachability.to(device)))
        for adjacency, reachability in _training(t, t.config["steps"], t.config["batch_size"])
    )
    train_encoder(network, t.batches(batches), t.config["rate"])

    validation = _validation(t)
    stored = fresh_graphs(t.config["graphs"], t.config["memory_size"], t.rng("memory"))
    network.eval()
    with torch.no_grad():
        queries, keys = (network(each.adjacency.to(device)).cpu() for each in (validation, stored))
    torch.save({"queries": queries, "keys": keys, **stored._asdict()}, t.dir / "memory.pt")

    agreement = cell_agreement(validation.reachability)
    quality = key_quality(queries, agreement, t.config["pool"], t.config["beta"])
    t.record(item=torch.arange(len(queries)), **quality._asdict())


def predictions(t: ablagate.Trial) -> None:
    """Write the deployable memory's values: a cold sample for each of its graphs."""
    adjacency = _load(t, t.needs["encoder"] / "memory.pt")["adjacency"]
    noise = diffusion.normal_like(adjacency, t.generator("writes"))
    sample = diffusion.sample_cold(_backbone(t), adjacency, noise)
    torch.save({"values": sample.values}, t.dir / "predictions.pt")


def cold(t: ablagate.Trial) -> None:
    adjacency, reachability = _validation(t)
    adjacency = adjacency.to(t.config["device"])
    noise = diffusion.normal_like(adjacency, t.generator("sampler"))
    sample = diffusion.sample_cold(_backbone(t), adjacency, noise)
    _record(t, sample.values >= 0, reachability)
    t.log(passes=sample.passes)
    torch.save({"values": sample.values}, t.dir / "cold.pt")


def thresholds(t: ablagate.Trial) -> None:
    """Score the cold samples again at each decision threshold."""
    values, reachability = _load(t, t.needs["cold"] / "cold.pt")["values"], _validation(t)[1]
    for threshold in THRESHOLDS.tolist():
        _record(t, values >= threshold, reachability, threshold=threshold)


def warm(t: ablagate.Trial) -> None:
    """Start from what the memory returns, with the config's `values` stored in it."""
    stored = _load(t, t.needs["encoder"] / "memory.pt")
    start = _memory(t, stored).retrieve(stored["queries"], t.config["beta"])
    t.log(passes=_refine(t, _backbone(t), _validation(t), start))


def constant(t: ablagate.Trial) -> None:
    """Start from each of the config's `constants` in every cell."""
    energy, graphs = _backbone(t), _validation(t)
    for value in map(float, t.config["constants"]):
        start = torch.full_like(graphs.adjacency, value, device=t.config["device"])
        _refine(t, energy, graphs, start, constant=value)


def _memory(t: ablagate.Trial, stored: dict[str, Tensor]) -> Memory:
    keys, gold, queries = stored["keys"], stored["reachability"], stored["queries"]
    generator, per_query = t.generator("values"), (len(queries), *gold.shape[1:])
    match t.config["values"]:
        case "gold":
            return Memory(keys, gold)
        case "predicted":
            return Memory(keys, _load(t, t.needs["predictions"] / "predictions.pt")["values"])
        case "shuffled":
            return Memory(keys, gold[torch.randperm(len(gold), generator=generator)])
        # A random value is stored under each query's own key, so a query mostly retrieves its own.
        case "uniform":
            return Memory(queries, 2 * torch.rand(per_query, generator=generator).to(gold) - 1)
        case "normal":
            return Memory(queries, torch.randn(per_query, generator=generator).to(gold))
        case other:
            choices = "gold, predicted, shuffled, uniform, normal"
            raise ValueError(f"Unknown values {other!r}. Choose one of: {choices}.")


def _refine(
    t: ablagate.Trial, energy: GraphEnergy, graphs: Graphs, start: Tensor, **labels: float
) -> int:
    """Run the config's warm-start option from `start`, record the result and return its passes."""
    adjacency = graphs.adjacency.to(start)
    match t.config["option"]:
        case "A":
            sample = diffusion.sample_option_a(energy, adjacency, start, t.config["refine_steps"])
        case "B":
            noise = diffusion.normal_like(start, t.generator("sampler"))
            sample = diffusion.sample_option_b(energy, adjacency, start, noise, t.config["inject"])
        case other:
            raise ValueError(f"Unknown option {other!r}. Choose A or B.")
    _record(t, sample.values >= 0, graphs.reachability, **labels)
    return sample.passes


def _record(t: ablagate.Trial, predicted: Tensor, reachability: Tensor, **labels: float) -> None:
    predicted, linked = predicted.cpu(), reachability > 0
    cells = {
        "positives": linked,
        "negatives": ~linked,
        "true_positives": linked & predicted,
        "true_negatives": ~linked & ~predicted,
    }
    counts = {name: mask.sum((1, 2), dtype=torch.int16) for name, mask in cells.items()}
    t.record(item=torch.arange(len(linked)), **counts, **labels)


def _training(t: ablagate.Trial, steps: int, batch_size: int) -> Iterator[Graphs]:
    rng = t.rng("training")
    return (fresh_graphs(t.config["graphs"], batch_size, rng) for _ in range(steps))


def _validation(t: ablagate.Trial) -> Graphs:
    config = t.config
    return validation_graphs(
        config["graphs"], config["validation_graphs"], config["validation_seed"]
    )


def _backbone(t: ablagate.Trial) -> GraphEnergy:
    if t.parent is None:
        raise ValueError("This trial samples from the backbone. Give it `from: backbone`.")
    energy = GraphEnergy().to(t.config["device"])
    energy.load_state_dict(_load(t, t.parent / "energy.pt"))
    return energy.eval()


def _load(t: ablagate.Trial, file: Path) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = torch.load(file, map_location=t.config["device"])
    return tensors
