"""Where the marks of a forest plot go, for a picture or for a line of characters.

Rounding to a character never moves a mark onto or across a threshold: only an exact tie is drawn
on one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

CELLS = 21


class Estimate(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


class Glyphs(NamedTuple):
    blank: str
    passing: str
    threshold: str
    bounds: str
    crossing: str
    estimate: str

    @property
    def key(self) -> str:
        return f"{self.threshold} threshold, {self.passing * 3} passes"


UNICODE = Glyphs(" ", "·", "│", "─", "┼", "●")
ASCII = Glyphs(" ", ".", "|", "-", "+", "o")


@dataclass(frozen=True)
class Axis:
    centre: float
    half_width: float
    """From the centre to either end."""
    lines: tuple[float, ...]
    """The threshold, the edges of a band, or the zero of a bare difference."""
    passing: tuple[float, float] | None
    """The values that pass. An end may be infinite."""

    @classmethod
    def around(
        cls, marks: Sequence[float], lines: tuple[float, ...], passing: tuple[float, float] | None
    ) -> Axis:
        """A band lies in the middle. Other gates with the same `marks` get the same scale."""
        anchors = lines if lines[1:] else (*marks, *lines)
        centre = min(anchors) / 2 + max(anchors) / 2
        half_width = max(
            [1.1 * abs(mark - centre) for mark in (*marks, *lines)]
            + [1.5 * abs(line - centre) for line in lines[1:]]
        )
        return cls(centre, min(half_width, 1e308) or 1.0, lines, passing)

    def ticks(self) -> list[float]:
        """From two to five round values."""
        half, centre = Decimal(self.half_width), Decimal(self.centre)
        steps = (Decimal(each).scaleb(half.adjusted() - 1) for each in (5, 10, 20, 50))
        step = next(step for step in steps if 2 * half < 5 * step)
        first, last = math.ceil((centre - half) / step), math.floor((centre + half) / step)
        return [float(step * n) for n in range(first, last + 1)]

    def ruler(self, ticks: Sequence[tuple[float, str]]) -> str:
        """To go under a strip: each label that fits, starting at its tick and 0 before all."""
        cells = [" "] * CELLS
        for value, label in sorted(ticks, key=lambda tick: bool(tick[0])):
            start = self._cell(value)
            if not "".join(cells[max(start - 1, 0) : start + len(label) + 1]).strip():
                cells[start : start + len(label)] = label
        return "".join(cells)

    def position(self, value: float) -> float:
        """From 0 at the left end to 1 at the right."""
        return min(max((value - self.centre) / self.half_width / 2 + 0.5, 0.0), 1.0)

    def extent(self, estimate: Estimate) -> tuple[float, float] | None:
        """The values that the bounds span, if there are any."""
        if estimate.low is None and estimate.high is None:
            return None
        return (
            estimate.value if estimate.low is None else estimate.low,
            estimate.value if estimate.high is None else estimate.high,
        )

    def strip(self, estimate: Estimate, glyphs: Glyphs) -> str:
        """The plot of one estimate, `CELLS` characters wide."""
        cells = [glyphs.blank] * CELLS
        for span, glyph in ((self.passing, glyphs.passing), (self.extent(estimate), glyphs.bounds)):
            if span is not None:
                first, last = map(self._cell, span)
                cells[first : last + 1] = glyph * (last + 1 - first)
        for cell in set(map(self._line_cell, self.lines)):
            cells[cell] = glyphs.crossing if cells[cell] == glyphs.bounds else glyphs.threshold
        cells[self._cell(estimate.value)] = glyphs.estimate
        return "".join(cells)

    def _nearest_cell(self, value: float) -> int:
        return round(self.position(value) * (CELLS - 1))

    def _line_cell(self, line: float) -> int:
        """The edges of a band keep a cell between them, however narrow it is."""
        cell, middle = self._nearest_cell(line), CELLS // 2
        if line < max(self.lines):
            return min(cell, middle - 1)
        return max(cell, middle + 1) if line > min(self.lines) else cell

    def _cell(self, value: float) -> int:
        cell = self._nearest_cell(value)
        for line in self.lines:
            if value == line:
                return self._line_cell(line)
            if value < line:
                cell = min(cell, self._line_cell(line) - 1)
            else:
                cell = max(cell, self._line_cell(line) + 1)
        return cell
