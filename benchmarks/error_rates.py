"""How often a gate with `confidence: 95%` is wrong, by simulation.

    python benchmarks/error_rates.py [--runs N]

Every claim sits exactly on its threshold, where an error is likeliest: a pass is a false advance
and a miss is a false close. Arms share seeds and items, and each has effects of its own in both.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import stdtrit

from ablagate.evidence.arrays import Array, from_numpy
from ablagate.evidence.records import TrialEvidence
from ablagate.judging.data.frames import Frames
from ablagate.judging.data.reader import Reader
from ablagate.judging.data.selection import Selector
from ablagate.judging.gates import RANK, judge_gate
from ablagate.judging.verdict import GateResult, GateStatus
from ablagate.study import from_document
from ablagate.study.plan import Study, TrialKey

Rng = np.random.Generator
Results = dict[str, Array]
"""Each arm's results, seeds by items."""

EFFECT = 2.5
"""Power is for a true gain of this many standard errors. Knowing the variance gives 80%."""
GAIN = "a.x - b.x > 0"


def arms(
    seeds: int, items: int, seed_sd: float, names: str = "ab", *, binary: bool = False
) -> Callable[[Rng], Results]:
    """Equally good arms. `seed_sd` is in standard errors of one seed's mean."""

    def draw(rng: Rng) -> Results:
        shared = rng.normal(size=items) + rng.normal(0, 0.2, (seeds, 1))
        results = {}
        for name in names:
            own = rng.normal(0, 0.7, items) + rng.normal(0, seed_sd / items**0.5, (seeds, 1))
            score = shared + own + rng.normal(0, 0.7, (seeds, items))
            results[name] = (score > -0.7).astype(np.int8) if binary else score
        return results

    return draw


def shifted(draw: Callable[[Rng], Results], by: Array) -> Callable[[Rng], Results]:
    return lambda rng: {name: x + by * (name == "a") for name, x in draw(rng).items()}


def by_group(seeds: int, groups: int, items: int, seed_sd: float) -> Callable[[Rng], Results]:
    """Groups whose errors are independent, which is the worst case for multiplicity."""

    def draw(rng: Rng) -> Results:
        parts = [arms(seeds, items, seed_sd)(rng) for _ in range(groups)]
        return {name: np.hstack([part[name] for part in parts]) for name in "ab"}

    return draw


@dataclass
class Design:
    name: str
    draw: Callable[[Rng], Results]
    gates: list[str | dict[str, Any]]
    group: Array | None = None
    metric: Mapping[str, Any] = field(default_factory=dict)
    fresh_items: bool = False
    select: Mapping[str, Any] | None = None
    """For arm `a`. Odd and even items are its two splits."""
    errors: tuple[GateStatus, ...] = ("pass", "miss")

    def study(self) -> Study:
        sample = self.draw(np.random.default_rng(0))
        seeds = max(map(len, sample.values()))
        sure = {"confidence": "95%", **({} if seeds > 1 else {"over": "items"})}
        written = ({"require": g} if isinstance(g, str) else g for g in self.gates)
        return from_document(
            {
                "study": "simulated",
                "arms": {
                    name: {"seeds": list(range(len(x))), "role": "reference"}
                    | ({"select": self.select} if self.select and name == "a" else {})
                    for name, x in sample.items()
                },
                "metrics": {"x": {"mean": "x", **self.metric}},
                "gates": {f"g{n}": gate | sure for n, gate in enumerate(written)},
            }
        )

    def judge(self, study: Study, results: Results) -> list[GateResult]:
        evidence = {}
        for name, table in results.items():
            for seed, row in enumerate(table):
                ids = np.arange(len(row)) + seed * len(row) * self.fresh_items
                columns = {"item": ids, "x": row, "group": self.group, "split": ids % 2}
                items = pa.table({k: from_numpy(v) for k, v in columns.items() if v is not None})
                evidence[TrialKey(name, (), seed)] = TrialEvidence(items)
        selector = Selector(Reader(Frames(study, evidence)))
        return [judge_gate(selector, gate) for gate in study.gates]


