"""From a verdict to its report.

A void report holds no gate value, arm result or diagnostic. `verdict.path` is never read here,
since `report.md` is signed and must read the same wherever the ledger lies.
"""

from collections.abc import Iterator
from dataclasses import replace

from ablagate.judging.verdict import Verdict
from ablagate.report.claims import with_one_unit
from ablagate.report.model import Item, Items, Prose, Report, Room, Section, at_most
from ablagate.report.sections import charts, summary
from ablagate.report.sections.arms import arms_section
from ablagate.report.sections.caveats import caveats
from ablagate.report.sections.changes import changes_section
from ablagate.report.sections.differences import differences_section
from ablagate.report.sections.flips import flips_section
from ablagate.report.sections.gates import forest_section
from ablagate.report.sections.history import history_section
from ablagate.report.sections.parity import parity_section
from ablagate.report.words import grouped, listed, one_line

ANY_STUDY = "STUDY"


def build(
    verdict: Verdict, room: Room, study: str = ANY_STUDY, folder: str | None = None
) -> Report:
    """The suggested commands name the study's file and the verdict's folder only if given them."""
    verdict = with_one_unit(verdict)
    mechanism = [verdict.mechanism] if verdict.mechanism != verdict.study else []
    hypothesis = one_line(verdict.hypothesis or "")
    return Report(
        outcome=summary.outcome_word(verdict),
        study=verdict.study,
        subject=", ".join([*mechanism, *summary.labels(verdict)]),
        why=(
            *([Prose(f"Hypothesis: {hypothesis}", quiet=True)] if hypothesis else []),
            *summary.why(verdict),
        ),
        next=tuple(summary.next_steps(verdict, study, folder or "VERDICT_DIR")),
        sections=tuple(section for section in _sections(verdict, room) if any(section.blocks)),
    )


def _sections(verdict: Verdict, room: Room) -> Iterator[Section]:
    history = verdict.provenance
    yield differences_section(verdict.differences, room)
    if verdict.outcome != "void" and verdict.source != "preflight":
        gates = forest_section("Gates", verdict.gates, room)
        yield replace(gates, blocks=(*gates.blocks, *charts.looks(verdict.gates)), keyed=True)
        yield _stages(verdict, room)
        yield arms_section(verdict, room)
        yield Section("Curves", tuple(charts.curves(verdict, room)))
        yield flips_section(() if room.folded else verdict.flips)
        if verdict.diagnostics:
            added_later = history.added_later if history else ()
            title = "Diagnostics, which decide nothing"
            yield forest_section(title, verdict.diagnostics, room, added_later)
    yield changes_section(verdict, room)
    yield parity_section(verdict.parity, room)
    yield from _validity(verdict, room)
    if history:
        yield history_section(history, verdict.method, room)
    yield Section("What this does not show", (Items(tuple(map(Item, caveats(verdict)))),))


def _stages(verdict: Verdict, room: Room) -> Section:
    entries = [
        Item(
            listed(gate.name for gate in verdict.gates if gate.stage == stage.name),
            stage.status,
            stage.name,
        )
        for stage in verdict.stages
    ]
    return Section("Stages", (Items(at_most(room.entries, entries, "stage")),))


def _validity(verdict: Verdict, room: Room) -> Iterator[Section]:
    checks = verdict.validity
    if room.folded and all(check.status in ("pass", "skipped") for check in checks):
        entries = tuple(
            Item(listed(check.name for check in same), same[0].status or "")
            for same in grouped(checks, lambda check: check.status)
        )
        yield Section("Validity", (Items(entries),))
    elif checks:
        yield forest_section("Validity", checks, room)
