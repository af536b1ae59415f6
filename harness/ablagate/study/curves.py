"""How one number is taken from a curve."""

from dataclasses import dataclass
from typing import Literal

Take = Literal["last", "mean", "min", "max", "area"]


@dataclass(frozen=True)
class CurveValue:
    """Exactly one of `take`, `at` and `reach` is set."""

    curve: str
    take: Take | None = None
    at: float | None = None
    reach: str | None = None
    """A comparison, a space and a number: `<= 3.28`."""
    window: int = 1
    """Each point stands for the mean of this many, up to and including itself."""

    def __str__(self) -> str:
        how = self.take or (f"reach {self.reach}" if self.reach else f"at {self.at:.15g}")
        return f"{self.curve}: {how}" + (f", window {self.window}" if self.window > 1 else "")
