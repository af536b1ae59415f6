"""The report model: everything that a report says, in no particular format.

Every string here is plain text and may come from a stranger, so a renderer escapes all of them.
A renderer lays blocks out; it writes no sentence of its own and formats no number.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from ablagate.report.axis import Axis, Estimate
from ablagate.report.words import left_out

Tone = Literal["good", "bad", "unsure", "quiet"]

_TONES: dict[Tone, tuple[str, ...]] = {
    "good": ("advance", "pass", "match", "parity holds", "identical", "+"),
    "bad": ("close", "miss", "mismatch", "regressed", "fail", "failed", "different", "-"),
    "unsure": ("inconclusive", "void", "waived", "unobserved", "amended", "reopened", "retried"),
}


def tone(status: str) -> Tone:
    """How a status word, or the sign on a line of a diff, is coloured. It is printed too."""
    return next((name for name, words in _TONES.items() if status in words), "quiet")


@dataclass(frozen=True)
class Room:
    """How much a medium shows. Whatever is left out is counted in its place."""

    entries: int
    """Of a list, a forest or a table's rows."""
    groups: int
    """Of one gate."""
    columns: int
    folded: bool
    """Whether checks that held are only named."""


SCREEN = Room(entries=30, groups=10, columns=12, folded=True)
PAGE = Room(entries=200, groups=100, columns=24, folded=False)
MAX_SEEDS = 200
"""That are drawn one by one."""


@dataclass(frozen=True)
class Prose:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Paste:
    """A command or a line of YAML. It is never wrapped or shortened."""

    text: str
    at_margin: bool = False
    """A top-level key of the study, which an indent would put under the key before it."""


@dataclass(frozen=True)
class Listing:
    """Lines of a diff, as they are."""

    lines: tuple[str, ...]


@dataclass(frozen=True)
class Item:
    text: str
    status: str = ""
    label: str = ""
    notes: tuple[str, ...] = ()
    link: str = ""
    """The file that its label leads to, in a medium that has links."""


@dataclass(frozen=True)
class Items:
    items: tuple[Item, ...]

    def __bool__(self) -> bool:
        return bool(self.items)


def at_most(most: int, items: Sequence[Item], noun: str) -> tuple[Item, ...]:
    """The first of `items`, and one that counts the rest."""
    return (*items[:most], *(Item(more.text) for more in cut(len(items), most, noun)))


def cut(total: int, shown: int, noun: str) -> Iterator[Prose]:
    """Says what did not fit, if anything."""
    if more := left_out(total, shown, noun):
        yield Prose(more, quiet=True)


@dataclass(frozen=True)
class Row:
    """One line of a forest plot: a gate's only estimate, or one of its groups."""

    estimate: Estimate
    value: str
    bounds: str
    group: str = ""
    status: str = ""
    seeds: tuple[float, ...] = ()
    """Its value at each, for a medium that can draw them."""


@dataclass(frozen=True)
class Scale:
    """What the gates of one unit share."""

    label: str
    ticks: tuple[tuple[float, str], ...]


@dataclass(frozen=True)
class Plot:
    name: str
    status: str
    claim: str
    rows: tuple[Row, ...]
    axis: Axis | None
    """None where there is no estimate, or one alone with nothing to set it against."""
    notes: tuple[str, ...]
    scale: Scale | None = None


@dataclass(frozen=True)
class Forest:
    plots: tuple[Plot, ...]

    def ruled(self) -> Iterator[tuple[Plot, Scale | None]]:
        """Each plot, with its scale unless the next one has the same."""
        for plot, after in zip_longest(self.plots, self.plots[1:]):
            yield plot, None if after and after.scale == plot.scale else plot.scale


@dataclass(frozen=True)
class Line:
    label: str
    style: Literal["curve", "points", "estimates", "seed", "passes", "misses"]
    x: Sequence[float]
    y: Sequence[float | None]
    low: Sequence[float | None] = ()
    high: Sequence[float | None] = ()


@dataclass(frozen=True)
class Chart:
    """A medium of characters leaves it out, unless it is `sketched`."""

    name: str
    caption: str
    x_label: str
    y_label: str
    lines: tuple[Line, ...]
    percent: str = ""
    """If y is a share: the suffix of its hundredths."""
    places: tuple[str, ...] = ()
    """The names of x = 0, 1, 2 and so on, if it is no number."""
    sketched: bool = False


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows. An empty cell was not measured."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    caption: str = ""

    def split(self, measure: Callable[[str], int], line: int) -> Iterator["Grid"]:
        """As several tables, each as wide as `line` allows, with the first column repeated."""
        widths = [max(map(measure, column)) for column in zip(self.header, *self.rows, strict=True)]
        start = 1
        for stop in range(2, len(widths) + 1):
            if stop == len(widths) or widths[0] + sum(widths[start : stop + 1]) > line:
                yield self.columns(range(start, stop))
                start = stop

    def columns(self, chosen: range) -> "Grid":
        """The first column and the `chosen` ones, less the rows that are empty in them."""
        header, *rows = ((row[0], *(row[i] for i in chosen)) for row in (self.header, *self.rows))
        return Grid(header, tuple(row for row in rows if any(row[1:])), self.caption)


Block = Prose | Paste | Listing | Items | Forest | Chart | Grid


@dataclass(frozen=True)
class Section:
    title: str
    blocks: tuple[Block, ...]
    legend: str = ""
    keyed: bool = False
    """Whether the key to the forest plots, which depends on the medium, goes here."""

    def legend_with(self, key: str) -> str:
        return "; ".join(filter(None, (key if self.keyed else "", self.legend)))


@dataclass(frozen=True)
class Report:
    outcome: str
    study: str
    subject: str
    """The mechanism, if it is not named as the study is, and labels such as `amended`."""
    why: tuple[Block, ...]
    next: tuple[Block, ...]
    sections: tuple[Section, ...]
