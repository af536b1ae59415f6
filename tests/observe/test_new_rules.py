"""A release may add a check or a bound, and every verdict from before still verifies."""

from pathlib import Path

import pytest

import ablagate
from ablagate.judging.parity import groups
from ablagate.judging.parity.findings import mismatch
from ablagate.judging.stats import bounds
from ablagate.report import findings
from ablagate.study import checks, rules
from tests.observe.loops import Loop, arms, failures, rows

ROOT = Path(__file__).parents[2]
LEDGERS = (ROOT / "ledger", ROOT / "tests/ledger/frozen", ROOT / "tests/ledger/format1")
STORED = [path.parent for ledger in LEDGERS for path in ledger.rglob("verdict.dsse.json")]


class Wider(bounds.Bounds):
    def _margin(self, slope, side, risk):
        return 2 * super()._margin(slope, side, risk)


def release_toys(patch):
    patch.setitem(groups.COMPARISONS, "toy", lambda pair: [mismatch("toy", pair.shared)])
    patch.setitem(checks.VERSIONS, "toy", 1)
    patch.setitem(findings.WORDS, "toy", "a toy over {:#update}")
    # This list is made from `checks.VERSIONS` on import.
    patch.setitem(checks.WAIVER_ALIASES, "all", (*checks.MEASURED_CHECKS, "toy"))
    patch.setattr(rules, "BOUNDS", rules.BOUNDS + 1)
    patch.setitem(bounds.VERSIONS, rules.BOUNDS, Wider)


def test_a_new_check_and_a_new_bound_leave_stored_verdicts_alone(lab):
    def run(name):
        gates = {"helps": {"require": "new.correct - old.correct >= 5pp", "confidence": "95%"}}
        return lab.run("strong", study=name, file=name, gates=gates)

    before = run("before")
    with pytest.MonkeyPatch.context() as patch:
        release_toys(patch)
        after = run("after")
        verified = ablagate.verify(after.path)
        assert [row.status for row in verified.parity if row.check == "toy"] == ["waived"]
        assert failures(rows(*arms(Loop))) == {"toy": "a toy over 40 updates"}
        old, new = before.gates[0], verified.gates[0]
        assert new.value - new.low == pytest.approx(2 * (old.value - old.low))
        assert ablagate.verify(before.path).gates == before.gates
        assert len(STORED) > 40
        for folder in (before.path, *STORED):
            assert "toy" not in [row.check for row in ablagate.verify(folder).parity]
    with pytest.raises(ablagate.VerificationError, match="newer"):
        ablagate.verify(after.path)
