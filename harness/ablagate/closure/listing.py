"""A mechanism's entries as the rows that `status` lists."""

from collections.abc import Iterator

from ablagate.closure.history import History
from ablagate.ledger.chain import Chain
from ablagate.ledger.records import Decision, Registration
from ablagate.report.commands.listing import Effect, MechanismStatus
from ablagate.study.files import shown
from ablagate.study.words import one_line


def rows_of(chain: Chain) -> Iterator[MechanismStatus]:
    name, histories = chain.mechanism, History.by_scope(chain)
    if chain.newer:
        yield MechanismStatus(name, {}, "newer release", name, 0, False, "", None)
    elif chain.entries and not histories:
        last = chain.entries[-1]
        yield MechanismStatus(
            name, {}, "piloted", name, 0, False, last.record.time, None, signer=last.signer.name
        )
    for history in histories:
        verdict, written = (
            history.verdicts[-1] if history.verdicts else None,
            history.registration.study,
        )
        succeeds = written.get("succeeds") or {}
        yield MechanismStatus(
            mechanism=name,
            scope=history.scope,
            state=history.state,
            study=written["study"],
            attempts=len(history.attempts),
            amended=any(entry.record.because for entry in history.of(Registration)),
            time=history.entries[-1].record.time,
            path=shown(verdict.folder) if verdict else None,
            hypothesis=one_line(written.get("hypothesis") or "") or None,
            signer=(verdict or history.entries[-1]).signer.name,
            effects=tuple(_effects(verdict.record)) if verdict else (),
            succeeds=succeeds.get("mechanism"),
            because=one_line(succeeds.get("because", "")) or None,
        )


def _effects(record: Decision) -> Iterator[Effect]:
    """Of each claim or of the whole, the first gate that missed, or was undecided, or passed."""
    parts = record.plan.parts.values() if record.plan else [record.gates]
    for names in ({gate.name for gate in part} for part in parts):
        own = [gate for gate in record.gates if gate.name in names]
        gate = min(own, key=lambda each: {"miss": 0, "inconclusive": 1}.get(each.status or "", 2))
        if gate.value is not None:
            yield Effect(gate.name, gate.status, gate.value, gate.low, gate.high)
