"""What parity found."""

from dataclasses import dataclass
from typing import Literal

ParityStatus = Literal["match", "mismatch", "waived", "unobserved", "absent"]


@dataclass(frozen=True)
class ParityResult:
    """One check on one group of arms."""

    check: str
    arms: tuple[str, ...]
    status: ParityStatus
    detail: str
    """What was measured, in one line."""
    reason: str | None = None
    """The waiver's reason."""
    waiver: str | None = None
    """For a mismatch or an unobserved check, the YAML line that would waive it."""
    coverage: str | None = None
    """For a sampled check, how much was traced."""

    @property
    def voids(self) -> bool:
        return self.status in ("mismatch", "unobserved")
