"""How the arms differed, with which every report opens."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ablagate.judging.findings import Difference
from ablagate.report.findings import say
from ablagate.report.model import Item, Items, Room, Section, at_most
from ablagate.report.words import one_line

_LONGEST_VALUE = 80


def worded_difference(difference: Difference) -> Difference:
    return replace(difference, measured=tuple(map(say, difference.facts)))


def differences_section(differences: Sequence[Difference], room: Room) -> Section:
    entries = [
        Item(
            "; ".join(_declared(one)) or "no setting",
            label=(", on the weights of " if _from_second(one) else " against ").join(one.arms),
            notes=one.measured,
        )
        for one in differences
    ]
    return Section("How the arms differed", (Items(at_most(room.entries, entries, "pair")),))


def _from_second(difference: Difference) -> bool:
    return difference.declared.get("from", {}).get(difference.arms[0]) == difference.arms[1]


def _declared(difference: Difference) -> Iterator[str]:
    for key, values in difference.declared.items():
        if key == "from" and _from_second(difference):
            continue
        ours, theirs = (_text(values[arm]) if arm in values else "unset" for arm in difference.arms)
        yield f"{key} {ours} against {theirs}"


def _text(value: object) -> str:
    plain = isinstance(value, str) and value.strip()
    text = one_line(str(value) if plain else json.dumps(value, ensure_ascii=False, default=str))
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
