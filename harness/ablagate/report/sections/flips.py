"""The items on which compared arms differ most."""

from collections.abc import Iterator, Sequence

from ablagate.judging.verdict import Flips
from ablagate.report.model import Block, Grid, Prose, Section
from ablagate.report.numbers import Unit
from ablagate.report.words import counted


def flips_section(flips: Sequence[Flips]) -> Section:
    blocks = tuple(block for each in flips for block in _blocks(each))
    return Section("Items that flipped most", blocks, "means over seeds; extremes are partly luck")


def _blocks(flips: Flips) -> Iterator[Block]:
    (one, other), (higher, equal, lower), unit = flips.arms, flips.counts, Unit(flips.percent)
    yield Prose(
        f"In {flips.column}, {one} is above {other} on {counted(higher, 'item')}, "
        f"level on {equal:,} and below on {lower:,}."
    )
    if rows := tuple((item, *map(unit.figure, values)) for item, *values in flips.items):
        yield Grid(("item", one, other), rows)
