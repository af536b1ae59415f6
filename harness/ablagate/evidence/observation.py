"""What the harness measured of one running trial."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Observation:
    """Plain data, stored in verdicts as JSON. A count is None where it could not be seen."""

    parameters: int | None = None
    updates: int | None = None
    calls: int | None = None
    flops: int | None = None
