"""What a report says in each situation. Every format takes these sentences from one model."""

import shlex
from dataclasses import replace

import pytest
import yaml

from ablagate.judging.findings import ParityResult
from ablagate.judging.provenance import Amendment
from ablagate.judging.verdict import GroupResult
from ablagate.report import render
from ablagate.report.formats.terminal import print_verdict
from tests.report.samples import (
    PAIR,
    TIME,
    WAIVER,
    advance,
    arm,
    close,
    each_gate,
    everything,
    flowed,
    gate,
    history,
    printed,
    void,
)


def said(verdict, format="text"):
    return flowed(render(verdict, format))


def opening(verdict):
    return flowed(render(verdict, "text").split("\n\n")[0])


def test_close_opens_with_outcome_reason_and_both_ways_on():
    text = opening(close(mechanism="ceer/energy"))
    assert text.startswith("CLOSE starter (ceer/energy)")
    assert "The only gate missed. - margin is +0.16pp and needs >= 5pp." in text
    assert "succeeds: {mechanism: ceer/energy, because: TEXT}" in text
    assert "ablagate reopen ceer/energy --because TEXT" in text


@pytest.mark.parametrize("mechanism", ["a/b-c", "null", "1e3", "a b, c: $(d)"])
def test_suggested_lines_name_the_mechanism_when_pasted(mechanism):
    lines = [line.strip() for line in render(close(mechanism=mechanism), "text").splitlines()]
    succeeds = next(line for line in lines if line.startswith("succeeds:"))
    reopen = next(line for line in lines if line.startswith("ablagate reopen"))
    assert yaml.safe_load(succeeds)["succeeds"]["mechanism"] == mechanism
    assert shlex.split(reopen)[2] == mechanism


def test_inconclusive_suggests_power_and_an_amendment_for_this_study():
    undecided = gate(status="inconclusive", low=0.03, decided_by="bounds")
    verdict = advance(outcome="inconclusive", gates=(gate("other"), undecided), path="ledger/a")
    text = flowed(printed(lambda v, console: print_verdict(v, console, "my gates/a.yaml"), verdict))
    assert "Of 2 gates, 1 could not be decided and 1 passed." in text
    assert "margin is +8.10pp [+3.00, +10.00] and needs >= 5pp at 95% confidence." in text
    assert "ablagate power 'my gates/a.yaml' --pilot ledger/a" in text
    assert "ablagate register 'my gates/a.yaml' --amend --because TEXT" in text


@pytest.mark.parametrize("width", [30, 80])
def test_void_prints_its_waiver_once_and_unbroken(width):
    text = printed(print_verdict, void(), width=width)
    assert text.count(f"\n{WAIVER}\n") == 1
    assert "update 251: lr 0.001 against 0.003" in flowed(text)


@pytest.mark.parametrize("format", ["text", "md", "html", "junit", "latex"])
def test_void_shows_no_gate_or_arm_value_even_if_given_some(format):
    text = render(void(gates=advance().gates, arms=advance().arms), format)
    assert "parity failed on parameters and optimizer" in flowed(text)
    assert "8.10" not in text
    assert "91.2" not in text


def test_void_names_problems_and_failed_validity_checks():
    short = gate("full", "miss", 1023.0, None, None, percent=False, threshold=1024.0)
    short = replace(short, comparison="==", require="count(gated.correct) == 1024")
    text = opening(void(parity=(), validity=(short,), problems=("plain seed 1 is missing.",)))
    assert "plain seed 1 is missing." in text
    assert "full is 1,023 and needs == 1,024." in text


def test_preflight_never_reads_as_an_advance_nor_asks_for_an_amendment():
    passed = said(advance(source="preflight", provenance=None))
    assert passed.startswith("PARITY HOLDS")
    assert "advance" not in passed.lower()
    assert "--amend" not in said(void(source="preflight", provenance=None))


def test_judged_table_is_labelled_and_closes_nothing():
    text = opening(close(source="table", parity=(), provenance=None))
    assert "neither pre-registered nor parity-checked" in text
    assert "reopen" not in text


def test_regression_locks_nothing():
    text = opening(close(regressed=True))
    assert text.startswith("REGRESSED")
    assert "locks nothing" in text
    assert "reopen" not in text


def test_advance_owns_up_in_its_first_lines():
    amended = history(amendments=(Amendment(TIME, "bar too high", ("gates.margin",), True),))
    lucky = gate(low=0.01, within_noise=True)
    text = opening(advance(gates=(lucky,), provenance=amended, unmatched=True))
    assert text.startswith("ADVANCE starter (unmatched, amended)")
    assert "margin is +8.10pp and needs >= 5pp (within noise)." in text
    assert "--accept STUDY" in text