def naive_bounds(gain: Array, rng: Rng) -> list[float]:
    """Lower bounds from a t test over items, a bootstrap over seeds and a t test over seeds."""
    by_item, by_seed = gain.mean(axis=0), gain.mean(axis=1)

    def t_bound(x: Array) -> float:
        return float(x.mean() - stdtrit(len(x) - 1, 0.95) * x.std(ddof=1) / len(x) ** 0.5)

    resampled = rng.choice(by_seed, (400, len(by_seed))).mean(axis=1)
    return [t_bound(by_item), float(np.quantile(resampled, 0.05)), t_bound(by_seed)]


def single_gates(runs: int) -> Iterator[str]:
    yield (
        "| Results | Seeds | Items | Seed effect | False advance | False close | Power "
        "| t over items | Bootstrap over seeds | t over seeds |"
    )
    yield "|---|--:|--:|---|--:|--:|--:|--:|--:|--:|"
    grid = [(True, s, 500, sd) for s in (2, 3, 5, 10) for sd in (0, 3)]
    grid += [(True, 3, 30, 1), (True, 10, 30, 1), (False, 3, 100, 2), (False, 10, 100, 0)]
    for number, (binary, seeds, items, seed_sd) in enumerate(grid):
        design = Design("", arms(seeds, items, seed_sd, binary=binary), [GAIN])
        study, rng = design.study(), np.random.default_rng([1, number])
        rows = []
        for _ in range(runs):
            results = design.draw(rng)
            (gate,) = design.judge(study, results)
            naive = naive_bounds(results["a"] - results["b"], rng)
            rows.append([gate.value, gate.status == "miss", gate.low, *naive])
        value, missed, *lows = np.array(rows, float).T
        wrong = [f"{np.mean(low > 0):.1%}" for low in lows]
        power = [f"{np.mean(low > -EFFECT * value.std()):.0%}" for low in lows]
        others = " | ".join(f"{w} ({p})" for w, p in zip(wrong[1:], power[1:], strict=True))
        effect = {0: "none", 1: "small"}.get(seed_sd, "large")
        yield (
            f"| {'0 or 1' if binary else 'normal'} | {seeds} | {items} | {effect} | {wrong[0]} "
            f"| {missed.mean():.1%} | {power[0]} | {others} |"
        )


