"""The history that the ledger adds to a verdict. Times are UTC, as ISO 8601 text."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal[
    "piloted",
    "registered",
    "running",
    "advance",
    "close",
    "regressed",
    "inconclusive",
    "void",
    "reopened",
    "newer release",
]


@dataclass(frozen=True)
class Attempt:
    """One start of the study's trials."""

    started: str
    ended: str
    """An outcome, or `abandoned` for a crash or an interrupt."""
    changed: tuple[str, ...] = ()
    """The files that had changed since the attempt before."""


@dataclass(frozen=True)
class Amendment:
    """A change to the study after its trials had started."""

    time: str
    because: str
    changes: tuple[str, ...]
    """One line each, such as `gates.margin: a.x - b.x >= 5pp -> a.x - b.x >= 2pp`."""
    moves_goalposts: bool
    """It touched gates, metrics or seeds or, after results, arms or waivers."""


@dataclass(frozen=True)
class Reopening:
    time: str
    because: str


@dataclass(frozen=True)
class Relative:
    """Another mechanism of the ledger that bears on this one."""

    mechanism: str
    state: str
    """As `status` lists it, or `not in this ledger`."""
    attempts: int = 0
    because: str | None = None


@dataclass(frozen=True)
class PilotNote:
    time: str
    mechanism: str
    seeds: int
    settings: dict[str, Any]
    """What `--set` gave it."""
    changed: tuple[str, ...]
    """How the arms' config has changed since, one line each."""


@dataclass(frozen=True)
class Provenance:
    registered: str
    decided: str
    signer: str = ""
    """The name that the trusted signers file gives the key, and its fingerprint."""
    attempts: tuple[Attempt, ...] = ()
    """Oldest first; the last is this verdict's own."""
    amendments: tuple[Amendment, ...] = ()
    reopenings: tuple[Reopening, ...] = ()
    lineage: tuple[Relative, ...] = ()
    """What this mechanism succeeds, nearest first."""
    twins: tuple[Relative, ...] = ()
    """Mechanisms under other names that had already tried this code and contrast."""
    siblings: tuple[Relative, ...] = ()
    """Tries at other values of a registered scope, named as `mechanism (dataset=a)`.

    Their `because` lists how this study's gates, metrics and seeds differ from theirs.
    """
    neighbours: tuple[str, ...] = ()
    """Closed mechanisms with another contrast on the same entry point, or on similar code."""
    scope: dict[str, Any] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    trials: int = 0
    reused: tuple[str, ...] = ()
    """The trials taken from the cache."""
    predating: int = 0
    """How many of those had finished before this study was registered."""
    retried: tuple[str, ...] = ()
    """The trials started again after a worker was lost."""
    added_later: tuple[str, ...] = ()
    """The diagnostics that `diagnose` added after the verdict."""
    pilots: tuple[PilotNote, ...] = ()
    """Oldest first."""
    unstored: tuple[str, ...] = ()
    """Large columns that nothing read, and that only the trial cache holds."""

    def names(self, mechanism: str) -> bool:
        """Whether the verdict knew of that mechanism, or of a claim or scope of it."""
        relatives = (each.mechanism for each in (*self.lineage, *self.twins, *self.siblings))
        known = (re.split(r": | \(", name)[0] for name in (*relatives, *self.neighbours))
        return re.split(r": | \(", mechanism)[0] in known