def test_groups_are_counted_from_the_data():
    losing = each_gate({"binding": -0.011, "order": 0.008, "induction": -0.002}, at_least=2)
    text = said(close(gates=(losing,)))
    assert "holds in 1 of 3 groups (2 needed); at family=binding it is -1.10pp" in text
    assert text.count("(miss)") == 2


@pytest.mark.parametrize(
    ("require", "expected"),
    [
        ("gated.accuracy >= 5%", " 8.10% "),
        ("1 - gated.error >= 5%", " 8.10% "),
        ("(gated.accuracy - plain.accuracy) / plain.accuracy >= 5%", " 8.10% "),
        ("gated.accuracy > plain.accuracy", " +8.10pp "),
        ("min(gated.accuracy - a.accuracy, gated.accuracy - b.accuracy) > 0.05", " +8.10pp "),
    ],
)
def test_differences_are_in_points_and_levels_in_percent(require, expected):
    assert expected in said(advance(gates=(gate(require=require),)))


@pytest.mark.parametrize(
    ("require", "reference", "expected"),
    [
        ("gated.x - plain.x >= 5pp", 0.6, "has higher x, at 60.00%, than gated (50.00%) and plain"),
        ("gated.x - plain.x >= 5pp", 0.4, None),
        ("plain.x - gated.x >= 5pp", 0.4, "has lower x, at 40.00%, than gated (50.00%) and plain"),
        ("plain.x - gated.x >= 5pp", 0.6, None),
    ],
)
def test_reference_that_beats_the_treatments_is_pointed_out(require, reference, expected):
    values = {"gated": ("treatment", 0.5), "plain": ("control", 0.45)}
    values["guess"] = ("reference", reference)
    arms = tuple(arm(name, *value, metric="x") for name, value in values.items())
    text = said(advance(gates=(gate(require=require),), arms=arms))
    assert f"The reference guess {expected}" in text if expected else "The reference" not in text


def test_metric_gated_in_points_is_in_percent_throughout():
    def diagnostic(require):
        return gate(require, None, require=require, percent=False, threshold=None, comparison=None)

    arms = (arm("gated", "treatment", 0.5, percent=False),)
    diagnostics = (diagnostic("gated.accuracy"), diagnostic("gated.accuracy / plain.accuracy"))
    text = said(advance(arms=arms, diagnostics=diagnostics))
    assert "gated 50.00%" in text
    assert "gated.accuracy is 8.10%" in text
    assert "plain.accuracy is 0.0810" in text


def test_reference_is_not_set_against_an_intervention():
    arms = (*advance().arms, arm("guess", "reference", 0.7))
    assert "The reference" not in said(advance(arms=arms))


def test_gate_on_some_cohorts_adds_no_second_table():
    cohorts = tuple(GroupResult({"family": name}, None, 0.5) for name in "ab")
    whole = arm("gated", "treatment", 0.5, cohorts=cohorts)
    part = replace(whole, where={"family": ("a",)}, cohorts=cohorts[:1])
    assert said(advance(arms=(whole, part))).count("by family") == 1


def test_arm_with_fewer_seeds_says_so():
    arms = (arm("gated", "treatment", 0.5), arm("chance", "reference", 0.1, seeds=1))
    assert "chance (reference, 1 seed) 10.00%" in said(advance(arms=arms))


def test_matched_checks_fold_without_hiding_that_another_pair_was_waived():
    waived = ParityResult("flops", ("gated", "wide"), "waived", "1 against 2 GFLOP", "wider")
    text = said(advance(parity=(*advance().parity, waived)))
    assert "flops of gated and wide: 1 against 2 GFLOP reason: wider" in text
    assert "Parity of gated and wide; of gated and plain" in text
    assert f"modules, flops ({' and '.join(PAIR)}), backward" in text


@pytest.mark.parametrize("format", ["text", "md", "html"])
def test_every_qualification_is_shown(format):
    verdict = everything()
    verdict = replace(verdict, gates=(*verdict.gates, gate(notes=("these checkpoints only",))))
    text = said(verdict, format)
    expected = [
        "blocked at stage x",
        "amended, reopened, tried before, attempt 2",
        "closed for x=x",
        "It speaks only for x=x; other values were tried as x.",
        "seed variance is unmeasured",
        "The bounds of margin hold for these checkpoints only",
        "reason: x",
        "flops: x",
        "x=x was selected from 4 candidates",
        "added after the verdict",
        "UTC: abandoned",
        "after changes to x: close",
        "x (close, 2 attempts), because: x",
        "x (same code and contrast, close, 2 attempts)",
        "9 trials, 1 reused",
        "1 of 9 trials had finished before registration",
        "after a lost worker: x",
        "A reference (b) is unmatched",
        "Skipped stages (later)",
    ]
    assert [phrase for phrase in expected if phrase not in text] == []
