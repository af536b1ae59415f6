"""What `check`, `status` and `replay` print."""

from xml.etree import ElementTree

from ablagate.report.commands.checks import CheckResult, checks_junit, checks_markdown, print_checks
from ablagate.report.commands.listing import (
    Effect,
    MechanismStatus,
    Replay,
    print_replay,
    print_status,
)
from tests.report.samples import TIME, advance, close, flowed, printed

RESULTS = [
    CheckResult("gates/a.yaml", "close", True, "close, as expected", close()),
    CheckResult("gates/[b].yaml", "advance", False, "expected advance", close(study="second")),
    CheckResult("gates/c.yaml", "advance", False, "no verdict\nRun it first.", None),
]


def test_failed_check_says_which_gate_missed():
    text = flowed(printed(print_checks, RESULTS))
    assert "fail gates/[b].yaml: expected advance The only gate missed. margin is +0.16pp" in text
    assert text.endswith("no verdict Run it first. 1 of 3 checks passed.")


def test_expected_close_passes_in_junit():
    cases = ElementTree.fromstring(checks_junit(RESULTS)).iter("testcase")
    assert [case.find("failure") is None for case in cases] == [True, False, False]


def test_job_summary_puts_failures_first_and_fits_githubs_limit():
    text = checks_markdown(RESULTS)
    assert text.index("# CLOSE: second") < text.index("# CLOSE: starter")
    wordy = CheckResult("gates/a.yaml", "advance", True, "", advance(hypothesis="word " * 60_000))
    assert len(checks_markdown([wordy] * 5).encode()) < 2**20


def test_status_lists_scope_attempts_and_amendment():
    row = MechanismStatus("net/[gate]", {"data": "arc"}, "close", "pilot", 2, True, TIME, None)
    assert printed(print_status, [row]) == (
        "close  net/[gate] (data=arc): study pilot, 2 attempts, amended, 2027-03-04\n"
    )
    assert "no such mechanism" in printed(print_status, [])


def test_different_replay_sets_gates_side_by_side():
    replay = Replay("starter", "different", advance(), close(), ("gated seed 0",), ("net.py",))
    text = flowed(printed(print_replay, replay))
    assert "the ledger says advance, and the replay says close" in text
    assert "margin +8.10pp pass +0.16pp miss" in text
    assert "gated seed 0" in text
    assert "net.py" in text


def test_status_gives_an_effect_in_its_gates_unit():
    effect = Effect("margin", "miss", -0.0031, -0.0127, 0.0066, "a.x - b.x >= 5pp", True)
    row = MechanismStatus("net", {}, "close", "net", 1, False, TIME, None, effects=(effect,))
    assert "margin -0.31pp [-1.27, +0.66] miss: a.x - b.x >= 5pp" in printed(print_status, [row])
