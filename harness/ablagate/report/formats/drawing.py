"""Charts and forest plots as SVG or PDF, for a page or a paper."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ablagate.judging.verdict import Verdict
from ablagate.report.build import build
from ablagate.report.model import PAGE, Chart, Forest, Plot, tone
from ablagate.report.words import grouped, visible

_STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # many venues refuse the default, Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "ablagate",
    "text.parse_math": False,
}
_SIZE = (4.5, 2.8)
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind readers can tell apart."""
_TONES = {"good": "#14713a", "bad": "#b4231f", "unsure": "#8a5a00", "quiet": "#5b6470"}
_LINES: dict[str, dict[str, Any]] = {
    "points": {"marker": "o", "markersize": 4},
    "seed": {"marker": ".", "linewidth": 0.5, "color": "#aab0b8"},
    "estimates": {"marker": "o", "linestyle": "none", "color": _COLOURS[0]},
    "passes": {"linestyle": "--", "color": _TONES["good"]},
    "misses": {"linestyle": ":", "color": _TONES["bad"]},
}
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}


def chart_svg(chart: Chart) -> bytes:
    return next(_drawn(partial(_chart, chart), ["svg"]))


def save(verdict: Verdict, folder: Path) -> Iterator[Path]:
    figures: list[tuple[str, Callable[[Axes], None]]] = []
    for section in build(verdict, PAGE).sections:
        for block in section.blocks:
            if isinstance(block, Chart):
                figures.append((block.name, partial(_chart, block)))
            elif isinstance(block, Forest):
                name = section.title.partition(",")[0].lower()
                alike = grouped((plot for plot in block.plots if plot.axis), lambda p: p.scale)
                figures += [(name, partial(_forest, plots)) for plots in alike]
    folder.mkdir(parents=True, exist_ok=True)
    for same in grouped(figures, lambda figure: _stem(figure[0])):
        for number, (name, draw) in enumerate(same, 1):
            for suffix, content in zip(_UNDATED, _drawn(draw, [*_UNDATED]), strict=True):
                path = folder / f"{_stem(name)}{f'.{number}' * (number > 1)}.{suffix}"
                path.write_bytes(content)
                yield path
    for arm, change in verdict.changes.items():
        if change.diff:
            path = folder / f"code-{arm}.diff"
            path.write_bytes(change.diff.encode(errors="replace"))
            yield path


def _stem(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:60].lower()


def _drawn(draw: Callable[[Axes], None], formats: Sequence[str]) -> Iterator[bytes]:
    files = {each: io.BytesIO() for each in formats}
    # Matplotlib warns of letters that its font lacks, and of names too long for the layout.
    with style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):
        figure = Figure(_SIZE, layout="constrained")
        draw(figure.subplots())
        for each, file in files.items():
            figure.savefig(file, format=each, metadata=_UNDATED[each])
    return (file.getvalue() for file in files.values())


def _label(text: str) -> str:
    return textwrap.fill(visible(text), 30, max_lines=2, placeholder="...")


def _chart(chart: Chart, axes: Axes) -> None:
    named = []
    for line, colour in zip(chart.lines, cycle(_COLOURS)):
        y, low, high = (np.array(each, float) for each in (line.y, line.low, line.high))
        (drawn,) = axes.plot(line.x, y, **{"color": colour, **_LINES.get(line.style, {})})
        if line.style == "curve":
            axes.fill_between(line.x, low, high, color=colour, alpha=0.2, linewidth=0)
        elif line.style == "estimates":
            axes.vlines(line.x, low, high, drawn.get_color(), linewidth=2, zorder=3)
        named += [(drawn, _label(line.label))] * bool(line.label)
    if named:
        axes.figure.legend(*zip(*named, strict=True), loc="outside upper center", ncols=3)
    axes.set(xlabel=chart.x_label, ylabel=_label(chart.y_label))
    if chart.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=chart.percent))
    if chart.places:
        shown = range(0, len(chart.places), 1 + len(chart.places) // 25)
        labels = [_label(chart.places[at]) for at in shown]
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if len("".join(labels)) > 45 else {}
        axes.set_xticks(shown, labels, **slant)
        axes.set_xlim(-0.5, len(chart.places) - 0.5)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))


def _forest(plots: Sequence[Plot], axes: Axes) -> None:
    rows = [(plot, plot.axis, row) for plot in plots for row in plot.rows if plot.axis]
    axis, scale = rows[0][1], plots[0].scale
    assert scale
    for y, (plot, own, row) in enumerate(rows):
        colour, at = _TONES[tone(row.status or plot.status)], axis.position
        if own.passing:
            start, stop = map(at, own.passing)
            axes.barh(y, stop - start, 1, start, color="#dff1e4")
        axes.vlines([*map(at, own.lines)], y - 0.5, y + 0.5, "black", linewidth=1)
        axes.plot([*map(at, row.seeds)], [y + 0.25] * len(row.seeds), ".", color="#8a919b", ms=3)
        if extent := own.extent(row.estimate):
            axes.plot([*map(at, extent)], [y, y], color=colour)
        axes.plot(at(row.estimate.value), y, "o", color=colour)
    if 0 in dict(scale.ticks):
        axes.axvline(axis.position(0), color=_TONES["quiet"], linestyle=":", linewidth=0.8)
    names = [_label(", ".join(filter(None, (plot.name, row.group)))) for plot, _, row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set_xticks([axis.position(at) for at, _ in scale.ticks], [text for _, text in scale.ticks])
    axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5), xlabel=visible(scale.label))
    axes.figure.figure.set_figheight(0.7 + 0.32 * len(rows))
