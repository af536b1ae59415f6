"""What a verdict does not show."""

from collections.abc import Iterator

from ablagate.judging.verdict import Verdict
from ablagate.report.sections.gates import notes_of
from ablagate.report.wording import CHECKPOINTS_ONLY
from ablagate.report.words import counted, grouped, labelled, listed
from ablagate.study.checks import CHECKS


def remarks(verdict: Verdict) -> Iterator[str]:
    """The notes beside the gates and diagnostics, for a format that does not plot them."""
    gates = (*verdict.gates, *verdict.diagnostics)
    pairs = [(gate.name, note) for gate in gates for note in notes_of(gate)]
    for same in grouped(pairs, lambda pair: pair[1]):
        yield f"For {listed((name for name, _ in same), 4)}: {same[0][1].rstrip('.')}."


def caveats(verdict: Verdict) -> Iterator[str]:
    """A void, a preflight or a pilot claims nothing, so it has none."""
    if verdict.outcome == "void" or verdict.source in ("preflight", "pilot"):
        return
    if verdict.source == "table":
        yield "The gates may have been set after the results, and the arms may differ in any way."
    elif verdict.unmatched:
        yield "Unmatched: no gate compares two arms that were held to parity."
    if gates := [g.name for g in verdict.gates if g.by_chance and g.decided_by == "estimate"]:
        yield f"The estimate alone decided {listed(gates)}, so chance is not ruled out there."
    if len(verdict.seeds) == 1:
        yield "One seed: seed variance is unmeasured, and another seed may decide otherwise."
    if gates := [gate.name for gate in verdict.gates if CHECKPOINTS_ONLY in gate.notes]:
        yield f"The bounds of {listed(gates)} hold for {CHECKPOINTS_ONLY}, not for new seeds."
    sized = {f"{s.arm} is matched in {s.metric}" for s in verdict.selections if s.by == "match"}
    waived = [row for row in verdict.parity if row.status == "waived"]
    for rows in grouped(waived, lambda row: row.reason in sized and row.reason):
        checks = listed((row.check for row in rows), len(CHECKS))
        if rows[0].reason in sized:
            yield f"{rows[0].reason} alone, and differs in {checks}."
        else:
            yield f"Parity of {checks} was waived, and may explain a difference."
    for name, failed in {r.name: r.unmatched for r in verdict.arms if r.unmatched}.items():
        yield f"{name}, which decides nothing, is unmatched in {listed(failed, len(CHECKS))}."
    if verdict.trained_once:
        once = listed(verdict.trained_once)
        yield f"It rests on one training run of {once}; another may decide otherwise."
    if names := listed(result.name for result in verdict.arms if result.role == "reference"):
        yield f"A reference ({names}) is unmatched: it shares only the items."
    if stages := [stage.name for stage in verdict.stages if stage.status == "skipped"]:
        yield f"Skipped stages ({listed(stages)}) were not tested."
    if (history := verdict.provenance) is None:
        return
    if any(amendment.moves_goalposts for amendment in history.amendments):
        yield "Its terms were changed after trials had started."
    if history.predating:
        yield (
            f"{history.predating:,} of {counted(history.trials, 'trial')} had finished before "
            "registration, so some results could have been known."
        )
    if history.pilots:
        yield f"Its terms were chosen after {counted(len(history.pilots), 'pilot')} on other seeds."
    if history.twins:
        twins = listed(twin.mechanism for twin in history.twins)
        yield f"This was not a first look: {twins} had tried the same code and contrast."
    if history.scope:
        siblings = listed(sibling.mechanism for sibling in history.siblings)
        tried = f"; other values were tried as {siblings}" if history.siblings else ""
        yield f"It speaks only for {labelled(history.scope)}{tried}."
