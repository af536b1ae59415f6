"""Numbers as text.

Rounding never changes how a figure compares with a threshold: 4.9976 against 5 is not "5.00".
The arithmetic is decimal, so 0.07 is 7% and not 7.000000000000001%.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ablagate.report.axis import Estimate

_SIGNIFICANT = 4
_PERCENT_PLACES = 2
_THRESHOLD_SIGNIFICANT = 6
_WITHOUT_EXPONENT = range(-5, 15)


@dataclass(frozen=True)
class Unit:
    percent: bool = False
    difference: bool = False
    """Differences carry a sign, and those of shares are in points."""

    @property
    def suffix(self) -> str:
        return "" if not self.percent else "pp" if self.difference else "%"

    def shown(self, estimate: Estimate, thresholds: Sequence[float] = ()) -> tuple[str, str]:
        """`+0.16pp` and `[-0.77, +1.10]`. The second is empty if the bounds have no width."""
        value, low, high = (None if mark is None else self._scaled(mark) for mark in estimate)
        assert value is not None
        places = self._places([mark for mark in (value, low, high) if mark is not None])
        marks = [self._scaled(threshold) for threshold in thresholds]
        text = self._text(value, _telling(value, places, [*marks, Decimal(0)])) + self.suffix
        if {low, high} <= {None, value}:
            return text, ""
        ends = (
            "?" if end is None else self._text(end, _telling(end, places, marks))
            for end in (low, high)
        )
        return text, f"[{', '.join(ends)}]"

    def figure(self, value: float | None, thresholds: Sequence[float] = ()) -> str:
        """A value alone; empty if there is none."""
        return "" if value is None else self.shown(Estimate(value), thresholds)[0]

    def bounded(self, value: float | None, low: float | None, high: float | None) -> str:
        """`+0.16pp [-0.77, +1.10]`; empty if there is no value."""
        return "" if value is None else " ".join(self.shown(Estimate(value, low, high))).rstrip()

    def threshold(self, threshold: float, beside: Sequence[float | None] = ()) -> str:
        """`5pp`. Only a threshold such as 1/3 is rounded, and not past the figures `beside` it."""
        exact = self._scaled(threshold)
        others = [self._scaled(other) for other in beside if other is not None]
        places = _telling(exact, max(0, _THRESHOLD_SIGNIFICANT - 1 - exact.adjusted()), others)
        written = -int(exact.normalize().as_tuple().exponent)
        return _digits(exact, min(places, written), "") + self.suffix

    def _scaled(self, number: float) -> Decimal:
        return Decimal(str(number)).scaleb(2 if self.percent else 0)

    def _places(self, marks: Sequence[Decimal]) -> int:
        """Enough decimals for the largest mark, and to tell the marks apart."""
        largest = max(map(abs, marks))
        if self.percent:
            places = _PERCENT_PLACES
        elif all(mark == mark.to_integral_value() for mark in marks):
            places = 0
        else:
            places = max(0, _SIGNIFICANT - 1 - largest.adjusted())
        if largest.adjusted() >= _WITHOUT_EXPONENT.stop:
            places = _SIGNIFICANT - 1 - largest.adjusted()
        width = max(marks) - min(marks)
        # A width of a few units in the last place of a float is no width.
        return max(places, 1 - width.adjusted()) if width > largest.scaleb(-12) else places

    def _text(self, number: Decimal, places: int) -> str:
        return _digits(number, places, "+" if self.difference else "")


def _telling(number: Decimal, places: int, marks: Sequence[Decimal]) -> int:
    """`places`, or more where rounding could take `number` to or past a mark, or off it."""
    for mark in marks:
        gap = abs(number - mark)
        if not gap:
            places = max(places, -int(number.normalize().as_tuple().exponent)) if mark else places
        elif gap < Decimal(1).scaleb(-places):
            places = min(1 - gap.adjusted(), -int(number.normalize().as_tuple().exponent))
            places = max(places, -gap.adjusted())
    return places


def _digits(number: Decimal, places: int, sign: str) -> str:
    if not number:
        return f"{0:.{min(max(places, 0), _SIGNIFICANT)}f}"
    if number.adjusted() in _WITHOUT_EXPONENT:
        return f"{number:{sign},.{max(places, 0)}f}"
    if places + number.adjusted() < 0:
        return f"{number:{sign}.0e}"
    return f"{number:{sign}.{places + number.adjusted()}e}"
