"""Judging lm-eval's samples through the CLI, beside loading them with `pandas.read_json`.

    python benchmarks/samples.py [--rows N] [--no-pandas]

Each figure is the best of three whole processes, in CPU seconds. A row takes about 5 kB of disk.
"""

import argparse
import hashlib
import json
import random
import tempfile
from pathlib import Path

from timing import cost

STUDY = "study: s\narms: [a, b]\ngates: {g: {require: a.acc > b.acc, over: items}}\n"
LOAD = "import sys, pandas\nframes = [pandas.read_json(f, lines=True) for f in sys.argv[1:]]"


def write_samples(path: Path, rows: int, accuracy: float) -> None:
    """Four choices to a question, each with its own copy of the five-shot prompt."""
    rng = random.Random(0)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(5_000)]
    shots = "\n\n".join(
        f"Question: {' '.join(rng.choices(words, k=22))}\nAnswer:" for _ in range(5)
    )
    with path.open("w") as file:
        for number in range(rows):
            question, choices = " ".join(rng.choices(words, k=22)), rng.choices(words, k=4)
            scores = [[str(-9 * rng.random()), "False"] for _ in choices]
            digest = hashlib.sha256(question.encode()).hexdigest()
            row = {
                "doc_id": number,
                "doc": {"question": question, "choices": choices, "label": 1},
                "target": "1",
                "arguments": {
                    f"gen_args_{n}": {"arg_0": f"{shots}\n\n{question}", "arg_1": choice}
                    for n, choice in enumerate(choices)
                },
                "resps": [[each] for each in scores],
                "filtered_resps": scores,
                "filter": "none",
                "metrics": ["acc"],
                **dict.fromkeys(("doc_hash", "prompt_hash", "target_hash"), digest),
                "acc": float(rng.random() < accuracy),
            }
            print(json.dumps(row), file=file)


def main(rows: int, pandas: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        (study := Path(scratch, "s.yaml")).write_text(STUDY)
        a, b = (Path(scratch, f"samples_{arm}_2027-01-01T00-00-00.0.jsonl") for arm in "ab")
        write_samples(a, rows // 2, 0.7)
        write_samples(b, rows // 2, 0.6)
        commands = {"`ablagate judge`": ("-m", "ablagate", "judge", study, f"a={a}", f"b={b}")}
        commands |= {"`pandas.read_json`": ("-c", LOAD, a, b)} if pandas else {}
        rounds = [[cost(*command) for command in commands.values()] for _ in range(3)]
        size = (a.stat().st_size + b.stat().st_size) / 2**20
    print(f"| {rows:,} rows of lm-eval, {size:,.0f} MB | CPU time | Peak memory |\n|---|--:|--:|")
    for name, costs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, megabytes = min(costs)
        print(f"| {name} | {seconds:.1f} s | {megabytes:,.0f} MB |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--pandas", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    main(options.rows, options.pandas)
