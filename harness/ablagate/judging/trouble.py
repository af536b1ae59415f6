"""Evidence from which no answer follows."""

from collections.abc import Iterable, Mapping


class Trouble(Exception):
    """It voids the run if a gate or validity check meets it, and is a note on a diagnostic.

    The message names arm, seed and item, and never a gate's value: a void shows no results.
    """


def listed(things: Iterable[object], limit: int = 6) -> str:
    """`a, b and 4 more`, so that a message stays short however much is wrong."""
    texts = [str(thing) for thing in things]
    more = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + more


def spelled(labels: Mapping[str, object]) -> str:
    """`family=binding depth=5`."""
    return " ".join(f"{name}={value}" for name, value in labels.items())
