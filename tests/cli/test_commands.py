import json
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import ablagate

VERDICT = "ledger/gating/0002-verdict"
UNSURE = {"helps": {"require": "new.correct - old.correct >= 1pp", "confidence": "95%"}}


@pytest.mark.parametrize(
    ("variant", "changes", "outcome", "code"),
    [
        ("strong", {}, "advance", 0),
        ("weak", {}, "close", 3),
        ("weak", {"gates": UNSURE}, "inconclusive", 4),
        ("weak", {"gates": {"helps": "new.missing > 0"}}, "void", 5),
    ],
)
def test_each_outcome_has_its_exit_code_and_verifies(lab, cli, variant, changes, outcome, code):
    ran = cli("run", lab.study(variant, **changes), "--json")
    printed = json.loads(ran.out)
    assert (ran.code, printed["outcome"], printed["path"]) == (code, outcome, VERDICT)
    verified = cli("verify", VERDICT, "--json")
    assert (verified.code, json.loads(verified.out)) == (0, printed)
    assert cli("check", lab.path, "--expect", outcome).code == 0
    assert cli("check", lab.path).code == (outcome != "advance")


def test_a_crash_never_looks_like_a_miss(lab, cli):
    lab.write("crash", "")
    ended = cli("run", lab.study(), "--json")
    assert (ended.code, ended.out) == (6, "")
    assert "RuntimeError: out of memory" in ended.err


def test_bad_input_is_one_message_and_stays_text(lab, cli):
    ended = cli("lint", lab.study(**{"[red]\x1b[2J": 1}))
    assert ended.code == 2
    assert ended.err.startswith("error: gates/study.yaml:1: Unknown key `[red]\\x1b[2J`.\n")
    assert "Cannot read nowhere.yaml" in cli("run", "nowhere.yaml").err
    assert "needs a reason" in cli("register", lab.study(), "--amend").err
    assert "has no verdict yet" in cli("show", lab.path).err
    assert "no mechanism `x`" in cli("reopen", "x", "--because", "Why not.").err


def test_our_own_bug_exits_70(lab, cli, monkeypatch):
    monkeypatch.setattr("ablagate.workflows.project.load", lambda *_: 1 / 0)
    assert cli("lint", lab.study()).code == 70


def test_names_with_odd_characters_stay_in_the_ledger(lab, cli):
    assert cli("run", lab.study(study="Größe: 50% <b>/a\\b")).code == 3
    (row,) = json.loads(cli("status", "--json").out)
    assert (row["mechanism"], row["state"]) == ("Größe: 50% <b>/a\\b", "close")
    assert row["path"] == "ledger/Gr%C3%B6%C3%9Fe%3A%2050%25%20%3Cb%3E/a%5Cb/0002-verdict"


def test_check_writes_junit_and_the_step_summary(closed, cli, monkeypatch):
    summary = closed.write("summary.md", "Earlier.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    unrun = closed.study("sparse", file="unrun", study="unrun")
    ended = cli("check", closed.path, unrun, "--expect", "close", "--junit", "out/junit.xml")
    assert ended.code == 1
    cases = ElementTree.parse("out/junit.xml").findall(".//testcase")
    assert [case.find("failure") is None for case in cases] == [True, False]
    assert summary.read_text().startswith("Earlier.\n")
    assert "no verdict yet" in summary.read_text()


@pytest.mark.parametrize("form", ["text", "json", "md", "html", "junit", "latex"])
def test_show_renders_the_recorded_verdict(closed, cli, form):
    ended = cli("show", closed.path, "--format", form)
    assert ended.code == 0
    assert "gating" in ended.out


def test_verify_needs_neither_torch_nor_the_studys_code(closed):
    Path("train.py").unlink()
    script = (
        "import sys, ablagate; print(ablagate.verify(sys.argv[1]).outcome, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, VERDICT], text=True)
    assert printed == "close False\n"


def test_help_imports_nothing_heavy():
    script = "import sys, ablagate.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pydantic", "pyarrow", "cryptography", "yaml"} & set(loaded)


@pytest.mark.parametrize(
    ("share", "result", "code"),
    [("0.51", "identical", 0), ("0.52", "same outcome", 0), ("0.9", "different", 1)],
)
def test_replay_compares_and_records_nothing(closed, cli, share, result, code):
    closed.edit("train.py", "0.51", share)
    ended = cli("replay", closed.path, "--json")
    assert (ended.code, json.loads(ended.out)["result"]) == (code, result)
    assert json.loads(ended.out)["changed"] == ([] if result == "identical" else ["train.py"])
    assert closed.entries() == ["0001-registration", "0002-verdict"]


PROBE = """

def probe(t):
    t.log(stored=float((t.parent / "model.txt").read_text()))
"""


def add_probe(lab, **changes):
    from tests.lab import study

    arms = study()["arms"] | {"probe": {"from": "new", "run": "train:probe"}}
    lab.write("train.py", Path("train.py").read_text() + PROBE)
    return lab.study(**{"arms": arms, "diagnostics": {"stored": "probe.stored"}} | changes)


def test_diagnose_reads_the_checkpoints_that_decided(closed, cli):
    closed.edit("train.py", "0.51", "0.9")
    assert not ablagate.check(add_probe(closed), expect="close")[0].passed
    ended = cli("diagnose", closed.path, "--json")
    printed = json.loads(ended.out)
    assert (ended.code, printed["outcome"]) == (0, "close")
    assert printed["diagnostics"][0]["value"] == 0.51
    assert printed["provenance"]["added_later"] == ["stored"]
    assert ablagate.verify("ledger/gating/0003-diagnosis").outcome == "close"
    assert closed.check("close").passed
    assert cli("diagnose", closed.path).code == 0
    assert len(closed.entries()) == 3


def test_diagnose_without_the_cache_needs_the_same_results(closed, cli):
    shutil.rmtree(".ablagate")
    closed.edit("train.py", "0.51", "0.9")
    assert "gave other results" in cli("diagnose", add_probe(closed)).err
    closed.edit("train.py", "0.9", "0.51")
    assert cli("diagnose", closed.path).code == 0


def test_diagnose_changes_no_gate(closed, cli):
    ended = cli("diagnose", add_probe(closed, gates={"helps": "new.correct > old.correct"}))
    assert ended.code == 2
    assert "only adds" in ended.err


def test_init_overwrites_nothing(tmp_path, cli):
    assert cli("init", tmp_path).code == 0
    assert cli("init", tmp_path).code == 0
    (tmp_path / "starter.py").write_text("mine")
    assert cli("init", tmp_path).code == 2
    assert (tmp_path / "starter.py").read_text() == "mine"


@pytest.mark.parametrize("example", ["five-arm", "ceer", "rwebr", "merited"])
def test_every_example_is_valid(tmp_path, cli, example):
    assert cli("init", tmp_path, "--example", example).code == 0
    ended = cli("lint", *tmp_path.glob("gates/*.yaml"))
    assert (ended.code, ended.err) == (0, "")
