"""How a number was taken from a curve, in words."""

from collections.abc import Iterable
from typing import Any

from ablagate.judging.findings import Fact

_NOTES = {
    "min": "{} is the lowest of {} points",
    "max": "{} is the highest of {} points",
    "shared": "{} reads {} of its {} points, at the steps that the compared runs share",
    "whole": "{} reads all {} points of each run, since the runs share no steps",
    "unreached": "{}: {} of {} runs never reached {}, and count as step {}",
    "repeated": "{} has repeated steps ({}), where the value written last stands",
    "not finite": "{} has points that are NaN or infinite ({}), which this does not read",
}


def mostly_unreached(facts: Iterable[Fact]) -> list[str]:
    """The arms whose steps to a target are only a lower limit."""
    return [f[2] for f in facts if f[:2] == ("curve", "unreached") and 2 * f[3] >= f[4]]


def curve_note(kind: str, *values: Any) -> str:
    if kind != "last":
        return _NOTES[kind].format(*map(_shown, values))
    term, window, points, ends = values
    which = "last" if window == 1 else f"mean of the last {window:,}"
    return f"{term} is the {which} of {_shown(points)} points" + (
        f", at step {_shown(ends)}" if ends else ""
    )


def _shown(value: str | float | tuple[float, ...]) -> str:
    if isinstance(value, tuple):
        return " to ".join(dict.fromkeys(map(_shown, value)))
    return value if isinstance(value, str) else f"{value:,.15g}"
