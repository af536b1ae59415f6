"""Every recipe of docs/cookbook.md passes where the mechanism works, and misses where it fails."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

import ablagate

PAGE = (Path(__file__).parents[2] / "docs" / "cookbook.md").read_text()
RECIPES = dict(re.findall(r"^## (\d+)\..*?```yaml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))

ACCURACY = [  # arm, its labels, where the mechanism works, where it fails
    ("full", {}, 0.92, 0.50),
    ("control", {}, 0.70, 0.75),
    ("wider", {}, 0.74, 0.74),
    ("lesion", {}, 0.40, 0.50),
    ("sham", {}, 0.70, 0.85),
    ("scrambled", {}, 0.25, 0.40),
    ("pruned", {}, 0.90, 0.20),
    ("oracle", {}, 0.95, 0.95),
    ("learner", {"attempt": 1}, 0.20, 0.20),
    ("learner", {"attempt": 12}, 0.80, 0.30),
    ("swarm", {"particles": 1}, 0.50, 0.50),
    ("swarm", {"particles": 2}, 0.60, 0.60),
    ("swarm", {"particles": 4}, 0.60, 0.40),
]


@cache
def results(works):
    seed, item = np.divmod(np.arange(5 * 300), 300)
    difficulty = (item // 6 * 7 + seed) % 50 / 50
    tables = []
    for arm, labels, good, bad in ACCURACY:
        helped = arm == "full" and works
        constants = {
            **labels,
            "arm": arm,
            "chance": 0.25,
            "error_before": 1.0,
            "error_after": 0.001 if helped else 1.5 if arm == "full" else 0.5,
            "encoder_hash": 2**62 + (arm == "full" and not works),
        }
        columns = {
            "seed": seed,
            "item": item,
            "family": np.array(["binding", "induction", "recall"])[item % 3],
            "depth": 5 + item % 2 * 2,
            "passage": item // 6,
            "correct": difficulty < (good if works else bad),
            "chose_expert": difficulty < (0.5 if works else 1),
            "same_when_swapped": difficulty < (0.96 if works else 0.6),
        }
        tables.append(pa.table(columns | {k: np.full(len(item), v) for k, v in constants.items()}))
    return pa.concat_tables(tables, promote_options="default")


@pytest.mark.parametrize("kind", range(1, 17))
def test_recipe(kind, tmp_path):
    recipe = yaml.safe_load(RECIPES[str(kind)])
    named = {arm: {} for arm, *_ in ACCURACY if re.search(rf"\b{arm}\b", RECIPES[str(kind)])}
    path = tmp_path / "study.yaml"
    path.write_text(
        yaml.safe_dump({**recipe, "study": "s", "arms": named | recipe.get("arms", {})})
    )
    for works, status in ((True, "pass"), (False, "miss")):
        verdict = ablagate.judge(path, results(works))
        assert {gate.status for gate in verdict.gates} == {status}, verdict
