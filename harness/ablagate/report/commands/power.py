"""A power report for the terminal."""

from collections.abc import Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ablagate.power.forecast import WANTED, Noise, PowerReport, Scenario, Size
from ablagate.report.formats.terminal import print_blocks
from ablagate.report.model import Item, Items
from ablagate.report.numbers import Unit
from ablagate.report.words import counted, duration, visible


def print_pilot(noise: Sequence[Noise], forecast: PowerReport | None, console: Console) -> None:
    """What follows a pilot's report."""
    if noise:
        console.print(Text("\nNoise", "bold"), Text(" standard deviation between seeds", "dim"))
        shown = {n.gate: Unit(n.percent).figure(n.deviation).replace("%", "pp") for n in noise}
        print_blocks([Items(tuple(Item(shown[gate], label=gate) for gate in shown))], console)
    if forecast:
        console.print(Text("\nThe real run", "bold"), render_power(forecast), sep="\n")


def render_power(report: PowerReport) -> RenderableType:
    unit = Unit(report.percent, report.difference)
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="bold")
    table.add_column("True effect", no_wrap=True)
    ranged, timed = report.planned.fewest is not None, report.scenarios[0].seconds is not None
    for heading in ("", "Advance", "Inconclusive", "Close", *["Seeds"] * ranged, *["Time"] * timed):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(f"For {WANTED:.0%}")
    for each in report.scenarios:
        chances = map(_chance, (each.advance, each.inconclusive, each.close))
        cost = [f"{each.seeds:.1f}"] * ranged + [duration(each.seconds or 0)] * timed
        table.add_row(
            each.name, unit.figure(each.effect), *chances, *cost, _needed(each, report.planned)
        )

    head = [f"{report.study}: {_size(report.planned)}, from a pilot of {_size(report.pilot)}."]
    tail = []
    if report.gate:
        head.append(f"The effect is the value of {report.gate}: {report.require}")
        tail.append(
            f"At this size, the chance of advancing is below {WANTED:.0%} whatever the effect."
            if report.detectable is None
            else f"At this size, an {WANTED:.0%} chance of advancing takes a true effect of "
            f"{unit.figure(report.detectable)}."
        )
    best = max(report.scenarios, key=lambda each: (each.advance, sum(each.gates.values())))
    weakest = min(best.gates, key=best.gates.__getitem__)
    if best.advance < WANTED and best.gates[weakest] < 1:
        chance = _chance(best.gates[weakest])
        tail.append(f"The gate least likely to pass is {weakest}: {chance} at best.")
    above, below = (
        [Text(visible(line)) for line in part] for part in ((*head, *report.notes), tail)
    )
    return Group(*above, Text(), table, Text(), *below)


def _chance(chance: float) -> str:
    return "<1%" if chance <= 0.005 else ">99%" if chance > 0.995 else f"{chance:.0%}"


def _size(size: Size) -> str:
    seeds = (f"{size.fewest} to " if size.fewest and size.fewest < size.seeds else "") + counted(
        size.seeds, "seed"
    )
    return seeds if size.items is None else f"{seeds} x {size.items:,} items"


def _needed(scenario: Scenario, planned: Size) -> str:
    """Only what differs from the planned size."""

    def change(size: Size) -> str:
        seeds = [f"max: {size.seeds}" if size.fewest else counted(size.seeds, "seed")] * (
            size.seeds != planned.seeds
        )
        items = [f"{size.items or 0:,} items"] * (size.items != planned.items)
        return "\nx ".join(seeds + items) or "as planned"

    if scenario.needed is None:
        return ""
    return "\nor ".join(map(change, scenario.needed)) or "out of reach"