def designs() -> list[Design]:
    tens, fives = np.arange(10).repeat(20), np.arange(5).repeat(20)
    sizes = np.array([60, 40, 20, 10, 10, *[4] * 10])
    passages = np.arange(len(sizes)).repeat(sizes)
    each = {"require": GAIN, "each": "group"}

    def share_kept(rng: Rng) -> Results:
        noise = arms(5, 100, 1, "abc")(rng)
        return {"a": noise["a"] + 0.1, "b": noise["b"], "c": noise["c"] + 0.4}

    def clustered(rng: Rng) -> Results:
        noise = arms(3, len(passages), 0)(rng)
        return {name: x + rng.normal(size=len(sizes))[passages] for name, x in noise.items()}

    def fresh(rng: Rng) -> Results:
        return {name: rng.normal(size=(3, 50)) + rng.normal(0, 0.1, (3, 1)) for name in "ab"}

    def share(p: float, seeds: int, items: int) -> Callable[[Rng], Results]:
        return lambda rng: {"a": (rng.random((seeds, items)) < p).astype(np.int8)}

    def heavy(seeds: int) -> Callable[[Rng], Results]:
        return lambda rng: {name: rng.standard_t(2, (seeds, 1)) for name in "ab"}

    def losses(rng: Rng) -> Results:
        return {"a": rng.exponential(size=(1, 100))}

    def frozen_control(rng: Rng) -> Results:
        return {"a": arms(5, 100, 2)(rng)["a"], "b": rng.normal(size=(1, 100))}

    best, held_out = {"max": "x", "by": "group"}, {"require": "a.x > 0", "where": {"split": 1}}
    tuned = {**best, "where": {"split": 0}}

    def candidates(seeds: int, seed_sd: float) -> Callable[[Rng], Results]:
        return lambda rng: {
            "a": rng.normal(size=200) * 0.7
            + rng.normal(size=(seeds, 200)) * 0.7
            + rng.normal(0, seed_sd, (seeds, 10))[:, tens]
        }

    most = {**each, "at_least": 3}
    five = by_group(5, 5, 20, 1)
    two_hold, two_fail = (shifted(five, by * (fives < 2)) for by in (9.0, -9.0))
    pairs: list[str | dict[str, Any]] = [
        f"{a}.x > {b}.x" for a, b in ("ab", "cd", "ef", "gh", "ij")
    ]
    lopsided, macro = (np.arange(310) < 10).astype(int), {"macro": "group"}
    return [
        Design("5 gates, 3 seeds", arms(3, 40, 2, "abcdefghij"), pairs),
        Design("Each of 10 groups, 3 seeds", by_group(3, 10, 20, 2), [each], tens),
        Design("Each of 5 groups, 10 seeds", by_group(10, 5, 20, 1), [each], fives),
        Design("3 of 5 groups; 2 truly hold", two_hold, [most], fives, errors=("pass",)),
        Design("3 of 5 groups; 2 truly fail", two_fail, [most], fives, errors=("miss",)),
        Design(
            "Beats the best of 3 controls", arms(5, 50, 1, "abcd"), ["a.x > max(b.x, c.x, d.x)"]
        ),
        Design("Best of 3 beats a control", arms(5, 50, 1, "abcd"), ["max(b.x, c.x, d.x) > a.x"]),
        Design(
            "Best of 10 controls, by `select`", candidates(5, 0.2), ["a.x < 0"], tens, select=best
        ),
        Design(
            "Best of 10 on held-out items; seeds dominate",
            candidates(5, 2),
            [held_out],
            tens,
            select=tuned,
        ),
        Design(
            "Best of 10 on held-out items; both matter",
            candidates(10, 0.8),
            [held_out],
            tens,
            select=tuned,
        ),
        Design("Band, at its edge", arms(5, 50, 1), ["0 <= a.x - b.x <= 9"]),
        Design("`abs`, at its edge", arms(5, 50, 1), ["abs(a.x - b.x + 0.5) <= 0.5"]),
        Design("Share of a noisy effect", share_kept, ["(a.x - b.x) / (c.x - b.x) <= 0.25"]),
        Design(
            "Macro mean of 10 and 300 items", arms(3, 310, 0, binary=True), [GAIN], lopsided, macro
        ),
        Design("15 clusters of 4 to 60 items", clustered, [GAIN], passages, {"cluster": "group"}),
        Design("Fresh items for each of 3 seeds", fresh, [GAIN], fresh_items=True),
        Design("A control with one seed", frozen_control, [GAIN]),
        Design("Medians of 7 heavy-tailed seeds", heavy(7), [GAIN], metric={"seeds": "median"}),
        Design("Medians of 3 heavy-tailed seeds", heavy(3), [GAIN], metric={"seeds": "median"}),
        Design("100 skewed losses against a constant", losses, ["a.x <= 1"]),
        Design("20 paired answers, one seed", arms(1, 20, 0, binary=True), [GAIN]),
        Design("95% right of 60 items, one seed", share(0.95, 1, 60), ["a.x >= 95%"]),
        Design("98% right of 100 items, 3 seeds", share(0.98, 3, 100), ["a.x >= 98%"]),
        Design("70% of 12 seeds succeed", share(0.7, 12, 1), ["a.x >= 70%"]),
    ]


def error_rates(design: Design, runs: int, seed: int) -> dict[str, float]:
    """How often the study advances (`pass`) and closes (`miss`)."""
    study, rng = design.study(), np.random.default_rng([2, seed])
    outcomes = [
        min((gate.status for gate in design.judge(study, design.draw(rng))), key=RANK.__getitem__)
        for _ in range(runs)
    ]
    return {status: outcomes.count(status) / runs for status in design.errors}


def whole_studies(runs: int) -> Iterator[str]:
    yield "| Study | False advance | False close |"
    yield "|---|--:|--:|"
    for number, design in enumerate(designs()):
        rates = error_rates(design, runs, number)
        cells = (f"{rates[status]:.1%}" if status in rates else "" for status in ("pass", "miss"))
        yield f"| {design.name} | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="simulated studies for each row")
    count = parser.parse_args().runs
    for table in (single_gates, whole_studies):
        for line in table(count):
            print(line, flush=True)
        print()
