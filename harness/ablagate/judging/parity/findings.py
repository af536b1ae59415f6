"""What one check found in one pair of trials, before waivers."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal

from ablagate.evidence.series import Divergence, Note, Series
from ablagate.judging.findings import Fact


@dataclass(frozen=True)
class Finding:
    status: Literal["match", "mismatch", "unobserved", "absent"]
    fact: Fact
    coverage: Fact = ()
    by_length: bool = False
    """The arms differ only in how long they trained, so the waiver is `duration`."""
    provisional: bool = False
    """A preflight saw it, but the rest of the run could undo it."""
    aspect: str = ""
    """The part of its check that a waiver may name by itself."""
    causes: tuple[str, ...] = ()
    """Waivers of other differences, from which this one follows."""
    advised: str = ""
    """The one of them to print, if any."""
    gap: Fraction | None = None
    """The least tolerance that would admit it."""

    @property
    def fails(self) -> bool:
        return self.status in ("mismatch", "unobserved")

    @property
    def gravity(self) -> tuple[bool, ...]:
        """Of several findings, the gravest is reported."""
        measured = (self.status == "mismatch", self.status == "match")
        return (self.fails, not self.provisional, not self.by_length, *measured)


def match(*fact: Any, **terms: Any) -> Finding:
    return Finding("match", fact, **terms)


def mismatch(*fact: Any, **terms: Any) -> Finding:
    return Finding("mismatch", fact, **terms)


def unobserved(*fact: Any, **terms: Any) -> Finding:
    return Finding("unobserved", fact, **terms)


def absent(*fact: Any, **terms: Any) -> Finding:
    return Finding("absent", fact, **terms)


def parted(kind: str, one: Series, other: Series, where: Divergence) -> Fact:
    """Where two series part and, from the nearest notes that differ, how."""
    if (noted := _noted_difference(one, other, where)) is None:
        return ("at", where, (f"{kind} differ",))
    how = ("at", Divergence(noted[0], noted[0]), (kind, noted[1:]))
    return how if noted[0] == where.first else ("later", where, (f"{kind} differ",), how)


def _noted_difference(
    one: Series, other: Series, where: Divergence
) -> tuple[int, Note, Note] | None:
    shared = min(one.length, other.length)
    notes = [series.note_at(where.first) for series in (one, other)]
    if where.first == where.last and notes.count(None) == 1:
        # One did something new. The other did one of its few usual things: take the nearest.
        index, new = notes.index(None), notes[0] or notes[1] or {}
        steady = (one, other)[index]
        usual = [steady.note_at(position) or {} for position in sorted(steady.notes)]
        if steady.each_noted and new not in usual:
            nearest = min(usual, key=lambda note: len(dict(note.items() ^ new.items())))
            return (where.first, new, nearest) if index else (where.first, nearest, new)
    for position in sorted({where.first, *one.notes, *other.notes}):
        if where.first <= position <= shared:
            ours, theirs = one.note_at(position), other.note_at(position)
            if ours is not None and theirs is not None and ours != theirs:
                return position, ours, theirs
    return None
