"""Ledgers in format 1, which every release must go on reading. Never edit or regenerate them."""

import shutil
from pathlib import Path

import pytest

import ablagate
from ablagate.workflows.status import status

FROZEN = Path(__file__).with_name("frozen")
SHIPPED = Path(__file__).parents[2] / "ledger"


@pytest.mark.parametrize(
    ("folder", "outcome"),
    [
        ("gating/0002-verdict", "void"),
        ("gating/0005-verdict", "inconclusive"),
        ("gating/0008-verdict", "close"),
        ("gating/0011-verdict", "close"),
        ("gating/0012-diagnosis", "close"),
        ("sparsity/0002-verdict", "advance"),
        ("sparsity/0004-verdict", "close"),
    ],
)
def test_each_verdict_verifies(folder, outcome):
    assert ablagate.verify(FROZEN / "ledger" / folder).outcome == outcome


def test_each_shipped_verdict_verifies():
    verdicts = [ablagate.verify(path.parent) for path in SHIPPED.rglob("verdict.dsse.json")]
    assert len({verdict.mechanism for verdict in verdicts}) == 6


def test_its_history_reads_whole():
    rows = [(row.mechanism, row.state, row.attempts, row.amended) for row in status(FROZEN)]
    assert rows == [("gating", "close", 4, True), ("sparsity", "regressed", 2, False)]


def test_its_closure_still_knows_the_code(lab):
    shutil.copytree(FROZEN / "ledger", "ledger", dirs_exist_ok=True)
    for name in ("train", "helper"):
        shutil.copy(FROZEN / f"{name}.txt", f"{name}.py")
    with pytest.raises(ablagate.Refusal, match="it has the same code"):
        lab.run(study="fresh", seeds=[9])
