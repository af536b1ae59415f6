"""Claims and `ablate`, the three closure rules, and a lab's CI."""

import json
import shutil

import pytest

import ablagate
from ablagate import InputError, Refusal
from ablagate.study import from_document
from ablagate.study.meaning import changes_what_is_compared
from ablagate.workflows.diagnose import diagnose
from ablagate.workflows.power import power
from ablagate.workflows.register import register, reopen
from ablagate.workflows.status import status
from tests.lab import SCRIPT, started

NET = """
import random

def trial(t):
    c = dict(t.config)
    noise = random.Random(f"{t.seed} {c}").gauss
    t.log(x=9 * c["big"] + 1.5 * c["small"] + noise(0, 0.5), y=noise(0, 1))
"""
CONFIG = {"big": True, "small": True, "idle": True, "width": 8, "model": "tiny"}
SUCCEEDS = {"mechanism": "gating", "because": "A larger model."}
LOWER = {"helps": "new.correct - old.correct >= 0.5pp"}


def table(lab, *components, file="study", **keys):
    lab.write("net.py", NET)
    remove = {name: {name: False} for name in components}
    ablate = {"max": "x", "worthwhile": 1, "remove": remove} | keys.pop("ablate", {})
    keys = {"config": CONFIG, "seeds": {"max": 20}, "arms": None, "gates": None} | keys
    return lab.study(file=file, run="net:trial", confidence=None, ablate=ablate, **keys)


def test_each_component_is_decided_alone_and_the_full_model_runs_once(lab):
    study = table(lab, "big", "idle", "small", ablate={"interactions": [["big", "small"]]})
    verdict, keys = started(study)
    claims = {claim.name: claim for claim in verdict.claims}
    outcomes = {name: claim.outcome for name, claim in claims.items()}
    assert outcomes == {"big": "advance", "idle": "close", "small": "advance"}
    ran = [key.arm for key in keys]
    assert ran.count("no_big") == claims["big"].seeds == 3 < ran.count("full")
    assert ran.count("full") == max(claim.seeds for claim in claims.values())
    assert verdict.diagnostics[0].low < 0 < verdict.diagnostics[0].high
    assert verdict.gates[0].pass_level == pytest.approx(1 - 0.05 / 3)
    assert (verdict.outcome, ablagate.verify(verdict.path).claims) == ("close", verdict.claims)
    assert "idle is less than worthwhile" in ablagate.report.render(verdict, "text")
    assert claims[power(study, verdict.path).gate].seeds == ran.count("full")


def test_a_closed_claim_locks_only_its_own_comparison(lab):
    ablagate.run(table(lab, "big", "idle"))
    with pytest.raises(Refusal, match=r"(?s)`gating: idle`.*The rule: a comparison that missed"):
        ablagate.run(table(lab, "idle", "small", study="again"))
    assert ablagate.run(table(lab, "big", study="again")).outcome == "advance"
    assert lab.check().passed
    with pytest.raises(Refusal, match="Remove the closed claims"):
        register(table(lab, "idle"), amend=True, because="Once more.")
    register(table(lab, "big"), amend=True, because="Without the idle one.")
    assert ablagate.run(lab.path).outcome == "advance"
    assert lab.check(allow_amended=True).passed
    with pytest.raises(Refusal, match="`gating: idle`"):
        ablagate.run(table(lab, "idle", study="later"))


def test_claims_hold_their_own_gates():
    claims = {
        "a": {"helps": "p.x > 0", "own": "p.x > 1"},
        "b": {"helps": "p.y > 0"},
        "c": "p.z > 0",
    }
    study = from_document({"study": "s", "arms": ["p"], "claims": claims})
    assert [gate.name for gate in study.gates] == ["a/helps", "own", "b/helps", "c"]


@pytest.mark.parametrize(
    ("ablate", "says"),
    [
        ({"worthwhile": None}, "needs `worthwhile`"),
        ({"min": "y"}, "either `max` or `min`"),
        ({"interactions": [["big", "bog"]]}, "no `bog`"),
        ({"remove": {"a-b": {"x": 0}, "a_b": {"y": 0}}}, "the same name"),
    ],
)
def test_a_bad_table_is_refused_at_its_line(lab, ablate, says):
    with pytest.raises(InputError, match=rf"study.yaml:\d+: .*{says}"):
        ablagate.run(table(lab, "big", ablate=ablate))


@pytest.mark.parametrize("other", [{"model": "large"}, {"small": False}])
def test_a_close_on_a_small_model_admits_a_declared_successor_on_a_large_one(lab, other):
    ablagate.run(table(lab, "idle"))
    wider = table(lab, "idle", study="wider", config=CONFIG | {"width": 99}, succeeds=SUCCEEDS)
    with pytest.raises(Refusal, match="only other numbers"):
        ablagate.run(wider)
    with pytest.raises(Refusal, match=r"(?s)says what is new.*succeeds: \{mechanism: gating"):
        ablagate.run(table(lab, "idle", study="large", config=CONFIG | other))
    verdict = ablagate.run(
        table(lab, "idle", study="large", config=CONFIG | other, succeeds=SUCCEEDS)
    )
    assert ([each.mechanism for each in verdict.provenance.lineage], verdict.provenance.twins) == (
        ["gating"],
        (),
    )


def test_a_renamed_metric_is_the_same_comparison(closed):
    keys = {"metrics": {"m": {"mean": "correct"}}, "gates": {"g": "new.m > old.m"}}
    with pytest.raises(Refusal, match="only other numbers"):
        closed.run(study="fresh", succeeds=SUCCEEDS, **keys)


