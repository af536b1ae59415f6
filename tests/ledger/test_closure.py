"""First a researcher who badly wants a pass, then an honest one."""

import shutil

import pytest
import yaml

import ablagate
from ablagate import Refusal, TrialCrashed
from ablagate.workflows.register import register, reopen
from ablagate.workflows.status import status
from tests.lab import SCRIPT, study

LOWER = {"helps": "new.correct - old.correct >= 0.5pp"}
SUCCEEDS = {"mechanism": "gating", "because": "A better gate."}


def arms(**variants):
    return {name: {"config": {"variant": variant}} for name, variant in variants.items()}


@pytest.mark.parametrize("change", [{"seeds": [3, 4]}, {"gates": LOWER}, {"config": {"width": 9}}])
def test_a_closed_mechanism_refuses_any_change(closed, change):
    with pytest.raises(Refusal, match=r"(?s)`gating` is closed.*->.*succeeds.*reopen gating"):
        closed.run(**change)
    with pytest.raises(Refusal, match="is closed"):
        register(closed.path, amend=True, because="Please.")
    assert closed.entries() == ["0001-registration", "0002-verdict"]


@pytest.mark.parametrize(
    "change",
    [
        {"seeds": [3, 4]},
        {"gates": LOWER, "succeeds": SUCCEEDS},
        {"config": {"width": 9}, "scope": ["width"]},
        {"arms": arms(p="weak", q="base"), "gates": {"g": "q.correct < p.correct"}},
        {
            "arms": arms(new="weak", old="base", straw="tiny"),
            "gates": {"g": "new.correct > max(old.correct, straw.correct)"},
        },
    ],
)
def test_another_name_does_not_reopen_it(closed, change):
    with pytest.raises(Refusal, match=r"closed mechanism `gating`.*variant \(base, weak\)"):
        closed.run(study="fresh", **change)
    assert not (closed.root / "ledger/fresh").exists()


def rename_script(lab):
    (lab.root / "train.py").unlink()
    (lab.root / "helper.py").unlink()
    lab.write("pkg/__init__.py", '"""New."""\n')
    lab.write("pkg/sizes.py", "# Sizes.\nITEMS = (100)\n")
    text = SCRIPT.replace("from helper import ITEMS", "from . import sizes  # moved")
    text = text.replace("ITEMS", "sizes.ITEMS").replace("Accuracy is", "Nothing is")
    lab.write("pkg/better.py", text)


def test_renamed_and_commented_files_are_the_same_code(closed):
    rename_script(closed)
    with pytest.raises(Refusal, match="it has the same code"):
        closed.run(study="fresh", run="pkg.better:trial", gates=LOWER, succeeds=SUCCEEDS)


def test_a_renamed_and_edited_script_runs_and_shows_what_it_resembles(closed):
    rename_script(closed)
    closed.edit("pkg/better.py", "def trial", "UNUSED = 1\n\n\ndef attempt")
    verdict = closed.run(study="fresh", run="pkg.better:attempt", gates=LOWER)
    assert (verdict.provenance.neighbours, verdict.provenance.twins) == (("gating",), ())
    assert closed.check().passed


@pytest.mark.parametrize(
    ("imports", "call", "before", "after"),
    [
        ("import new, old", "old.gain()", "old.gain()", "new.gain()"),
        ("import new, old\nfrom old import gain", "gain()", "from old", "from new"),
        ("from new import gain as g, none", "none()", "gain as g, none", "none as g, gain as none"),
    ],
)
def test_calling_another_module_is_new_code(lab, imports, call, before, after):
    lab.write("old.py", "def gain():\n    return 0\n")
    lab.write("new.py", "def gain():\n    return 0.2\ndef none():\n    return 0\n")
    lab.edit("train.py", "import os", f"import os\n{imports}")
    lab.edit("train.py", "    right =", f"    share += {call} * (share > 0.5)\n    right =")
    assert lab.run().outcome == "close"
    lab.edit("train.py", before, after)
    assert lab.run(study="second", succeeds=SUCCEEDS).outcome == "advance"


def test_other_data_under_the_same_name_may_succeed(lab):
    lab.edit(
        "train.py", 't.config["variant"]]', 't.config["variant"]] * float(open("x.csv").read())'
    )
    lab.write("x.csv", "1")
    assert lab.run().outcome == "close"
    (lab.root / "x.csv").unlink()
    with pytest.raises(Refusal, match="only other numbers"):
        lab.run(study="second", succeeds=SUCCEEDS)
    lab.write("x.csv", "1.1")
    with pytest.raises(Refusal, match="says what is new"):
        lab.run(study="second")
    assert lab.run(study="second", succeeds=SUCCEEDS).provenance.lineage


def test_a_deleted_cache_or_new_comments_give_the_recorded_verdict(closed):
    shutil.rmtree(closed.root / ".ablagate")
    closed.edit("train.py", "Accuracy is", "Now accuracy is")
    closed.write("helper.py", "ITEMS = 100  # enough\r\n")
    closed.write(
        "gates/study.yaml", "# Reformatted.\n" + yaml.dump(study(), default_flow_style=True)
    )
    verdict = ablagate.run(closed.path)
    assert (verdict.outcome, verdict.path) == ("close", "ledger/gating/0002-verdict")
    assert not (closed.root / ".ablagate").exists()


