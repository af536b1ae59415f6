"""The words for what the rules found. They may change; the rules may not."""

from dataclasses import replace

from ablagate.judging.findings import ParityResult
from ablagate.judging.verdict import GateResult, Verdict
from ablagate.report.curves import curve_note
from ablagate.report.findings import worded_row
from ablagate.report.sections.differences import worded_difference
from ablagate.report.words import listed

CHECKPOINTS_ONLY = "these checkpoints only"
_NOTES = {
    "over-items": CHECKPOINTS_ONLY,
    "arm-with-one-seed": "{} has one seed, so its own seed variance is unmeasured",
    "per-seed": "{} is per seed, averaged over the seeds",
    "own-figure": "{} is the trials' own figure, not the harness's measurement",
    "selected": "the bounds allow for choosing {} as the best of {}",
    "recurring-ids": "an id that recurs under several labels counts as one item",
    "no-bounds": "no bounds: nothing varied, there is a single unit, or a denominator may be zero; "
    "for a constant, write `each: seed`",
    "one-seed": "one seed cannot show how seeds vary: bring more seeds, or add `over: items` or "
    "`confidence: none`; a yardstick takes `role: reference`",
    "before-first-look": "the first look needs {} seeds",
    "less-than-worthwhile": "the effect is real, but less than worthwhile",
    "shared-risk": "a {} needs {:.2%} confidence, since comparisons share the risk",
    "sealed": "only skipped stages read {}",
    "unreadable": "{}",
}


def worded(verdict: Verdict) -> Verdict:
    """`verdict` as judging returned it, with its notes and details written."""
    return replace(
        verdict,
        gates=tuple(map(_gate, verdict.gates)),
        validity=tuple(map(_gate, verdict.validity)),
        diagnostics=tuple(map(_gate, verdict.diagnostics)),
        differences=tuple(map(worded_difference, verdict.differences)),
        parity=tuple(map(_row, verdict.parity)),
    )


def _row(row: ParityResult) -> ParityResult:
    match row.facts:
        case (("edge", key, value, wider),):
            detail = f"the best {key} of {row.arms[0]}, {value}, lies at the edge of the grid; "
            return replace(row, detail=f"{detail}widen it to {key}: {wider}")
        case (("budget", arm, more, other, fewer),):
            detail = f"{arm} is the best of {more} points, and {other} of only {fewer}"
            return replace(row, detail=f"{detail}; `tune` gives both the same grid")
    row = worded_row(row)
    explained = row.status == "match" and row.reason
    return replace(row, detail=f"{row.detail}, {row.reason}", reason=None) if explained else row


def _gate(gate: GateResult) -> GateResult:
    notes = [
        curve_note(*values) if kind == "curve" else _NOTES[kind].format(*values)
        for kind, *values in gate.facts
        if kind != "parity"
    ]
    if rows := [worded_row(fact[1]) for fact in gate.facts if fact[0] == "parity"]:
        checks = listed((row.check for row in rows), len(rows))
        notes.append(f"parity fails on {checks}: {rows[0].detail}")
    return replace(gate, notes=tuple(notes))
