"""The report in a terminal.

Lines are laid out here and handed to rich as finished text, so nothing is read as markup, a line
to paste is never broken, and no line ends in padding. Colour only repeats what the words say.
"""

import io
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Span, Text

from ablagate.judging.verdict import Verdict
from ablagate.report.axis import ASCII, UNICODE, Axis, Estimate
from ablagate.report.build import ANY_STUDY, build
from ablagate.report.model import (
    SCREEN,
    Block,
    Chart,
    Forest,
    Grid,
    Items,
    Listing,
    Paste,
    Prose,
    Report,
    Row,
    Tone,
    tone,
)
from ablagate.report.words import visible

_STYLES: dict[Tone, str] = {"good": "green", "bad": "red", "unsure": "yellow", "quiet": ""}
_GAP = "  "
_BULLET = "- "
_NARROWEST_TEXT = 16


def render(verdict: Verdict) -> str:
    """At 80 columns, without colour, whatever the terminal."""
    screen = Screen(Console(file=io.StringIO(), width=80))
    return "".join(f"{line.plain}\n" for line in screen.report(build(verdict, SCREEN)))


def print_verdict(verdict: Verdict, console: Console, study: str = ANY_STUDY) -> None:
    """`study` is the study's path as the user typed it, for the commands that are suggested."""
    screen = Screen(console)
    lines = list(screen.report(build(verdict, SCREEN, study, verdict.path)))
    if verdict.path:
        lines += [Text(), screen.text(f"Recorded in {verdict.path}", "dim")]
    screen.show(lines)


def print_blocks(blocks: Iterable[Block], console: Console) -> None:
    screen = Screen(console)
    screen.show(screen.blocks(blocks))


