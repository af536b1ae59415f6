"""A value at every update, in space that grows with the logarithm of the run's length.

Each value is a 61-bit digest. Two sums over the whole series, plain and weighted by position, say
whether two series are equal, and where they differ if that is at one position only. A series that
changes seldom is kept exactly. Any other keeps marks, 12 bits of the weighted sum so far: at each
of the first 1,024 positions, then at 32 in each doubling. Positions count from 1.
"""

import string
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

_PRIME = 2**61 - 1
_DIGITS = string.ascii_letters + string.digits + "+-"
_EVERY_MARK_UNTIL = 1024
_MOST_RUNS = 16
_NOTE_BUDGET = 2000
"""Characters of notes after the first."""

Note = Mapping[str, str]


@dataclass(frozen=True)
class Series:
    length: int = 0
    sums: str = "0 0"
    """The plain and the weighted sum, in hexadecimal."""
    runs: dict[int, str] = field(default_factory=dict)
    """Each position at which the value changed, to the new value. Empty if there are marks."""
    marks: str = ""
    notes: dict[int, dict[str, str]] = field(default_factory=dict)
    """Some values in words, as changes to the note before; empty text removes an entry."""
    noted_until: int = 0
    """Every change up to this position has its note."""
    each_noted: bool = False
    """Whether every distinct value has a note, where it first occurs."""

    def note_at(self, position: int) -> Note | None:
        """The value at `position` in words, if it was noted."""
        if position > self.noted_until and position not in self.notes:
            return None
        note: dict[str, str] = {}
        for start in sorted(start for start in self.notes if start <= position):
            note.update(self.notes[start])
        return {name: text for name, text in note.items() if text}


class Divergence(NamedTuple):
    """Two series first differ somewhere from `first` to `last`."""

    first: int
    last: int