@pytest.mark.parametrize("close_first", [True, False])
def test_check_applies_closure_to_the_merged_ledger(lab, tmp_path, close_first):
    runs = [lab.run, lambda: lab.run(file="second", study="second", gates=LOWER)]
    first = ("gating", "second")[not close_first]
    runs[not close_first]()
    shutil.move(f"ledger/{first}", tmp_path / "branch")
    runs[close_first]()
    shutil.move(tmp_path / "branch", f"ledger/{first}")
    for expect in ("advance", "recorded"):
        (result,) = ablagate.check("gates/second.yaml", expect=expect)
        assert not result.passed and "retries the closed mechanism `gating`" in result.message


@pytest.mark.parametrize(
    "change",
    [
        {"config": {"width": 9}},
        {"parity": {"waive": {"all": "No model is trained.", "items": "They differ."}}},
    ],
)
def test_other_arms_or_a_waiver_change_the_terms_once_results_were_seen(advanced, change):
    register(advanced.study("strong", **change), amend=True, because="Better.")
    assert ablagate.run(advanced.path).outcome == "advance"
    assert "not on the terms first registered" in advanced.check().message
    assert advanced.check(allow_amended=[advanced.path]).passed
    assert not advanced.check(allow_amended=["gates/other.yaml"]).passed


@pytest.mark.parametrize(
    ("before", "after", "compares"),
    [
        ({"results": "val.csv"}, {"results": "train.csv"}, True),
        ({}, {"cwd": "elsewhere"}, True),
        ({"parity": {"same_files": ["score.py"]}}, {}, True),
        ({}, {"resources": {"cpus": 4}, "shared": ["downloads"]}, False),
    ],
)
def test_what_an_arm_reads_and_reports_is_among_the_terms(before, after, compares):
    usual = {"study": "s", "command": "go", "arms": {"a": {"git": "x"}}, "gates": {"g": "a.x > 0"}}
    plans = (from_document(usual | keys) for keys in (before, after))
    assert changes_what_is_compared(*plans) == compares


def test_a_waiver_after_a_void_changes_no_terms(lab):
    lab.edit(
        "train.py",
        "range(ITEMS), correct",
        "range(int(share * 10), int(share * 10) + ITEMS), correct",
    )
    assert lab.run("strong").outcome == "void"
    waive = {"all": "No model is trained.", "items": "They are shifted."}
    register(lab.study("strong", parity={"waive": waive}), amend=True, because="Intended.")
    assert ablagate.run(lab.path).outcome == "advance"
    assert lab.check().passed


def test_recorded_accepts_any_decision_and_lists_what_has_changed(closed, cli):
    closed.run("sparse", file="sparsity", study="sparsity")
    closed.write("train.py", SCRIPT + "def unused(): pass\n")
    ended = cli("check", "gates/study.yaml", "gates/sparsity.yaml", "--expect", "recorded")
    assert (ended.code, ended.out.count("train.py")) == (0, 2)
    assert closed.run("tiny", study="void", validity={"v": "new.share > 2"}).outcome == "void"
    assert not closed.check("recorded").passed


def test_since_sees_through_a_git_filter(advanced):
    advanced.commit()
    advanced.git("config", "filter.lfs.clean", "sha256sum")
    advanced.write(".gitattributes", "*.parquet filter=lfs\n")
    advanced.git("add", "--renormalize", ".")
    advanced.commit()
    (parquet, *_) = sorted(advanced.root.glob("ledger/*/*/*.parquet"))
    assert len(advanced.git("show", f"HEAD:{parquet.relative_to(advanced.root)}").stdout) < 99
    assert advanced.check(since="HEAD").passed
    parquet.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in advanced.check(since="HEAD").message


@pytest.mark.parametrize("cached", [True, False])
def test_large_unread_columns_stay_out_of_the_ledger_until_a_diagnostic_reads_them(
    lab, monkeypatch, cached
):
    monkeypatch.setattr("ablagate.workflows.recording.UNREAD_BYTES", 1000)
    lab.edit(
        "train.py",
        "correct=right",
        "correct=right, odd=[False, True] * 50, big=[i * share for i in range(100)]",
    )
    verdict = lab.run("strong")
    assert verdict.provenance.unstored == ("big",)
    if not cached:
        shutil.rmtree(".ablagate")
    later = diagnose(lab.study("strong", diagnostics={"d": "new.big", "e": "new.odd"}))
    assert [each.value for each in later.diagnostics] == pytest.approx([49.5 * 0.8, 0.5])
    assert (later.provenance.unstored, ablagate.verify(later.path).diagnostics) == (
        (),
        later.diagnostics,
    )


def test_status_is_a_searchable_memory(closed, cli):
    closed.run("sparse", study="sparsity", hypothesis="Sparse  gates generalise.")
    (row,) = json.loads(cli("status", "--grep", "GENERAL", "--json").out)
    assert (row["mechanism"], row["hypothesis"]) == ("sparsity", "Sparse gates generalise.")
    assert (row["effects"][0]["value"], row["signer"][:4]) == (pytest.approx(0.2), "key-")
    assert [row["effects"][0][key] for key in ("require", "percent")] == [
        "new.correct - old.correct >= 5pp",
        True,
    ]
    assert cli("status", "--grep", "(").code == 2


def test_kept_rows_follow_the_ledger(closed, monkeypatch):
    monkeypatch.setattr("ablagate.workflows.status._WORTH_KEEPING", 0)
    rows = status(closed.root)
    assert (closed.root / ".ablagate/status.json").exists() and status(closed.root) == rows
    reopen(closed.root, "gating", "A bug.")
    assert [row.state for row in status(closed.root)] == ["reopened"]
    closed.write("ledger/signers", "")
    with pytest.raises(ablagate.VerificationError):
        status(closed.root)
