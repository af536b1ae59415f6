"""Scripts that have never heard of ablagate. Most run in this process, to share their imports."""

import os
import re
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

import pytest

from ablagate.execute.runner import Runner
from ablagate.study import from_document
from tests.observe.loops import compared, rows, waived, watch

SCRIPTS = Path(__file__).parent / "scripts"
PAGE = (Path(__file__).parents[2] / "docs" / "your-script.md").read_text()

pytestmark = pytest.mark.filterwarnings("ignore")


def script(path, *arguments, **options):
    with mock.patch.dict(os.environ), mock.patch.object(sys, "argv", ["", "--seed=0", *arguments]):
        return watch(lambda _: runpy.run_path(str(path), run_name="__main__"), **options)


@pytest.mark.parametrize(
    ("name", "switch", "waiver"),
    [
        ("plain.py", "--dropout=0.3", ""),
        ("plain.py", "--optimizer=sgd", "optimizer.class"),
        ("plain.py", "--blocks=2", "parameters trained modules.calls flops backward"),
        ("plain.py", "--patience=1", "duration"),
        ("tiny_gpt.py", "--activation=relu", ""),
        ("tiny_gpt.py", "--dropout=0.1", ""),
        ("tiny_gpt.py", "--layers=2", "parameters trained modules.calls flops backward"),
    ],
)
def test_everyday_study_needs_at_most_the_printed_line(tmp_path, monkeypatch, name, switch, waiver):
    monkeypatch.chdir(tmp_path)
    assert waived(script(SCRIPTS / name), script(SCRIPTS / name, switch)) == waiver


@pytest.mark.parametrize(
    ("name", "batches", "examples"),
    [("with_lightning.py", 24, 3 * 128), ("with_transformers.py", 48, 3 * 64)],
)
def test_trainer_is_measured_and_dropout_needs_no_waiver(tmp_path, name, batches, examples):
    run = (SCRIPTS / name, f"--out={tmp_path}")
    found = rows(script(*run), script(*run, "--dropout=0.1"))
    assert {row.status for row in found.values()} == {"match"}
    assert found["data"].detail == f"{batches} batches, in order"
    assert found["updates"].detail == f"24 updates, {examples} examples"
    assert script(*run, preflight=True).updates == 5


def test_torchrun_confound_on_one_rank_is_caught(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    shutil.copy(SCRIPTS / "distributed.py", tmp_path)
    launch = "torchrun --nproc-per-node 2 --master-addr 127.0.0.1"
    document = {
        "study": "ranks",
        "seeds": [0],
        "confidence": "none",
        "command": f"{launch} distributed.py --seed {{seed}} {{flags}}",
        "results": {"stdout": r"val loss (?P<loss>\S+)"},
        "arms": {"a": {}, "b": {"config": {"dropout": 0.1, "flip": 1}}},
        "gates": {"g": "b.loss < a.loss"},
    }
    study = from_document(document, tmp_path)
    with Runner(study) as runner:
        found = compared(study, runner.run(study.trials_for(study.gates)))
    assert [(row.check, row.detail) for row in found if row.status != "match"] == [
        ("data", "rank 1, update 9: the labels differ, though the batches were delivered equal")
    ]


@pytest.fixture
def project(tmp_path):
    for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def test_the_page_quotes_the_mismatch_of_a_wider_arm(project, monkeypatch):
    monkeypatch.chdir(project)
    both = (script("train.py", *flags, preflight=True) for flags in ([], ["--width=128"]))
    row = rows(*both, early=True)["parameters"]
    assert f"parameters: {row.detail}\n{row.waiver}\n" in PAGE
