"""The report as one HTML page, with no script and nothing to fetch.

The page is built as a tree of elements, so text can never become markup.
"""

from base64 import b64encode
from collections.abc import Iterable
from importlib.resources import files
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, tostring

from ablagate.judging.verdict import Verdict
from ablagate.report.axis import Axis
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
    Row,
    Scale,
    tone,
)
from ablagate.report.words import visible

_KEY = "the upright line is the threshold, green passes, and small dots are seeds"


def render(verdict: Verdict) -> str:
    report = build(verdict, PAGE)
    page, main = _page(f"{report.outcome}: {report.study}")
    header = _add(main, "header", style=tone(report.outcome))
    title = _add(header, "h1")
    _add(title, "span", report.outcome, "outcome").tail = f" {visible(report.study)}"
    if report.subject:
        _add(header, "p", report.subject, "subject")
    _blocks(header, report.why)
    _blocks(_add(header, "div", style="next"), report.next)
    for section in report.sections:
        element = _add(main, "section")
        heading = _add(element, "h2", f"{section.title} ")
        if legend := section.legend_with(_KEY):
            _add(heading, "small", legend)
        _blocks(element, section.blocks)
    return _written(page)


def document(title: str, blocks: Iterable[Block]) -> str:
    page, main = _page(title)
    _add(main, "h1", title)
    _blocks(main, blocks)
    return _written(page)


def _page(title: str) -> tuple[Element, Element]:
    page = Element("html", lang="en")
    head = _add(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    _add(head, "title", title)
    _add(head, "style").text = files(__package__).joinpath("page.css").read_text("ascii")
    return page, _add(_add(page, "body"), "main")


def _written(page: Element) -> str:
    return f"<!DOCTYPE html>\n{tostring(page, method='html').decode('ascii')}\n"


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = visible(text)
    return element


def _blocks(parent: Element, blocks: Iterable[Block]) -> None:
    for block in blocks:
        match block:
            case Prose(text, quiet):
                _add(parent, "p", text, "note" if quiet else "")
            case Paste(text):
                _add(parent, "pre", text)
            case Listing(lines):
                diff = _add(parent, "pre", style="diff")
                for line in lines:
                    _add(diff, "span", line, tone(line[:1])).tail = "\n"
            case Items(entries):
                tagged = any(entry.status for entry in entries)
                listing = _add(parent, "ul", style="tagged" if tagged else "")
                for entry in entries:
                    _entry(_add(listing, "li"), entry, tagged)
            case Forest():
                for plot, scale in block.ruled():
                    _plot(_add(parent, "div", style=f"plot {tone(plot.status)}"), plot, scale)
            case Chart():
                from ablagate.report.formats.drawing import chart_svg

                figure, drawn = _add(parent, "figure"), b64encode(chart_svg(block)).decode()
                SubElement(figure, "img", alt="", src=f"data:image/svg+xml;base64,{drawn}")
                _add(figure, "figcaption", block.caption, "note")
            case Grid():
                _grid(_add(_add(parent, "div", style="scroll"), "table"), block)


def _status(parent: Element, status: str) -> None:
    _add(parent, "span", status, f"status {tone(status)}").tail = " "


def _entry(item: Element, entry: Item, tagged: bool) -> None:
    if tagged:
        _status(item, entry.status)
    body = _add(item, "div", "" if entry.label else entry.text)
    if entry.label:
        label = _add(body, "a" if entry.link else "b", entry.label)
        label.tail = visible(entry.text and f": {entry.text}")
        if entry.link:
            label.set("href", quote(entry.link))
    for note in entry.notes:
        _add(body, "p", note, "note")


def _plot(parent: Element, plot: Plot, scale: Scale | None) -> None:
    title = _add(parent, "h3")
    if plot.status:
        _status(title, plot.status)
    _add(title, "b", plot.name).tail = " "
    _add(title, "code", plot.claim).tail = " "
    for row in plot.rows:
        line = title
        if plot.axis and plot.scale:
            line = _add(parent, "div", style=f"row {tone(row.status or plot.status)}")
            group = _add(line, "div", row.group and f"{row.group} ", "group")
            if row.status not in ("", "pass"):
                _status(group, row.status)
            _picture(_add(line, "div"), plot.axis, plot.scale, row)
        figures = _add(line, "span", style="figures")
        _add(figures, "b", row.value).tail = " "
        _add(figures, "span", row.bounds, "note")
    if plot.axis and scale:
        line = _add(parent, "div", style="row ruler note")
        _add(line, "div")
        ticks = _add(_add(line, "div"), "svg")
        for value, text in scale.ticks:
            _add(ticks, "text", text).attrib |= {
                "x": f"{plot.axis.position(value):.2%}",
                "y": "60%",
            }
        _add(line, "span", scale.label)
    if plot.notes:
        _add(parent, "p", "; ".join(plot.notes), "note")


def _picture(parent: Element, axis: Axis, scale: Scale, row: Row) -> None:
    """Lengths are percentages, so the plot stretches with the page and its dot stays round."""
    svg = SubElement(parent, "svg", {"aria-hidden": "true"})

    def at(value: float) -> str:
        return f"{axis.position(value):.2%}"

    def mark(tag: str, style: str, **geometry: str) -> None:
        SubElement(svg, tag, {"class": style, **geometry})

    if axis.passing:
        start, stop = map(axis.position, axis.passing)
        mark("rect", "passing", x=f"{start:.2%}", width=f"{stop - start:.2%}", height="100%")
    ticks = {value: "tick" if value else "zero" for value, _ in scale.ticks}
    for line, style in (ticks | dict.fromkeys(axis.lines, "threshold")).items():
        mark("line", style, x1=at(line), x2=at(line), y1="0", y2="100%")
    for value in row.seeds:
        mark("circle", "seed", cx=at(value), cy="82%", r="2")
    if extent := axis.extent(row.estimate):
        mark("line", "bounds", x1=at(extent[0]), x2=at(extent[1]), y1="50%", y2="50%")
    mark("circle", "estimate", cx=at(row.estimate.value), cy="50%", r="4.5")


def _grid(table: Element, grid: Grid) -> None:
    if grid.caption:
        _add(table, "caption", grid.caption)
    header = _add(_add(table, "thead"), "tr")
    for cell in grid.header:
        _add(header, "th", cell).set("scope", "col")
    body = _add(table, "tbody")
    for name, *cells in grid.rows:
        line = _add(body, "tr")
        _add(line, "th", name).set("scope", "row")
        for cell in cells:
            _add(line, "td", cell)
