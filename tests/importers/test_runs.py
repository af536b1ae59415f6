"""Whole studies: curves into a signed verdict, and its evidence out again."""

import csv
import json

import pytest

import ablagate
from tests.importers.test_formats import ASKED, PLAIN

SCRIPT = """\
LABELS = ["=1+1", "-2", "'q", "007", "1.10", "1.1", "NA", "true", "a,\\"b\\"\\nc", " x", "é"]

def trial(t):
    gain = t.config["variant"] == "strong"
    for step in range(2_500):
        t.track(step, loss=1 / (1 + step * (1 + gain)) + t.seed / 7)
    for step, value in ((1, 0.5), (2, 0.1), (2, 0.7 + gain), (3, 0.6)):
        t.track(step, val=value)
    scores = [gain + t.seed / 30 * gain + n / 3 for n in range(len(LABELS))]
    t.record(item=LABELS, kind=LABELS, score=scores, correct=gain)
    t.log(**{"@size": 7 + gain})
"""
METRICS = {
    "mean": {"curve": "loss", "take": "mean"},
    "best": {"curve": "val", "take": "max"},
    "picked": {"mean": "score", "where": {"kind": ["=1+1", "1.10", "NA", " x"]}},
}


def values(verdict):
    return [(gate.name, gate.value, gate.low, gate.high, gate.notes) for gate in verdict.gates]


def test_tracked_curves_are_signed_and_exported(lab, cli):
    lab.write("train.py", SCRIPT)
    names = (*METRICS, "loss", "correct", "`@size`", "seconds")
    gates = {f"g{n}": f"new.{name} - old.{name} > -9" for n, name in enumerate(names)}
    gates["chance"] = {"require": "new.score > old.score", "confidence": "95%"}
    verdict = lab.run("strong", metrics=METRICS, gates=gates, seeds={"min": 2, "max": 4})
    mean = sum(1 / (1 + 2 * step) - 1 / (1 + step) for step in range(2_500)) / 2_500
    assert [gate.value for gate in verdict.gates if gate.name in ("g0", "g1")] == pytest.approx(
        [mean, 1]
    )
    assert ablagate.verify(verdict.path).gates == verdict.gates
    for file in ("e.csv", "e.parquet"):
        assert cli("export", lab.path, file).code == 0
        assert values(ablagate.judge(lab.path, file)) == values(verdict)
    with open("e.csv", newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {"'=1+1", "'@size"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    assert cli("export", lab.path, "e.xlsx").code == 2


def test_a_printed_series_is_a_curve(lab):
    lab.write("play.sh", 'for x in 9 $1 2; do echo "return=$x"; done\n')
    arms = {"new": {"config": {"x": 7}}, "old": {"config": {"x": 1}, "role": "control"}}
    keys = {"run": None, "command": "sh play.sh {x}", "config": {}, "arms": arms, "seeds": [0]}
    verdict = lab.run(
        results={"stdout": r"return=(?P<ret>\S+)"},
        metrics={"mean": {"curve": "ret", "take": "mean"}},
        gates={"all": "new.mean - old.mean > 0", "end": "new.ret - old.ret >= 0"},
        **keys,
    )
    assert [gate.value for gate in verdict.gates] == [2, 0]
    assert verdict.gates[1].notes[0] == "new.ret is the last of 3 points"


def test_lm_evals_files_give_one_value_in_a_run_and_through_judge(lab, cli):
    arms = {"new": {"config": {"file": str(ASKED)}}, "old": {"config": {"file": str(PLAIN)}}}
    keys = {"run": None, "command": "cp {file} {dir}", "config": {}, "arms": arms, "seeds": [0]}
    gates = {"g": {"require": "new.acc > old.acc", "over": "items", "confidence": "95%"}}
    (gate,) = lab.run(results="{dir}/**/samples_*.jsonl", gates=gates, **keys).gates
    ended = cli("judge", lab.path, f"new={ASKED}", f"old={PLAIN}", "--json")
    (again,) = json.loads(ended.out)["gates"]
    assert (gate.value, gate.low) == (0.25, again["low"]) == (again["value"], gate.low)


def test_an_export_of_a_sweep_without_curves(lab, cli):
    swept = {"sweep": {"variant": ["tiny", "strong"]}}
    arms = {"new": swept, "old": {"config": {"variant": "base"}, "role": "reference"}}
    gates = {"g": "new(variant=strong).correct - old.correct > 0"}
    verdict = lab.run(arms=arms, gates=gates, table={"arm": "method"})
    cli("export", lab.path, "e.csv")
    assert values(ablagate.judge(lab.path, "e.csv")) == values(verdict)


def test_a_change_that_was_discarded_is_still_exported_and_forecast_from(lab, cli):
    lab.commit()
    lab.edit("train.py", "random.random()", "random.random() ** 2")
    arms = {"new": {}, "old": {"git": "main", "role": "control"}}
    verdict = lab.run(arms=arms, config={"variant": "base"}, gates={"g": "new.noise > old.noise"})
    lab.git("checkout", "train.py")
    assert cli("export", lab.path, "e.csv").code == 0
    assert values(ablagate.judge(lab.path, "e.csv")) == values(verdict)
    assert cli("power", lab.path, "--pilot", verdict.path).code == 0
