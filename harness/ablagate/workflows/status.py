"""`status`: where each mechanism of a ledger stands."""

from pathlib import Path

from ablagate.closure.history import History
from ablagate.ledger.records import Registration
from ablagate.ledger.store import Ledger
from ablagate.report.commands.listing import MechanismStatus
from ablagate.study.files import shown


def status(root: Path) -> list[MechanismStatus]:
    """One row for each mechanism and value of its scope. It checks signatures, not evidence."""
    chains = Ledger(root).chains().values()
    return [
        MechanismStatus(
            mechanism=history.mechanism,
            scope=history.scope,
            state=history.state,
            study=history.registration.study["study"],
            attempts=len(history.attempts),
            amended=any(entry.record.because for entry in history.of(Registration)),
            time=history.entries[-1].record.time,
            path=shown(history.verdicts[-1].folder) if history.verdicts else None,
        )
        for chain in chains
        for history in History.by_scope(chain)
    ] + [
        MechanismStatus(chain.mechanism, {}, "newer release", chain.mechanism, 0, False, "", None)
        for chain in chains
        if chain.newer
    ]
