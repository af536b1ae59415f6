import shutil
from pathlib import Path

import pytest

import ablagate
from ablagate.workflows.register import register, reopen, trust
from tests.lab import Lab


def test_a_crlf_checkout_verifies_though_the_project_ignores_parquet(advanced, tmp_path):
    advanced.commit()
    advanced.git("clone", "-c", "core.autocrlf=true", ".", tmp_path / "clone")
    clone = Lab(tmp_path / "clone")
    assert b"\r\n" in (clone.root / "ledger/gating/0002-verdict/trials.jsonl").read_bytes()
    assert clone.check(since="HEAD").passed
    clone.edit("gates/study.yaml", "5pp", "4pp")
    assert "5pp -> " in clone.check().message


def test_branches_on_different_mechanisms_merge(closed, tmp_path, monkeypatch):
    closed.commit()
    for branch, variant in [("one", "sparse"), ("two", "strong")]:
        closed.git("checkout", "-b", branch, "main")
        monkeypatch.setenv("ABLAGATE_KEY", str(tmp_path / branch))
        trust(closed.root)
        closed.run(variant, file=branch, study=f"gating/{branch}")
        closed.commit()
    closed.git("merge", "one")
    results = ablagate.check("gates/one.yaml", "gates/two.yaml")
    assert [result.passed for result in results] == [True, True]


@pytest.mark.parametrize("resolve", [None, "--ours"])
def test_a_fork_is_reported_with_the_way_out(advanced, resolve):
    advanced.commit()
    advanced.git("checkout", "-b", "other")
    reopen(advanced.root, "gating", "A bug.")
    advanced.commit()
    advanced.git("checkout", "main")
    register(advanced.study("strong", seeds=[5]), amend=True, because="Other seeds.")
    advanced.commit()
    assert advanced.git("merge", "other", check=False).returncode
    if resolve:
        advanced.git("checkout", resolve, "ledger/gating/head.dsse.json")
    message = advanced.check().message
    assert "fork" in message
    assert "Keep one branch's folder" in message


def test_since_catches_a_ledger_that_was_started_over(closed):
    closed.commit()
    shutil.rmtree("ledger/gating")
    closed.run(gates={"helps": "new.correct > old.correct"})
    assert closed.check().passed
    assert "0001-registration/registration.dsse.json: It has changed" in (
        closed.check(since="main").message
    )
    shutil.rmtree("ledger/gating")
    assert "gone here" in closed.check(since="main").message


def test_a_pull_request_cannot_vouch_for_itself(closed, tmp_path, monkeypatch):
    closed.commit()
    monkeypatch.setenv("ABLAGATE_KEY", str(tmp_path / "stranger"))
    trust(closed.root)
    closed.run("sparse", study="other")
    assert closed.check().passed
    assert "ledger/signers at main does not list" in closed.check(since="main").message
    assert closed.check(since="main", signers=Path("ledger/signers")).passed


@pytest.mark.parametrize("ref", ["nowhere", "--all", ""])
def test_an_unknown_ref_is_bad_input(closed, ref):
    closed.commit()
    with pytest.raises(ablagate.InputError, match="git cannot read"):
        closed.check(since=ref)
