"""What `power` finds: plain data. Chances lie between 0 and 1."""

from dataclasses import asdict, dataclass
from typing import Any

WANTED = 0.8
"""The chance of advancing that a design should reach."""


@dataclass(frozen=True)
class Size:
    seeds: int
    items: int | None
    """For each seed. None for a study of logged values."""
    fewest: int | None = None
    """For a range of seeds, its `min`; `seeds` is then its `max`."""


@dataclass(frozen=True)
class Noise:
    """How far a gate's value varies from seed to seed: its standard deviation."""

    gate: str
    deviation: float
    percent: bool


@dataclass(frozen=True)
class Scenario:
    """The study's prospects at one true effect."""

    name: str
    effect: float | None
    advance: float
    inconclusive: float
    close: float
    gates: dict[str, float]
    """Each gate's chance of passing."""
    seeds: float
    """How many it takes, on average."""
    seconds: float | None
    """The time of those trials, one after another. None if the pilot has no times."""
    needed: tuple[Size, ...] | None = None
    """Sizes that reach 80%: by seeds, by items, or by both if neither will do alone.

    Empty if no size does, and None where the study ought not to advance.
    """


@dataclass(frozen=True)
class PowerReport:
    study: str
    pilot: Size
    planned: Size
    gate: str | None
    """The gate whose value is "the effect"; None if no gate sets one value against a threshold."""
    require: str | None
    threshold: float | None
    percent: bool
    difference: bool
    """Whether the effect is a difference between arms, and so is 0 if there is none."""
    scenarios: tuple[Scenario, ...]
    detectable: float | None
    """The effect nearest the threshold at which the planned study advances 80% of the time."""
    notes: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
