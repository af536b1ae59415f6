"""Small pieces of English, and users' text made fit to print."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from ablagate.study.words import counted as counted
from ablagate.study.words import one_line as one_line

T = TypeVar("T")

LABEL_LENGTH = 60

# Control characters, line separators, overrides of text direction, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal or a parser spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(names: Iterable[str], most: int = 8, last: str = "and") -> str:
    """`a, b and c`, or `a, b and 98 more`. A name that is repeated counts once."""
    parts = list(dict.fromkeys(names))
    if len(parts) > most:
        parts[most - 1 :] = [f"{len(parts) - most + 1:,} more"]
    return f" {last} ".join(filter(None, (", ".join(parts[:-1]), *parts[-1:])))


def left_out(total: int, shown: int, noun: str) -> str:
    """Says what did not fit; empty if everything did."""
    if shown >= total:
        return ""
    return f"{counted(total - shown, f'more {noun}')} not shown; the JSON report has them all."


def foremost(items: Sequence[T], most: int, rank: Callable[[T], float]) -> list[T]:
    """The `most` items of lowest rank, in their own order."""
    kept = sorted(range(len(items)), key=lambda index: rank(items[index]))[:most]
    return [items[index] for index in sorted(kept)]


def grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """`items` gathered by key, in order of first appearance."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def labelled(labels: Mapping[str, object]) -> str:
    """`family=binding, depth=5 or 7`: a tuple holds the values that a `where` allows."""
    return ", ".join(f"{key}={_label(value)}" for key, value in labels.items())


def group_name(labels: Mapping[str, object]) -> str:
    """`binding, depth=5`: for use where the columns are named nearby, so a word can stand alone."""
    return ", ".join(
        _label(value) if isinstance(value, str) and value[:1].isalpha() else labelled({key: value})
        for key, value in labels.items()
    )


def _label(value: object) -> str:
    match value:
        case tuple():
            return listed(map(_label, value), last="or")
        case dict():
            return "{...}"
        case None:
            return "null"
        case bool():
            return str(value).lower()
    text = str(value) or '""'
    half = LABEL_LENGTH // 2
    return text if len(text) <= LABEL_LENGTH + 3 else f"{text[:half]}...{text[-half:]}"


def moment(time: str) -> str:
    """An ISO 8601 time in UTC, to the minute."""
    return f"{time[:16].replace('T', ' ')} UTC"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"
