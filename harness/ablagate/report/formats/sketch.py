"""A chart of curves in plain characters."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from ablagate.report.model import Chart
from ablagate.report.words import visible

_ROWS = 10
_MARKS = "ox+*#@%="
_BAND = "."


def sketch(chart: Chart, width: int) -> Iterator[str]:
    """Where curves meet, the first one's mark shows."""
    lines = [np.array([ln.x, ln.y, ln.low, ln.high], float) for ln in chart.lines]
    every = np.hstack(lines)
    (left, right), (bottom, top) = ((each.min(), each.max()) for each in (every[0], every[1:]))
    ends = [f"{top:.4g}", f"{bottom:.4g}"]
    margin = max(map(len, ends))
    steps = np.linspace(left, right, max(min(width, 80) - margin - 2, 10))
    cells = np.full((_ROWS, len(steps)), " ")
    for mark, (x, *rows) in reversed([*zip(cycle(_MARKS), lines)]):
        heights = (np.interp(steps, x, row) / 2 - bottom / 2 for row in rows)
        mean, low, high = (np.rint(h / (top / 2 - bottom / 2 or 1) * (_ROWS - 1)) for h in heights)
        level, inside = np.arange(_ROWS)[::-1, None], (x[0] <= steps) & (steps <= x[-1])
        cells[inside & (low <= level) & (level <= high) & (cells == " ")] = _BAND
        cells[inside & (level == mean)] = mark
    for label, row in zip([ends[0], *[""] * (_ROWS - 2), ends[1]], cells, strict=True):
        yield f"{label:>{margin}} |{''.join(row)}".rstrip()
    first, last = f"{chart.x_label} {left:,.6g}", f"{right:,.6g}"
    yield f"{'':{margin}}  {first}{last:>{max(len(steps) - len(first), len(last) + 1)}}"
    for mark, line in zip(cycle(_MARKS), chart.lines):
        yield f"{'':{margin}}  {mark} {visible(line.label)}"