def test_deleting_the_verdict_blocks_a_retry_under_any_name(closed):
    shutil.rmtree(closed.root / "ledger/gating/0002-verdict")
    for name in ("gating", "fresh"):
        with pytest.raises(
            ablagate.VerificationError, match="0002-verdict: This entry was removed"
        ):
            closed.run(study=name, gates=LOWER)


@pytest.fixture
def peeked(lab):
    """A run that was stopped after it had started."""
    lab.write("crash", "")
    lab.study()
    register(lab.path)
    # Only the step crashes, so that the preflight of the matched arms passes.
    lab.edit("train.py", "and share > 0.5", "and share < 0.5")
    lab.steps = {
        "steps": {"late": {"config": {"variant": "tiny"}}},
        "validity": {"v": "late.share > 0"},
    }
    with pytest.raises(TrialCrashed, match="out of memory"):
        lab.run(**lab.steps)
    (lab.root / "crash").unlink()
    return lab


def test_lowering_the_bar_after_a_look_shows_for_good(peeked):
    with pytest.raises(Refusal, match="--amend --because"):
        peeked.run(gates=LOWER, **peeked.steps)
    register(peeked.path, amend=True, because="Five was a typo.")
    verdict = ablagate.run(peeked.path)
    assert verdict.outcome == "advance"
    assert [attempt.ended for attempt in verdict.provenance.attempts] == ["abandoned", "advance"]
    assert "Five was a typo." in (peeked.root / verdict.path / "report.md").read_text()
    assert "--allow-amended" in peeked.check().message
    assert peeked.check(allow_amended=True).passed


def test_renaming_after_a_look_shows_for_good(peeked):
    verdict = peeked.run(study="fresh", gates=LOWER, succeeds=SUCCEEDS)
    assert [(twin.mechanism, twin.attempts) for twin in verdict.provenance.twins] == [("gating", 1)]
    assert verdict.provenance.predating == 4
    assert "tried before as `gating`" in peeked.check().message


def test_a_run_voided_on_purpose_is_counted(lab):
    assert lab.run(validity={"never": "new.share > 2"}).outcome == "void"
    with pytest.raises(Refusal, match=r"validity\.never"):
        lab.run()
    register(lab.path, amend=True, because="Wrong check.")
    (amendment,) = (verdict := ablagate.run(lab.path)).provenance.amendments
    assert amendment.moves_goalposts
    assert [attempt.ended for attempt in verdict.provenance.attempts] == ["void", "close"]


def test_one_more_difference_between_the_arms_shows_for_good(closed):
    closed.edit("train.py", "    right =", "    dict(t.config)\n    right =")
    wider = arms(new="weak", old="base")
    wider["new"]["config"]["note"] = 1
    assert closed.run(study="fresh", arms=wider, gates=LOWER).outcome == "advance"
    assert "tried before as `gating` (close)" in closed.check().message


@pytest.mark.parametrize(
    "change", [{"arms": arms(new="weak", old="tiny")}, {"gates": {"g": "new.correct > 0.5"}}]
)
def test_a_weaker_control_or_none_shows_what_closed_on_this_script(closed, change):
    verdict = closed.run(study="fresh", **change)
    assert (verdict.outcome, verdict.provenance.neighbours) == ("advance", ("gating",))
    assert "gating" in (closed.root / verdict.path / "report.md").read_text()


def test_a_scope_that_no_trial_reads_separates_nothing(lab):
    lab.run(config={"dataset": "a"}, scope=["dataset"])
    assert lab.run(config={"dataset": "b"}, scope=["dataset"], gates=LOWER).outcome == "advance"
    assert "tried before as `gating (dataset=a)`" in lab.check().message


def test_an_advance_does_not_shield_another_treatment(advanced):
    register(advanced.study("weak"), amend=True, because="Another variant.")
    assert not ablagate.run(advanced.path).regressed
    with pytest.raises(Refusal, match="is closed"):
        advanced.run("weak", gates=LOWER)


def test_a_package_that_shadows_the_script_is_other_code(advanced):
    advanced.write("train/__init__.py", SCRIPT.replace("0.8", "0.52"))
    assert "train/__init__.py" in advanced.check().message
    assert ablagate.run(advanced.path).regressed


def test_thin_entry_files_are_not_each_others_copies(lab):
    for name in ("one", "two"):
        lab.write(f"{name}.py", f"import train\nNAME = {name!r}\ndef go(t):\n    train.trial(t)\n")
        assert lab.run(study=name, run=f"{name}:go").outcome == "close"


def test_a_crash_that_is_fixed_goes_through(peeked):
    peeked.edit("helper.py", "100", "200")
    verdict = ablagate.run(peeked.path)
    assert (verdict.outcome, verdict.provenance.amendments) == ("close", ())
    assert verdict.provenance.attempts[-1].changed == ("helper.py",)


