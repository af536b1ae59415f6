"""A keep-or-discard loop under `compare`'s gate, beside "keep if one run is better", by simulation.

    python benchmarks/keep_or_discard.py [--loops 100] [--repeats repeats.csv]

Each loop tries 100 candidates, one after another, on a loss of 3.28. Noise is normal with the
standard deviation of modded-nanogpt's repeated runs or, with `--repeats`, drawn from the residuals
of such runs in a table with the columns `method` and `val_loss`. Runs are unpaired, as there.
"""

import argparse
import csv
from collections import defaultdict
from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.evidence.records import TrialEvidence
from ablagate.judging.decide import decide
from ablagate.judging.stats.looks import with_levels
from ablagate.study import from_document
from ablagate.study.plan import TrialKey

START, NOISE, WORTHWHILE = 3.28, 0.0021, 0.002
CANDIDATES, MOST_SEEDS = 100, 10

Noise = Callable[[int], Array]

STUDY = with_levels(
    from_document(
        {
            "study": "candidate",
            "seeds": {"min": 3, "max": MOST_SEEDS},
            "arms": {"new": {}, "old": {"role": "control"}},
            "gates": {"better": {"require": "new.loss < old.loss", "worthwhile": WORTHWHILE}},
        }
    )
)


@dataclass
class Tally:
    kept: int = 0
    wrong: int = 0
    """Kept, though no better than its base."""
    missed: int = 0
    """Discarded, though worthwhile."""
    loss: float = START
    runs: int = 0

    def count(self, effect: float, keep: bool) -> None:
        self.kept += keep
        self.wrong += keep and effect >= 0
        self.missed += not keep and effect <= -WORTHWHILE
        self.loss += effect * keep


def effects(rng: np.random.Generator, useful: float) -> Array:
    """Of the others, half do nothing and half do harm. Sizes are exponential, with mean 0.004."""
    signs = rng.choice([-1, 0, 1], CANDIDATES, p=[useful, (1 - useful) / 2, (1 - useful) / 2])
    return np.asarray(signs * rng.exponential(0.004, CANDIDATES))


def one_run(candidates: Array, noise: Noise) -> Tally:
    tally, best = Tally(runs=1 + CANDIDATES), START + noise(1)[0]
    for effect in candidates:
        seen = tally.loss + effect + noise(1)[0]
        tally.count(effect, bool(seen < best))
        best = min(best, seen)
    return tally


def compared(candidates: Array, noise: Noise) -> Tally:
    """The base's runs are cached until a candidate is kept; then it gets fresh seeds."""
    tally, base, cached = Tally(), START + noise(MOST_SEEDS), 0
    for effect in candidates:
        losses = {"old": base, "new": tally.loss + effect + noise(MOST_SEEDS)}
        evidence = {
            TrialKey(arm, (), seed): TrialEvidence(logs={"loss": float(loss)})
            for arm in losses
            for seed, loss in enumerate(losses[arm])
        }
        verdict = decide(STUDY, evidence, source="table")
        seeds = len(verdict.seeds)
        tally.runs += seeds + max(seeds - cached, 0)
        cached = max(cached, seeds)
        tally.count(effect, verdict.outcome == "advance")
        if verdict.outcome == "advance":
            base, cached = tally.loss + noise(MOST_SEEDS), 0
    return tally


def residuals(path: str) -> Array:
    runs = defaultdict(list)
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            runs[row["method"]].append(float(row["val_loss"]))
    return np.concatenate([np.array(each) - np.mean(each) for each in runs.values()])


def main(loops: int, repeats: str | None) -> None:
    rng = np.random.default_rng(0)
    pool = residuals(repeats) if repeats else rng.normal(0, NOISE, 100_000)
    print(f"Noise has a standard deviation of {pool.std():.4f}. Means of {loops} loops.\n")
    print(
        "| Useful candidates | Rule | Kept | Wrong keeps | Worthwhile, missed | True loss | Runs |"
    )
    print("|---|---|--:|--:|--:|--:|--:|")
    for useful in (0.1, 0.0):
        drawn = [effects(rng, useful) for _ in range(loops)]
        for name, rule in (("One run is better", one_run), ("`compare`", compared)):
            tallies = [astuple(rule(each, lambda size: rng.choice(pool, size))) for each in drawn]
            kept, wrong, missed, loss, runs = np.mean(tallies, axis=0)
            figures = f"{kept:.1f} | {wrong:.1f} | {missed:.1f} | {loss:.4f} | {runs:.0f}"
            print(f"| {useful:.0%} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A keep-or-discard loop, by simulation.")
    parser.add_argument("--loops", type=int, default=100)
    parser.add_argument("--repeats", help="A table of repeated runs, for their noise.")
    main(**vars(parser.parse_args()))
