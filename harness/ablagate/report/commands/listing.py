"""What `status` and `replay` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from ablagate.judging.provenance import State
from ablagate.judging.verdict import GateResult, Verdict
from ablagate.report.claims import unit_of
from ablagate.report.model import SCREEN, Block, Grid, Item, Items, Prose, cut
from ablagate.report.sections.summary import brief, outcome_word
from ablagate.report.words import counted, foremost, grouped, labelled, listed

if TYPE_CHECKING:
    from rich.console import Console


@dataclass(frozen=True)
class Effect:
    gate: str
    status: str | None
    value: float
    low: float | None
    high: float | None
    require: str
    percent: bool


@dataclass(frozen=True)
class MechanismStatus:
    mechanism: str
    scope: dict[str, Any]
    state: State
    study: str
    attempts: int
    amended: bool
    time: str
    """Of its latest entry, as ISO 8601 text."""
    path: str | None
    """Its latest verdict's folder."""
    hypothesis: str | None = None
    signer: str | None = None
    effects: tuple[Effect, ...] = ()
    """Of the gate that decided it, or of one for each claim."""
    succeeds: str | None = None
    because: str | None = None


@dataclass(frozen=True)
class Replay:
    study: str
    result: Literal["identical", "same outcome", "different"]
    recorded: Verdict
    replayed: Verdict
    differing: tuple[str, ...]
    """The trials whose results are not bit-identical."""
    changed: tuple[str, ...]
    """The changes to code and libraries since the verdict."""
    retraced: tuple[str, ...] = ()
    """Those of `differing` that trained as before, but for nondeterministic rounding."""


def print_status(rows: Sequence[MechanismStatus], console: Console) -> None:
    from ablagate.report.formats.terminal import print_blocks

    print_blocks([_listing(rows)], console)


def status_page(rows: Sequence[MechanismStatus]) -> str:
    from ablagate.report.formats.html import document

    return document("Mechanisms", [_listing(rows)])


def print_replay(replay: Replay, console: Console) -> None:
    from ablagate.report.formats.terminal import print_blocks

    print_blocks(_replay(replay), console)


def _listing(rows: Sequence[MechanismStatus]) -> Block:
    later = grouped(rows, lambda row: row.succeeds)
    successors = {same[0].succeeds: listed(row.mechanism for row in same) for same in later}
    entries = tuple(_status(row, successors.get(row.mechanism)) for row in rows)
    return Items(entries) if rows else Prose("The ledger holds no such mechanism yet.")


def _status(row: MechanismStatus, successors: str | None) -> Item:
    facts = (
        f"study {row.study}" if row.study != row.mechanism else "",
        counted(row.attempts, "attempt") * bool(row.attempts)
        if row.time
        else "upgrade ablagate to read it",
        "amended" if row.amended else "",
        row.time[:10],
        f"signed by {row.signer}" if row.signer else "",
    )
    scope = f" ({labelled(row.scope)})" if row.scope else ""
    lineage = (
        row.succeeds and f"succeeds {row.succeeds}: {row.because}",
        successors and f"succeeded by {successors}",
    )
    notes = tuple(filter(None, (row.hypothesis, *map(_effect, row.effects), *lineage)))
    link = f"{row.path}/report.md" if row.path else ""
    return Item(", ".join(filter(None, facts)), row.state, row.mechanism + scope, notes, link)


def _effect(effect: Effect) -> str:
    gate = GateResult(effect.gate, None, effect.require, percent=effect.percent)
    value = unit_of(gate).bounded(effect.value, effect.low, effect.high)
    return f"{effect.gate} {value} {effect.status}: {effect.require}"


def _replay(replay: Replay) -> Iterator[Block]:
    recorded, replayed = outcome_word(replay.recorded), outcome_word(replay.replayed)
    finding = {
        "identical": f"every result is bit-identical, and the outcome is {recorded} again.",
        "same outcome": f"the results differ, and the outcome is {recorded} again.",
        "different": f"the ledger says {recorded}, and the replay says {replayed}.",
    }[replay.result]
    notes = (
        brief(replay.replayed) if replay.result == "different" else "",
        f"{counted(len(replay.differing), 'trial')} came out differently: "
        f"{listed(replay.differing, 5)}."
        if replay.differing
        else "",
        f"{len(replay.retraced):,} of them trained as before, but for nondeterministic rounding."
        * bool(replay.retraced),
        f"Changed since the verdict: {listed(replay.changed)}." if replay.changed else "",
    )
    yield Items((Item(finding, replay.result, replay.study, tuple(filter(None, notes))),))
    if replay.result != "identical":
        again = {gate.name: gate for gate in replay.replayed.gates}
        pairs = [(gate, again[gate.name]) for gate in replay.recorded.gates if gate.name in again]
        shown = foremost(pairs, SCREEN.entries, lambda pair: pair[0].status == pair[1].status)
        rows = tuple((old.name, _gate(old), _gate(new)) for old, new in shown)
        yield Grid(("gate", "recorded", "replayed"), rows)
        yield from cut(len(pairs), len(shown), "gate")
    yield Prose("A replay records nothing: the verdict in the ledger stands.", quiet=True)


def _gate(gate: GateResult) -> str:
    thresholds = () if gate.threshold is None else (gate.threshold,)
    return f"{unit_of(gate).figure(gate.value, thresholds)} {gate.status}".lstrip()
