"""What parity found."""

from dataclasses import dataclass
from typing import Any, Literal

ParityStatus = Literal["match", "mismatch", "waived", "unobserved", "absent"]
Fact = tuple[Any, ...]
"""A kind, which `report.findings` or `report.wording` lists, and then its values."""


@dataclass(frozen=True)
class ParityResult:
    """One check on one group of arms."""

    check: str
    arms: tuple[str, ...]
    status: ParityStatus
    detail: str = ""
    """`facts` in words, which `report` fills in."""
    reason: str | None = None
    """The waiver's reason."""
    waiver: str | None = None
    """For a mismatch or an unobserved check, the YAML line that would waive it."""
    coverage: str | None = None
    """For a sampled check, how much was traced."""
    facts: tuple[Fact, ...] = ()
    """What was found. One of the kind `coverage` is worded there."""

    @property
    def voids(self) -> bool:
        return self.status in ("mismatch", "unobserved")


@dataclass(frozen=True)
class Difference:
    """How two arms that a gate compares differ. A control comes second."""

    arms: tuple[str, str]
    declared: dict[str, dict[str, Any]]
    """Each setting that differs, to its value in each arm that has it."""
    measured: tuple[str, ...] = ()
    """`facts` in words, which `report` fills in."""
    facts: tuple[Fact, ...] = ()
