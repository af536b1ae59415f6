"""What one check found in one pair of trials, before waivers, and the words for it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from ablagate.evidence.series import Divergence, Series
from ablagate.study.words import counted as counted
from ablagate.study.words import first_few

_MOST_DIFFERENCES = 3


@dataclass(frozen=True)
class Finding:
    status: Literal["match", "mismatch", "unobserved", "absent"]
    detail: str
    coverage: str | None = None
    by_length: bool = False
    """The arms differ only in how long they trained, so the waiver is `duration`."""
    provisional: bool = False
    """A preflight saw it, but the rest of the run could undo it."""

    @property
    def fails(self) -> bool:
        return self.status in ("mismatch", "unobserved")

    @property
    def gravity(self) -> tuple[bool, bool, bool, bool, bool]:
        """Of several findings, the gravest is reported."""
        return (
            self.fails,
            not self.provisional,
            not self.by_length,
            self.status == "mismatch",
            self.status == "match",
        )


def listed(names: Iterable[str]) -> str:
    return first_few(names, _MOST_DIFFERENCES)


def flop(*counts: float) -> str:
    """Amounts of work in one unit, with the digits that tell them apart."""
    power = max(0, min(5, (len(str(int(max(counts)))) - 1) // 3))
    for digits in range(2 if power else 0, 16):
        texts = [f"{count / 1000**power:.{digits}f}" for count in counts]
        if len(set(texts)) == len(set(counts)):
            break
    return f"{' against '.join(texts)} {' kMGTP'[power].strip()}FLOP"


def place(where: Divergence, unit: str = "update") -> str:
    if where.first == where.last:
        return f"{unit} {where.first:,}"
    return f"from some {unit} between {where.first:,} and {where.last:,}"


def differences(one: Mapping[str, str], other: Mapping[str, str], lacking: str = "none") -> str:
    """The entries in which two notes differ, such as `lr 0.001 against 0.003`."""
    names = _differing(one, other)
    if "class" in names:
        return f"{one['class']} against {other['class']}"
    return "; ".join(
        f"{name} {one.get(name, lacking)} against {other.get(name, lacking)}"
        for name in names[:_MOST_DIFFERENCES]
    )


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))


def noted_difference(
    one: Series, other: Series, where: Divergence
) -> tuple[int, Mapping[str, str], Mapping[str, str]] | None:
    """The first position from `where` on at which both series have notes, and they differ."""
    shared = min(one.length, other.length)
    notes = [series.note_at(where.first) for series in (one, other)]
    if where.first == where.last and notes.count(None) == 1:
        # One did something new. The other did one of its few usual things: take the nearest.
        index, new = notes.index(None), notes[0] or notes[1] or {}
        steady = (one, other)[index]
        usual = [steady.note_at(position) or {} for position in sorted(steady.notes)]
        if steady.each_noted and new not in usual:
            nearest = min(usual, key=lambda note: len(_differing(note, new)))
            return (where.first, new, nearest) if index else (where.first, nearest, new)
    for position in sorted({where.first, *one.notes, *other.notes}):
        if where.first <= position <= shared:
            ours, theirs = one.note_at(position), other.note_at(position)
            if ours is not None and theirs is not None and ours != theirs:
                return position, ours, theirs
    return None
