"""How long judging takes: a large table through the CLI, one interval, and a small table.

    python benchmarks/judging.py [--items N]

Times are CPU seconds. The default table has five million rows; `--items 1000000` has fifty.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml
from scipy import stats
from timing import best, cost

import ablagate

ARMS = ["full", "control", "shuffled", "frozen", "oracle"]
SEEDS = 10
FAMILIES = pa.array(["algebra", "binding", "induction", "recall", "search"])
fastest = partial(best, clock=time.process_time)


def write_study(path: Path, arms: list[str], gates: dict[str, object], **keys: object) -> Path:
    path.write_text(yaml.safe_dump({"study": path.stem, "arms": arms, "gates": gates, **keys}))
    return path


def twenty_gates() -> dict[str, object]:
    gates: dict[str, object] = {}
    for other in ARMS[1:]:
        gain = f"full.correct - {other}.correct"
        gates |= {
            f"{other}-margin": {"require": f"{gain} >= 1pp", "confidence": "95%"},
            f"{other}-families": {"require": f"{gain} > 0", "each": "family"},
            f"{other}-seeds": {"require": f"{gain} > 0", "each": "seed", "at_least": 8},
            f"{other}-macro": f"full.accuracy - {other}.accuracy >= 1pp",
            f"{other}-loss": f"full.loss / {other}.loss < 1.1",
        }
    return gates


def write_results(path: Path, items: int) -> None:
    rng = np.random.default_rng(0)
    ids = np.arange(items)
    shared = {
        "item": pc.binary_join_element_wise("q", pa.array(ids).cast(pa.string()), "-"),
        "family": FAMILIES.take(ids % len(FAMILIES)),
    }
    trials = (
        pa.table(
            {
                "arm": pa.repeat(arm, items),
                "seed": np.full(items, seed),
                **shared,
                "correct": rng.random(items) < (0.73 if arm == "full" else 0.7),
                "loss": rng.exponential(size=items),
            }
        )
        for arm in ARMS
        for seed in range(SEEDS)
    )
    pq.write_table(pa.concat_tables(trials), path)


def through_the_cli(folder: Path, items: int) -> tuple[float, float]:
    """CPU seconds and peak gigabytes. Another process writes the table, to keep it out of both."""
    table = folder / "results.parquet"
    subprocess.run([sys.executable, __file__, "--items", str(items), "--write", table], check=True)
    metrics = {"accuracy": {"mean": "correct", "macro": "family"}}
    study = write_study(folder / "large.yaml", ARMS, twenty_gates(), metrics=metrics)
    seconds, megabytes = cost("-m", "ablagate", "judge", study, table, "--json")
    return seconds, megabytes / 2**10


def paired_table(seeds: int, items: int) -> pa.Table:
    rows = 2 * seeds * items
    return pa.table(
        {
            "arm": np.repeat(ARMS[:2], rows // 2),
            "seed": np.arange(rows) // items % seeds,
            "item": np.arange(rows) % items,
            "score": np.random.default_rng(1).normal(size=rows),
        }
    )


def main(items: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seconds, gigabytes = through_the_cli(folder, items)
        study = write_study(folder / "pair.yaml", ARMS[:2], {"g": "full.score > control.score"})
        wide, small = paired_table(1, 100_000), paired_table(3, 100)
        ours = fastest(lambda: ablagate.judge(study, wide), 5)
        quick = fastest(lambda: ablagate.judge(study, small), 20)
    gains = np.subtract(*wide["score"].to_numpy().reshape(2, -1))
    theirs = fastest(
        lambda: stats.bootstrap((gains,), np.mean, method="percentile", batch=50, rng=0), 1
    )
    print("| Judging | CPU time | Beside it |\n|---|--:|---|")
    rows = len(ARMS) * SEEDS * items
    print(
        f"| {rows:,} rows and 20 gates, from Parquet through the CLI | {seconds:.1f} s "
        f"| {gigabytes:.2f} GB at the peak |"
    )
    print(
        f"| One paired interval on 100,000 items, through `ablagate.judge` | {ours * 1e3:.0f} ms "
        f"| `scipy.stats.bootstrap` (percentile) takes {theirs:.1f} s, {theirs / ours:.0f}x |"
    )
    print(f"| 600 rows through `ablagate.judge`, study file included | {quick * 1e3:.1f} ms | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--write", type=Path, help="only write the large table, to this file")
    options = parser.parse_args()
    if options.write:
        write_results(options.write, options.items)
    else:
        main(options.items)