class Recorder:
    """Builds a `Series`. Repeating the previous value costs next to nothing."""

    def __init__(self) -> None:
        self.length = 0
        self._value = -1
        self._summed = self._plain = self._weighted = 0
        self._runs: dict[int, int] = {}
        self._marks = bytearray()
        self._next_mark = 1
        self._note: Note = {}
        self._notes: dict[int, dict[str, str]] = {}
        self._budget = _NOTE_BUDGET
        self._first_unnoted: int | None = None
        self._noted: set[int] = set()
        self._each_noted = True

    def add(self, value: int, describe: Callable[[int], Note] | None = None) -> None:
        """Append a non-negative digest. `describe` is given only the few that are noted."""
        changed = value != self._value
        if not changed and self._first_unnoted is None:
            self.length += 1
            return
        if changed:
            self._sum()
            self._value = value
            if len(self._runs) <= _MOST_RUNS:
                self._runs[self.length + 1] = value % _PRIME
        position = self.length = self.length + 1
        if describe is None:
            return
        if self._first_unnoted is None:
            if self._budget > 0 and len(self._runs) <= _MOST_RUNS:
                self._add_note(describe(value))
                return
            self._first_unnoted = position
        # From here on, notes fall on a few new values, and on the same positions in every series.
        new = value not in self._noted
        on_grid = position % _spacing(position, 2) == 0 and self._budget > 0
        if on_grid or (new and len(self._noted) < _MOST_RUNS // 2):
            self._add_note(describe(value))
        elif new:
            self._each_noted = False

    def repeat(self, times: int, describe: Callable[[int], Note] | None = None) -> None:
        """Append the latest value again."""
        if self._first_unnoted is None or self._budget <= 0:
            self.length += times
        else:
            for _ in range(times):
                self.add(self._value, describe)

    def series(self) -> Series:
        exact = len(self._runs) <= _MOST_RUNS
        marks = "" if exact else self.marks()
        plain, weighted = self._sums()
        unnoted = self._first_unnoted or self.length + 1
        return Series(
            length=self.length,
            sums=f"{plain % _PRIME:x} {weighted % _PRIME:x}",
            runs={start: f"{value:x}" for start, value in self._runs.items()} if exact else {},
            marks=marks,
            notes=dict(self._notes),
            noted_until=unnoted - 1 if self._notes else 0,
            each_noted=self._each_noted and bool(self._notes),
        )

    def marks(self) -> str:
        self._sum()
        return "".join(_DIGITS[digit] for digit in self._marks)

    def _sum(self) -> None:
        """Bring the sums and marks up to date with the current run."""
        done, value, before = self._summed, self._value, self._weighted
        while (mark := self._next_mark) <= self.length:
            weighted = (before + value * _triangle(done, mark)) % _PRIME
            self._marks.extend(divmod(weighted % 4093, 64))
            self._next_mark = _mark_after(mark)
        self._plain, self._weighted = self._sums()
        self._summed = self.length

    def _sums(self) -> tuple[int, int]:
        plain = self._plain + self._value * (self.length - self._summed)
        return plain, self._weighted + self._value * _triangle(self._summed, self.length)

    def _add_note(self, note: Note) -> None:
        changes = {name: "" for name in self._note if name not in note}
        changes.update(pair for pair in note.items() if self._note.get(pair[0]) != pair[1])
        if self._notes:
            self._budget -= 8 + sum(len(name) + len(text) + 6 for name, text in changes.items())
        self._notes[self.length] = changes
        self._note = note
        self._noted.add(self._value)


def divergence(one: Series, other: Series) -> Divergence | None:
    """Where two series first differ, among the positions that both have.

    Of series of unequal length, it compares the first `comparable(one, other)` positions.
    """
    shared = min(one.length, other.length)
    if one.length == other.length:
        if one.sums == other.sums:
            return None
        if only := _only_difference(one, other):
            return Divergence(only, only)
    if not one.marks and not other.marks:
        for start in sorted({*one.runs, *other.runs}):
            if start <= shared and _value_at(one, start) != _value_at(other, start):
                return Divergence(start, start)
        return None
    ours, theirs, equal = _marks(one), _marks(other), 0
    for index, position in enumerate(_marked(shared)):
        if ours[2 * index : 2 * index + 2] != theirs[2 * index : 2 * index + 2]:
            return Divergence(equal + 1, position)
        equal = position
    return Divergence(min(equal + 1, shared), shared) if one.length == other.length else None


def comparable(one: Series, other: Series) -> int:
    """How many leading positions `divergence` covers."""
    shared = min(one.length, other.length)
    if one.length == other.length or not (one.marks or other.marks):
        return shared
    return max(_marked(shared), default=0)


def _only_difference(one: Series, other: Series) -> int | None:
    """With one differing value, the weighted sums differ by its position times the plain sums."""
    plain, weighted = (
        int(ours, 16) - int(theirs, 16)
        for ours, theirs in zip(one.sums.split(), other.sums.split(), strict=True)
    )
    if plain % _PRIME == 0:
        return None
    position = weighted * pow(plain, -1, _PRIME) % _PRIME
    # The same difference at several positions gives their mean, so the marks must agree.
    if not 1 <= position <= one.length:
        return None
    earlier = 2 * sum(1 for _ in _marked(position - 1))
    exact = not one.marks and not other.marks
    return None if exact or _marks(one)[:earlier] != _marks(other)[:earlier] else position


def _value_at(series: Series, position: int) -> str:
    return series.runs[max(start for start in series.runs if start <= position)]


def _marks(series: Series) -> str:
    if series.marks:
        return series.marks
    recorder = Recorder()
    for start in sorted(series.runs):
        recorder.length = start - 1
        recorder.add(int(series.runs[start], 16))
    recorder.length = series.length
    return recorder.marks()


def _marked(length: int) -> Iterator[int]:
    position = 1
    while position <= length:
        yield position
        position = _mark_after(position)


def _mark_after(position: int) -> int:
    return position + (1 if position < _EVERY_MARK_UNTIL else _spacing(position, 5))


def _spacing(position: int, bits: int) -> int:
    """The step that divides the doubling in which `position` lies into 2**bits parts."""
    return 1 << max(0, position.bit_length() - 1 - bits)


def _triangle(after: int, last: int) -> int:
    """The sum of the positions from `after` + 1 to `last`."""
    return (last - after) * (last + after + 1) // 2
