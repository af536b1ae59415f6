"""A mechanism's entries as the rows that `status` lists."""

from collections.abc import Iterator

from ablagate.closure.history import History
from ablagate.ledger.chain import Chain
from ablagate.ledger.records import Decision, Registration
from ablagate.report.commands.listing import Effect, MechanismStatus
from ablagate.study.files import shown
from ablagate.study.language.expression import Number
from ablagate.study.reads import sums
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
    study, decided = record.resolved, {gate.name: gate for gate in record.gates}
    order = {"miss": 0, "inconclusive": 1}
    for gates in study.parts.values():
        gate = min(gates, key=lambda each: order.get(decided[each.name].status or "", 2))
        found, summands = decided[gate.name], next(sums(study, gate.scaled))
        percent = any(isinstance(node, Number) and node.percent for node, _ in summands)
        if found.value is not None:
            numbers = (found.value, found.low, found.high)
            yield Effect(gate.name, found.status, *numbers, str(gate.claim), percent)
