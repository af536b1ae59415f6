"""Counts and lists, as messages in every layer word them."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith(("ch", "ss")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def first_few(things: Iterable[object], most: int = 6) -> str:
    """`a, b and 4 more`, so that a message stays short however much is wrong."""
    texts = [str(thing) for thing in things]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def one_line(prose: str) -> str:
    """A user's paragraph, whose line breaks mean nothing."""
    return " ".join(prose.split())
