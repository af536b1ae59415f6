"""The seeds that a decision takes, and how often it is wrong.

    python benchmarks/sequential.py [--runs N] [--real TABLE] [--only PART]

Every study is `a.x > b.x` with `seeds: {min: 3, max: 20}`, and `worthwhile` is one standard
deviation of the difference at one seed. TABLE has repeated runs of unchanged scripts, in the
columns `method` and `val_loss`.
"""

import argparse
import csv
import json
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import stats

import ablagate
from ablagate.evidence.arrays import Array, from_numpy
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.decide import decide
from ablagate.study import from_document
from ablagate.study.plan import Study, TrialKey

Rng = np.random.Generator
Draw = Callable[[Rng], tuple[Array, Array]]
"""Two equally good arms: 20 seeds, or 20 seeds by items."""
Method = Callable[[Array, Array], tuple[str, int]]
"""The outcome, and the seeds that it took."""
SEEDS = 20


def study(worthwhile: float | None, **keys: Any) -> Study:
    gate = {"require": "a.x > b.x", "worthwhile": worthwhile}
    seeds = {"min": 3, "max": SEEDS}
    return from_document(
        {"study": "s", "arms": ["a", "b"], "seeds": seeds, "gates": {"g": gate}} | keys
    )


def evidence(**arms: Array) -> Evidence:
    def trial(x: Array) -> TrialEvidence:
        if not x.ndim:
            return TrialEvidence(logs={"x": float(x)})
        return TrialEvidence(pa.table({"item": from_numpy(np.arange(len(x))), "x": from_numpy(x)}))

    return {TrialKey(arm, (), seed): trial(x) for arm in arms for seed, x in enumerate(arms[arm])}


def ours(plan: Study) -> Method:
    def method(a: Array, b: Array) -> tuple[str, int]:
        verdict = decide(plan, evidence(a=a, b=b), source="table")
        return verdict.outcome, len(verdict.seeds)

    return method


def fixed(a: Array, b: Array) -> tuple[str, int]:
    """The fewest seeds at which a t test has both errors at 5% or less: 13."""
    better = stats.ttest_rel(a[:13], b[:13], alternative="greater").pvalue < 0.05
    return "advance" if better else "close", 13


def adastop(a: Array, b: Array) -> tuple[str, int]:
    """Five looks of four seeds, at the level that gives it our rate of false advances."""
    from adastop import MultipleAgentsComparator

    comparator = MultipleAgentsComparator(n=4, K=5, B=1000, alpha=0.05, seed=0)
    for seeds in range(4, SEEDS + 1, 4):
        comparator.partial_compare({"a": a[:seeds], "b": b[:seeds]}, verbose=False)
        if comparator.is_finished:
            break
    return "advance" if "larger" in comparator.decisions.values() else "close", seeds


def rates(method: Method, draw: Draw, effect: float, runs: int) -> tuple[float, float, float]:
    """The chances of an advance and of a close, and the mean number of seeds."""
    rng = np.random.default_rng(13)
    pairs = (draw(rng) for _ in range(runs))
    outcomes, seeds = zip(*(method(a + effect, b) for a, b in pairs), strict=True)
    return outcomes.count("advance") / runs, outcomes.count("close") / runs, float(np.mean(seeds))


def normal(rng: Rng) -> tuple[Array, Array]:
    a, b = rng.normal(0, 0.5**0.5, (2, SEEDS))
    return a, b


def seeds_table(runs: int, real: str | None) -> Iterator[str]:
    yield (
        "| Design | Seeds at -1 | 0 | 1 | 2 | Mean "
        "| False advance | False close | Right at 0 | at 1 |"
    )
    yield "|---" + "|--:" * 9 + "|"
    methods = {"ablagate": ours(study(1)), "Fixed t test": fixed, "AdaStop": adastop}
    for name, method in methods.items():
        count = runs // 5 if method is adastop else runs
        worse, none, worthy, double = (rates(method, normal, e, count) for e in (-1, 0, 1, 2))
        seeds = [each[2] for each in (worse, none, worthy, double)]
        cells = [f"{each:.1f}" for each in (*seeds, np.mean(seeds))]
        cells += [f"{each:.1%}" for each in (none[0], worthy[1], none[1], worthy[0])]
        yield f"| {name} | {' | '.join(cells)} |"