def test_a_study_changes_freely_until_its_trials_start(lab):
    assert register(lab.study()) == "ledger/gating/0001-registration"
    assert register(lab.path) is None
    assert lab.run(gates=LOWER).provenance.amendments == ()
    assert lab.check().passed


def test_an_unrelated_mechanism_on_the_same_script_goes_through(closed):
    verdict = closed.run("sparse", study="sparsity")
    assert (verdict.outcome, verdict.provenance.twins) == ("advance", ())
    assert closed.check().passed


def test_sharing_a_comparison_that_passed_needs_only_succeeds(lab):
    gates = {"helps": "new.correct - old.correct >= 5pp", "sane": "old.correct > straw.correct"}
    assert lab.run(arms=arms(new="weak", old="base", straw="tiny"), gates=gates).outcome == "close"
    others = arms(new="sparse", old="base", straw="tiny")
    with pytest.raises(Refusal, match=r"(?s)variant \(base, tiny\).*The rule: .*succeeds: "):
        lab.run(study="sparsity", arms=others, gates=gates)
    assert (
        lab.run(study="sparsity", arms=others, gates=gates, succeeds=SUCCEEDS).outcome == "advance"
    )
    assert lab.check().passed


def test_new_code_succeeds_with_its_lineage(closed):
    closed.edit("train.py", '"weak": 0.51', '"weak": 0.52')
    with pytest.raises(Refusal, match="is closed"):
        closed.run()
    with pytest.raises(Refusal, match="new code on the entry point"):
        closed.run(study="second")
    assert closed.run(study="second", succeeds=SUCCEEDS).outcome == "close"
    closed.edit("train.py", '"weak": 0.52', '"weak": 0.6')
    with pytest.raises(Refusal, match=r"succeeds: \{mechanism: second"):
        closed.run(study="third", succeeds=SUCCEEDS)
    verdict = closed.run(study="third", succeeds=SUCCEEDS | {"mechanism": "second"})
    assert [each.mechanism for each in verdict.provenance.lineage] == ["second", "gating"]
    assert closed.check().passed


def test_a_registered_scope_closes_value_by_value(lab):
    lab.edit("train.py", "    right =", "    t.config.get('dataset')\n    right =")
    scoped = {"scope": ["dataset"]}
    assert lab.run(config={"dataset": "a"}, **scoped).outcome == "close"
    with pytest.raises(Refusal, match=r"gating \(dataset=a\)` is closed"):
        lab.run(config={"dataset": "a"}, gates=LOWER, **scoped)
    with pytest.raises(Refusal, match="is closed"):
        lab.run(config={}, gates=LOWER)
    verdict = lab.run(config={"dataset": "b"}, gates=LOWER, **scoped)
    assert [(s.mechanism, s.state) for s in verdict.provenance.siblings] == [
        ("gating (dataset=a)", "close")
    ]
    assert ">= 5pp -> " in verdict.provenance.siblings[0].because
    assert lab.check().passed
    rows = [(row.scope["dataset"], row.state, row.attempts) for row in status(lab.root)]
    assert rows == [("a", "close", 1), ("b", "advance", 1)]


def test_reopening_is_signed_and_shown(closed):
    reopen(closed.root, "gating", "The gate was never applied.")
    assert "was reopened" in closed.check("close").message
    closed.edit("train.py", '"weak": 0.51', '"weak": 0.6')
    verdict = ablagate.run(closed.path)
    assert [each.because for each in verdict.provenance.reopenings] == [
        "The gate was never applied."
    ]
    assert [attempt.ended for attempt in verdict.provenance.attempts] == ["close", "advance"]
    assert closed.check().passed


def test_an_advance_reruns_as_a_regression_gate_and_a_miss_locks_nothing(advanced):
    advanced.edit("train.py", '"strong": 0.8', '"strong": 0.52')
    assert "train.py" in advanced.check().message
    verdict = ablagate.run(advanced.path)
    assert (verdict.exit_code, verdict.regressed) == (3, True)
    assert [row.state for row in status(advanced.root)] == ["regressed"]
    assert not advanced.check().passed
    advanced.edit("train.py", '"strong": 0.52', '"strong": 0.9')
    assert ablagate.run(advanced.path).outcome == "advance"
    assert advanced.check().passed


def test_a_later_close_does_not_block_an_earlier_advance(advanced):
    higher = {"helps": "new.correct - old.correct >= 50pp"}
    assert advanced.run("strong", file="bold", study="bold", gates=higher).outcome == "close"
    advanced.edit("helper.py", "100", "200")
    assert ablagate.run(advanced.path).outcome == "advance"
    assert advanced.check().passed


def test_changed_inputs_make_an_advance_stale(lab):
    lab.write("data.txt", "one")
    lab.run("strong", inputs=["data.txt"])
    lab.write("data.txt", "other")
    assert "data.txt" in lab.check().message
    (lab.root / "data.txt").unlink()
    assert lab.check().passed
