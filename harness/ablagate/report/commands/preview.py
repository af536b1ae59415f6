"""What a first run is about to commit to."""

from collections.abc import Iterator

from ablagate.power.forecast import PowerReport
from ablagate.report.model import Block, Item, Items, Paste, Prose
from ablagate.report.words import counted, duration, labelled, listed
from ablagate.study.contrast import comparisons, describe, main
from ablagate.study.controls import every_trial
from ablagate.study.plan import Gate, Study


def preview(study: Study, shown: str, forecast: PowerReport | None) -> Iterator[Block]:
    """`shown` is the study's path. `forecast` is from its latest pilot."""
    most = len(every_trial(study))
    fewest = len(every_trial(study.with_first_seeds(study.looks.min if study.looks else 0)))
    cost = f"{fewest:,} to " * (fewest < most) + counted(most, "trial")
    times = sorted(each.seconds for each in forecast.scenarios if each.seconds) if forecast else []
    if times:
        span = " to ".join(dict.fromkeys(map(duration, (times[0], times[-1]))))
        cost += f"; about {span} one after another, going by the pilot"
    scope = f" for {labelled(study.scope)}" if study.scope else ""
    items = [Item(listed(study.arms, 12), "arms")]
    items += [Item(_terms(gate), "gate", gate.name) for gate in study.gates]
    items.append(Item(cost, "cost"))
    for claim, gates in study.parts.items():
        name = study.mechanism if claim is None else f"the claim {claim}"
        compared = "; ".join(map(describe, sorted(main(comparisons(study, gates)))))
        items.append(
            Item(f"closes {name}{scope} for good, and with it a retry of {compared}", "a miss")
        )
    yield Prose(f"{study.name} has not run before. Its terms are signed as it starts.")
    yield Items(tuple(items))
    if forecast is None:
        yield from (
            Prose("To try it first, with nothing at stake:"),
            Paste(f"ablagate pilot {shown}"),
        )


def _terms(gate: Gate) -> str:
    level = f" at {float(gate.confidence * 100):g}%" if gate.confidence else ", by its value"
    each = f", each {listed(gate.each)}" if gate.each else ""
    return f"{gate.claim}{each}{level}" + (
        f", worthwhile {gate.worthwhile}" if gate.worthwhile else ""
    )
