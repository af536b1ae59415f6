"""What the first release wrote goes on working, unedited. Only the public surface is used."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ablagate

FORMAT1 = Path(__file__).with_name("format1")
CORPUS = FORMAT1 / "corpus" / "ledger"
VERDICTS = sorted(path.parent.relative_to(CORPUS) for path in CORPUS.rglob("verdict.dsse.json"))
OUTCOMES = {
    "default-seed": "advance",
    "false-flag": "advance",
    "inconclusive": "inconclusive",
    "inputs": "advance",
    "listed-seeds": "advance",
    "mixed-confidence": "close",
    "numbered-rows": "advance",
    "successor": "advance",
    "two-modules": "close",
}


def command(*arguments):
    line = [sys.executable, "-m", "ablagate", *arguments]
    ended = subprocess.run(line, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def entries():
    return sorted(Path("ledger").rglob("*.dsse.json"))


def rewritten(study, changes):
    """A new study file: that of `study`, with some of its text replaced."""
    text = Path(f"gates/{study}.yaml").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    path = Path("gates/rewritten.yaml")
    path.write_text(text)
    return path


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT1 / "project", tmp_path / "project"))


@pytest.fixture(scope="module")
def _trusting(tmp_path_factory):
    root = shutil.copytree(FORMAT1 / "project", tmp_path_factory.mktemp("trusting") / "project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        command("trust")
    return root


@pytest.fixture
def trusted(_trusting, tmp_path, monkeypatch):
    """The project with this key among its signers, so that no refusal is for want of that."""
    monkeypatch.chdir(shutil.copytree(_trusting, tmp_path / "project"))


def test_the_corpus_is_whole():
    assert len(VERDICTS) == 20


@pytest.mark.parametrize("folder", VERDICTS, ids=lambda folder: folder.parent.as_posix())
def test_each_verdict_of_the_corpus_verifies(folder):
    assert ablagate.verify(CORPUS / folder).mechanism == folder.parent.as_posix()


@pytest.mark.parametrize(("study", "outcome"), OUTCOMES.items())
def test_a_decided_study_verifies_and_passes_check(project, study, outcome):
    assert ablagate.verify(f"ledger/{study}/0002-verdict").outcome == outcome
    (result,) = ablagate.check(f"gates/{study}.yaml", expect=outcome)
    assert result.passed, result.message


@pytest.mark.parametrize(("study", "outcome"), OUTCOMES.items())
def test_running_a_decided_study_gives_its_recorded_verdict(project, study, outcome):
    before = entries()
    verdict = ablagate.run(f"gates/{study}.yaml")
    assert verdict.outcome == outcome
    assert verdict.gates == ablagate.verify(f"ledger/{study}/0002-verdict").gates
    assert entries() == before


@pytest.mark.parametrize("study", ["default-seed", "mixed-confidence"])
def test_show_reports_the_recorded_verdict(project, study):
    shown = json.loads(command("show", f"gates/{study}.yaml", "--format", "json"))
    assert shown["outcome"] == OUTCOMES[study]


@pytest.mark.parametrize(
    ("study", "file"), [("inputs", "data/words.txt"), ("successor", "scoring.py")]
)
def test_check_notices_changed_inputs_and_code(project, study, file):
    Path(file).write_text(Path(file).read_text() + "changed = 1\n")
    (result,) = ablagate.check(f"gates/{study}.yaml")
    assert not result.passed
    assert file in result.message


@pytest.mark.parametrize("study", ["mixed-confidence", "two-modules"])
@pytest.mark.parametrize(
    ("name", "seeds"), [("{}", "[7, 8"), ("fresh", "[1, 2"), ("fresh", "[7, 8")]
)
def test_a_close_holds_under_another_name_or_seeds(trusted, study, name, seeds):
    before = entries()
    retry = rewritten(study, {f"study: {study}": f"study: {name.format(study)}", "[1, 2": seeds})
    with pytest.raises(ablagate.Refusal, match=study):
        ablagate.run(retry)
    assert entries() == before


@pytest.mark.parametrize("helper", ["scoring", "marking"])
def test_a_close_holds_once_its_modules_have_moved(trusted, helper):
    Path("scoring.py").rename(f"{helper}.py")
    entry = Path("sparse.py").rename("moved.py")
    entry.write_text(entry.read_text().replace("from scoring", f"from {helper}"))
    retry = rewritten("two-modules", {"two-modules": "fresh", "sparse:trial": "moved:trial"})
    with pytest.raises(ablagate.Refusal, match="two-modules"):
        ablagate.run(retry)


def test_the_ledger_takes_a_new_study(trusted):
    Path("fresh.py").write_text(
        "def trial(t):\n"
        "    scores = [t.config['boost'] + item * t.seed % 7 / 10 for item in range(20)]\n"
        "    t.record(item=list(range(20)), score=scores)\n"
    )
    Path("gates/fresh.yaml").write_text(
        "study: fresh\n"
        "run: fresh:trial\n"
        "seeds: [1, 2, 3]\n"
        "arms: {high: {config: {boost: 9}}, low: {config: {boost: 0}, role: control}}\n"
        "gates: {helps: {require: high.score - low.score >= 1, confidence: 95%}}\n"
        "parity: {waive: {all: It uses no torch.}}\n"
    )
    assert ablagate.run("gates/fresh.yaml").outcome == "advance"
    results = ablagate.check("gates/fresh.yaml", "gates/listed-seeds.yaml")
    assert [result.passed for result in results] == [True, True]


def test_a_closed_mechanism_reopens_and_runs_again(trusted):
    command("reopen", "mixed-confidence", "--because", "The wide arm was never widened.")
    code = Path("train.py")
    code.write_text(code.read_text().replace('"wide": 0.3', '"wide": 0.8'))
    verdict = ablagate.run("gates/mixed-confidence.yaml")
    assert verdict.outcome == "advance"
    assert len(verdict.provenance.reopenings) == 1
    assert ablagate.verify(verdict.path).outcome == "advance"
    assert ablagate.verify("ledger/mixed-confidence/0002-verdict").outcome == "close"


def test_a_study_that_was_only_registered_runs_on_its_terms(trusted):
    """One seed, and a margin that the estimate clears but no bound would."""
    verdict = ablagate.run("gates/registered-only.yaml")
    assert (verdict.outcome, list(verdict.seeds)) == ("advance", [0])
    (result,) = ablagate.check("gates/registered-only.yaml")
    assert result.passed, result.message
