"""The report as GitHub-flavoured Markdown, readable as plain text too. It holds no HTML."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ablagate.judging.verdict import Verdict
from ablagate.report.axis import UNICODE
from ablagate.report.build import build
from ablagate.report.model import (
    PAGE,
    Block,
    Chart,
    Forest,
    Grid,
    Item,
    Items,
    Listing,
    Paste,
    Plot,
    Prose,
)
from ablagate.report.words import visible

# An underscore inside a word is text, and so are bounds such as [-0.77, +1.10].
_MARKUP = re.compile(
    r"[\\`*<|~$#&]|(?<![^\W_])_|_(?![^\W_])|\[(?![-+\d.,e? ]*\d\](?![(:]))",
)
_OPENS_BLOCK = re.compile(r"\A(\d*)([.)](?= |\Z)|(?<!\d)(?:>|[-+](?!\d)))")
_GLYPHS = UNICODE._replace(blank="\N{NO-BREAK SPACE}")


def render(verdict: Verdict) -> str:
    report = build(verdict, PAGE)
    subject = f" ({_text(report.subject)})" if report.subject else ""
    parts = [f"# {_text(report.outcome.upper())}: {_text(report.study)}{subject}"]
    parts += paragraphs((*report.why, *report.next))
    for section in report.sections:
        parts.append(f"## {_text(section.title)}")
        if legend := section.legend_with(_GLYPHS.key):
            parts.append(_text(legend))
        parts += paragraphs(section.blocks)
    return "\n\n".join(parts) + "\n"


def paragraphs(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Prose(text):
                yield _text(text)
            case Paste(text):
                yield _fenced([text])
            case Listing(lines):
                yield _fenced(lines, "diff")
            case Items(entries):
                yield "\n".join(line for entry in entries for line in _entry(entry))
            case Forest():
                header = ("", "name", "plot", "estimate", "bounds", "claim")
                yield _table(header, [*_forest(block)], "lllrll")
            case Chart(sketched=True):
                from ablagate.report.formats.sketch import sketch

                yield from (_text(block.caption), _fenced([*sketch(block, 80)]))
            case Grid(header, rows, caption):
                if caption:
                    yield f"**{_text(caption)}**"
                cells = [[_text(cell) for cell in row] for row in (header, *rows)]
                yield _table(cells[0], cells[1:], "l" + "r" * (len(header) - 1))


def _text(text: str) -> str:
    escaped = _MARKUP.sub(r"\\\g<0>", visible(text).strip())
    return _OPENS_BLOCK.sub(r"\1\\\2", escaped)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(lines: Sequence[str], language: str = "") -> str:
    fence = _fence("\n".join(lines), 3)
    return "\n".join((fence + language, *map(visible, lines), fence))


def _code_in_cell(text: str) -> str:
    fence, pad = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{pad}{visible(text)}{pad}{fence}".replace("|", r"\|")


def _entry(entry: Item) -> Iterator[str]:
    status = f"**{_text(entry.status)}** " if entry.status else ""
    yield f"- {status}{': '.join(_text(part) for part in (entry.label, entry.text) if part)}"
    yield from (f"  - {_text(note)}" for note in entry.notes)


def _forest(forest: Forest) -> Iterator[list[str]]:
    for plot, scale in forest.ruled():
        yield from _plot(plot)
        if scale and plot.axis:
            ruler = plot.axis.ruler(scale.ticks).replace(" ", _GLYPHS.blank)
            yield ["", "", _code_in_cell(ruler), "", "", _text(scale.label)]


def _plot(plot: Plot) -> Iterator[list[str]]:
    status = f"**{plot.status}**" if plot.status else ""
    claim = "; ".join((_code_in_cell(plot.claim), *map(_text, plot.notes)))
    figures = [
        [
            _code_in_cell(plot.axis.strip(row.estimate, _GLYPHS)) if plot.axis else "",
            _text(row.value),
            _text(row.bounds),
        ]
        for row in plot.rows
    ]
    if figures and not plot.rows[0].group:
        yield [status, _text(plot.name), *figures[0], claim]
        return
    yield [status, _text(plot.name), "", "", "", claim]
    for row, cells in zip(plot.rows, figures, strict=True):
        yield [row.status, "", *cells, _text(row.group)]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    rule = ["--:" if side == "r" else "---" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