class Screen:
    """Lays blocks out for one console's width and encoding."""

    def __init__(self, console: Console) -> None:
        self.console = console
        self.width = console.width
        self.encoding = console.encoding
        self.glyphs = ASCII if console.options.ascii_only else UNICODE

    def show(self, lines: Iterable[Text]) -> None:
        if self.console.is_terminal or self.console.is_jupyter:
            self.console.print(Text("\n").join(lines), soft_wrap=True)
        else:
            print("\n".join(line.plain for line in lines), file=self.console.file, flush=True)

    def text(self, text: str, style: str = "") -> Text:
        printable = visible(text).encode(self.encoding, "backslashreplace").decode(self.encoding)
        return Text(printable, spans=[Span(0, len(printable), style)] if style else None)

    def report(self, report: Report) -> Iterator[Text]:
        outcome = self.text(report.outcome.upper(), f"bold {_STYLES[tone(report.outcome)]}")
        subject = self.text(f" ({report.subject})" if report.subject else "")
        yield from self._hang(outcome + _GAP, self.text(report.study, "bold") + subject)
        yield from self.blocks((*report.why, *report.next))
        for section in report.sections:
            yield Text()
            legend = self.text(_GAP + section.legend_with(self.glyphs.key), "dim")
            yield from self._hang(Text(), self.text(section.title, "bold") + legend)
            yield from self.blocks(section.blocks)

    def blocks(self, blocks: Iterable[Block]) -> Iterator[Text]:
        previous = None
        for block in blocks:
            if isinstance(block, Chart) and not block.sketched:
                continue
            if isinstance(previous, Grid | Chart):
                yield Text()
            previous = block
            match block:
                case Prose(text, quiet):
                    yield from self._hang(Text(), self.text(text, "dim" if quiet else ""))
                case Paste(text, at_margin):
                    yield Text("" if at_margin else _GAP) + self.text(text, "cyan")
                case Listing(lines):
                    for line in lines:
                        yield self.text(line, _STYLES[tone(line[:1])] or "dim")
                case Items():
                    yield from self._entries(block)
                case Forest():
                    yield from self._forest(block)
                case Chart():
                    from ablagate.report.formats.sketch import sketch

                    yield from self._hang(Text(), self.text(block.caption))
                    yield from map(self.text, sketch(block, self.width))
                case Grid():
                    yield from self._grid(block)

    def _hang(self, lead: Text, body: Text) -> Iterator[Text]:
        """`body` wrapped to the right of `lead`, or below it if there is no room."""
        indent = lead.cell_len
        if indent + body.cell_len <= self.width:
            lines = [lead + body]
        elif self.width - indent < _NARROWEST_TEXT and lead.plain.strip():
            lines = [lead, *self._hang(Text(2 * _GAP), body)]
        else:
            first, *rest = body.wrap(self.console, max(self.width - indent, _NARROWEST_TEXT))
            lines = [lead + first, *(Text(" " * indent) + line for line in rest)]
        for line in lines:
            line.rstrip()
            yield line

    def _status(self, status: str, width: int) -> Text:
        return self.text(status.ljust(width) + _GAP, _STYLES[tone(status)])

    def _entries(self, block: Items) -> Iterator[Text]:
        width = max((len(entry.status) for entry in block.items), default=0)
        for entry in block.items:
            lead = self._status(entry.status, width) if width else Text(_BULLET)
            body = self.text(entry.text)
            if entry.label:
                body = self.text(entry.label, "bold") + (": " if entry.text else "") + body
            yield from self._hang(lead, body)
            for note in entry.notes:
                yield from self._hang(Text(" " * lead.cell_len), self.text(note, "dim"))

    def _forest(self, forest: Forest) -> Iterator[Text]:
        drawn = (row for plot in forest.plots if plot.axis for row in plot.rows)
        value_width = max((len(row.value) for row in drawn), default=0)
        for plot, scale in forest.ruled():
            status = self._status(plot.status, len(plot.status)) if plot.status else Text(_BULLET)
            title = self.text(plot.name, "bold") + ": " + self.text(plot.claim)
            if plot.axis is None:
                alone = "".join(f" is {row.value} {row.bounds}" for row in plot.rows)
                yield from self._hang(status, title + alone.rstrip())
            else:
                yield from self._hang(status, title)
                bounds_width = max(len(row.bounds) for row in plot.rows)
                for row in plot.rows:
                    strip = self._strip(plot.axis, row.estimate, row.status or plot.status)
                    figures = f" {row.value:>{value_width}} {row.bounds:<{bounds_width}}{_GAP}"
                    yield from self._hang(Text(_GAP) + strip + figures, self._group(row))
                if scale:
                    ruler = self.text(f"{_GAP}{plot.axis.ruler(scale.ticks)} ", "dim")
                    yield from self._hang(ruler, self.text(scale.label, "dim"))
            if plot.notes:
                yield from self._hang(Text(_GAP), self.text("; ".join(plot.notes), "dim"))

    def _strip(self, axis: Axis, estimate: Estimate, status: str) -> Text:
        strip = Text(axis.strip(estimate, self.glyphs))
        strip.highlight_words([self.glyphs.passing], "dim")
        strip.highlight_words([self.glyphs.bounds, self.glyphs.estimate], _STYLES[tone(status)])
        return strip

    def _group(self, row: Row) -> Text:
        """Passing goes unsaid, so that the other groups stand out."""
        name = self.text(row.group)
        if row.status in ("", "pass"):
            return name
        return name + " " + self.text(f"({row.status})", _STYLES[tone(row.status)])

    def _grid(self, grid: Grid) -> Iterator[Text]:
        """Columns that do not fit go on in another table below."""
        if grid.caption:
            yield from self._hang(Text(), self.text(grid.caption, "bold"))
        parts = grid.split(lambda cell: self.text(cell + _GAP).cell_len, self.width + len(_GAP))
        for index, part in enumerate(parts):
            rows = [[self.text(cell) for cell in row] for row in (part.header, *part.rows)]
            for side, column in enumerate(zip(*rows, strict=True)):
                width = max(cell.cell_len for cell in column)
                for cell in column:
                    cell.align("right" if side else "left", width)
            lines = [Text(_GAP).join(row) for row in rows]
            lines[0].stylize("dim")
            for line in [Text(), *lines] if index else lines:
                line.rstrip()
                yield line
