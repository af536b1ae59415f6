"""The shipped YAML and the trial functions fit together: each arm runs here in miniature."""

import runpy
from collections import defaultdict
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

import ablagate
from ablagate.observe import generator, rng
from ablagate.study import from_document, load
from ablagate.study.files import read_document

ROOT = Path(__file__).parents[2]
TEMPLATE = Path(ablagate.__file__).parent / "templates" / "five-arm"


def run_arms(study, folder, find, sizes):
    """Run the first point of each arm, and return its trial, which remembers what was recorded."""
    trials = {}
    for key in study.trials_for(study.every_gate):
        if key.arm in trials:
            continue
        arm = study.arms[key.arm]
        trials[key.arm] = t = Mock(
            config=arm.config_at(key.point) | sizes,
            dir=folder / key.arm,
            needs={name: folder / name for name in arm.needs},
            generator=lambda name: generator(0, name),
            rng=lambda name: rng(0, name),
            batches=iter,
        )
        t.parent = arm.parent and folder / arm.parent
        t.dir.mkdir()
        torch.manual_seed(0)
        find(*arm.run.split(":"))(t)
    return trials


def imported(module, function):
    return getattr(import_module(module), function)


def recorded(trial):
    columns = defaultdict(list)
    for call in trial.record.call_args_list:
        for name, values in call.kwargs.items():
            columns[name].append(torch.as_tensor(values).expand(len(call.kwargs["item"])))
    return {name: torch.cat(parts) for name, parts in columns.items()}


@pytest.fixture(scope="module")
def connectivity(tmp_path_factory):
    study = load(ROOT / "gates" / "rwebr-connectivity.yaml")
    recipe = study.scope["recipe"] | {"batch_size": 2, "denoising_steps": 2, "full_steps": 10}
    sizes = {"recipe": recipe, "steps": 2, "validation_graphs": 9, "memory_size": 9, "pool": 9}
    folder = tmp_path_factory.mktemp("connectivity")
    return run_arms(study, folder, imported, sizes | {"constants": [-1, 1]})


def test_connectivity_arms_score_the_same_graphs_at_their_own_cost(connectivity):
    positives = recorded(connectivity["cold"])["positives"]
    for option, passes in (("a", 20), ("b", 33)):
        hits = set()
        for values in ("oracle", "deployable", "shuffled", "uniform", "normal"):
            trial = connectivity[f"{values}_{option}"]
            trial.log.assert_called_once_with(passes=passes)
            assert torch.equal(recorded(trial)["positives"], positives)
            hits.add(tuple(recorded(trial)["true_positives"].tolist()))
        assert len(hits) == 5


def test_nearly_flat_energy_leaves_a_constant_start_where_it_was(connectivity):
    rows = recorded(connectivity["constant_a"])
    assert torch.equal(rows["true_positives"], rows["positives"] * (rows["constant"] == 1))
    assert torch.equal(rows["true_negatives"], rows["negatives"] * (rows["constant"] == -1))


def test_threshold_sweep_at_zero_is_the_cold_arm(connectivity):
    sweep = recorded(connectivity["best_threshold"])
    assert len(sweep["threshold"].unique()) == 101
    for name, column in recorded(connectivity["cold"]).items():
        assert torch.equal(sweep[name][sweep["threshold"] == 0], column)


def test_paper_budget_can_replace_the_small_one():
    small = load(ROOT / "gates" / "rwebr-connectivity.yaml")
    budget = read_document(ROOT / "arms" / "rwebr-budget-paper.yaml")
    paper = from_document({**small.document, **budget})
    assert paper.scope["recipe"].keys() == small.scope["recipe"].keys()
    assert paper.arms["cold"].config.keys() == small.arms["cold"].config.keys()
    assert paper.scope["recipe"]["full_steps"] == 30_000


def test_sudoku_screen_scores_each_held_out_board(tmp_path):
    sizes = {"training_boards": 12, "validation_boards": 20, "pool": 10, "steps": 2}
    study = load(ROOT / "gates" / "rwebr-sudoku.yaml")
    rows = recorded(run_arms(study, tmp_path, imported, sizes)["resnet"])
    assert rows["item"].tolist() == list(range(20))
    assert (rows["retrieved"] <= rows["best"]).all()
    assert rows["chance"].mean() == pytest.approx(1 / 9, abs=0.02)


def test_template_separates_aligned_values_from_the_controls(tmp_path):
    script = runpy.run_path(str(TEMPLATE / "five_arm.py"))
    study = load(TEMPLATE / "gates" / "five-arm.yaml")
    trials = run_arms(study, tmp_path, lambda _, function: script[function], {})
    scores = {name: recorded(t)["score"].mean() for name, t in trials.items() if name != "memory"}
    controls = max(scores[name] for name in ("constant", "random", "shuffled"))
    assert scores["oracle"] > scores["aligned"] > scores["cold"] > controls + 0.3
