"""A script that knows nothing of ablagate. Its table has several rows and no `item`."""

import argparse
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int)
parser.add_argument("--out", type=Path)
parser.add_argument("--width", type=int, default=1)
parser.add_argument("--residual", action="store_true")
options = parser.parse_args()

gain = options.width + 3 * options.residual
rows = [f"{(row * 7 + options.seed) % 5 + gain}\n" for row in range(6)]
(options.out / "scores.csv").write_text("".join(["score\n", *rows]))