def designs(real: str | None) -> Iterator[tuple[str, Draw, dict[str, Any]]]:
    def items(binary: bool) -> Draw:
        def draw(rng: Rng) -> tuple[Array, Array]:
            own = rng.normal(0, 0.2, (2, 1, 200)) + rng.normal(0, 0.1, (2, SEEDS, 1))
            a, b = rng.normal(size=200) + own + rng.normal(0, 0.7, (2, SEEDS, 200))
            return ((a > 0) * 1.0, (b > 0) * 1.0) if binary else (a, b)

        return draw

    def of(sample: Callable[[Rng], Array]) -> Draw:
        return lambda rng: (sample(rng), sample(rng))

    unpaired = {"paired": False}
    yield "Normal", normal, {}
    yield "Heavy tails (t with 3 degrees)", of(lambda rng: rng.standard_t(3, SEEDS)), {}
    yield "Skewed (exponential)", of(lambda rng: rng.exponential(size=SEEDS)), {}
    yield "200 items, normal", items(False), {}
    yield "200 items, 0 or 1", items(True), {}
    yield "Unpaired", normal, unpaired
    yield (
        "Unpaired, spreads 1 to 4",
        lambda r: (r.normal(size=SEEDS), r.normal(0, 4, SEEDS)),
        unpaired,
    )
    losses: dict[str, list[float]] = {}
    if real:
        with open(real, newline="") as file:
            for row in csv.DictReader(file):
                losses.setdefault(row["method"], []).append(float(row["val_loss"]))
    for name, found in losses.items():
        draw = of(lambda rng, found=found: rng.choice(found, SEEDS))
        yield f"Real runs: {name}", draw, {}
        yield f"Real runs: {name}, unpaired", draw, unpaired


def errors_table(runs: int, real: str | None) -> Iterator[str]:
    yield "| Results | False advance | False close | Right at 0 | at 1 | Seeds at 0 | at 1 |"
    yield "|---" + "|--:" * 6 + "|"
    for name, draw, keys in designs(real):
        rng = np.random.default_rng(0)
        gaps = [np.subtract(*draw(rng)).reshape(SEEDS, -1).mean(axis=1) for _ in range(500)]
        worthwhile = float(f"{np.std(gaps):.4g}")
        method = ours(study(worthwhile, **keys))
        none, worthy = (rates(method, draw, effect, runs) for effect in (0, worthwhile))
        cells = [f"{each:.1%}" for each in (none[0], worthy[1], none[1], worthy[0])]
        yield f"| {name} | {' | '.join(cells)} | {none[2]:.1f} | {worthy[2]:.1f} |"


def claims_table(runs: int, real: str | None) -> Iterator[str]:
    """A false claim is an idle component that matters, or a worthwhile one that does not."""
    yield "| Components | Any false claim | Runs | Runs at 20 seeds each |"
    yield "|---|--:|--:|--:|"
    rng = np.random.default_rng(0)
    for name, effects in {
        "5 idle": [0] * 5,
        "5 worthwhile": [1] * 5,
        "3 idle, 3 worthwhile": [0, 1] * 3,
    }.items():
        remove = {f"c{n}": {f"c{n}": False} for n in range(len(effects))}
        ablate = {"max": "x", "worthwhile": 1, "remove": remove}
        plan = from_document({"study": "s", "seeds": {"min": 3, "max": SEEDS}, "ablate": ablate})
        false = spent = 0
        for _ in range(runs):
            x = rng.normal(0, 0.5**0.5, (len(plan.arms), SEEDS)) - np.c_[[0, *effects]]
            claims = decide(
                plan, evidence(**dict(zip(plan.arms, x, strict=True))), source="table"
            ).claims
            wrong = ["close" if effect else "advance" for effect in effects]
            false += any(claim.outcome == w for claim, w in zip(claims, wrong, strict=True))
            spent += sum(claim.seeds for claim in claims) + max(claim.seeds for claim in claims)
        yield f"| {name} | {false / runs:.1%} | {spent / runs:.0f} | {SEEDS * len(plan.arms)} |"


def looks_table(runs: int, real: str | None) -> Iterator[str]:
    """`ablagate.judge` on a Parquet file in which the arms tie, so that every look is taken."""
    yield "| Items | One look | 20 looks | Ratio |"
    yield "|--:" * 4 + "|"
    with tempfile.TemporaryDirectory() as folder:
        file, table = Path(folder, "s.yaml"), Path(folder, "t.parquet")
        for items in (1, 100, 10_000, 200_000):
            x = np.random.default_rng(0).normal(size=(22, items))
            arm, seed, item = np.indices((2, 22, items)).reshape(3, -1)
            columns = {"arm": np.array(["a", "b"])[arm], "seed": seed, "item": item}
            pq.write_table(pa.table(columns | {"x": x[seed ^ arm, item]}), table)
            times = []
            for seeds in (list(range(22)), {"min": 3, "max": 22}):
                file.write_text(json.dumps(study(None, seeds=seeds).document))
                assert len(ablagate.judge(file, table).seeds) == 22
                timer = timeit.Timer(partial(ablagate.judge, file, table), timer=time.process_time)
                times.append(1000 * min(timer.repeat(3 if items > 10_000 else 20, 1)))
            one, all_ = times
            yield f"| {items:,} | {one:.1f} ms | {all_:.1f} ms | {all_ / one:.1f}x |"


if __name__ == "__main__":
    parts = {
        "seeds": seeds_table,
        "errors": errors_table,
        "claims": claims_table,
        "looks": looks_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulated studies for each cell")
    parser.add_argument("--real", metavar="TABLE")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for part in [options.only] if options.only else parts:
        for line in parts[part](options.runs, options.real):
            print(line, flush=True)
        print()
