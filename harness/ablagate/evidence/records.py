"""The evidence of one trial, and of a study."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ablagate.evidence.observation import Observation
from ablagate.study.plan import TrialKey

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Origin:
    """What a trial's results came from. It is signed, so it holds no secret or absolute path."""

    identity: str
    """Names the trial's entry in the cache."""
    results: str
    """Digest of its items and logged values: equal when they are bit-identical."""
    code: dict[str, str] = field(default_factory=dict)
    """Each project file that it imported or ran, from the project root, to its `code_digest`."""
    inputs: dict[str, str] = field(default_factory=dict)
    """All else that it read, and its `inputs`, to digests; see `execute.cache.reads`."""
    environment: dict[str, str] = field(default_factory=dict)
    """`python`, `platform`, `ablagate` and each library that it imported, to its version."""
    study: str = ""
    """The study that ran it."""
    finished: str = ""
    """When, in UTC: `2027-01-02T08:30:00.000Z`."""
    executor: str = "local"
    retries: int = 0
    """How often it was started again after its worker was lost."""
    reused: bool = False
    """Whether this run took it from the cache."""
    leaks: dict[str, Literal["borrowed", "resumed", "foreign"]] = field(default_factory=dict)
    """Files that void it: another trial wrote them, it read and then rewrote them, or they are
    code that is not its arm's."""


@dataclass(frozen=True)
class TrialEvidence:
    """One finished trial. Results brought to `judge` have only `items` and `logs`."""

    items: pa.Table | None = None
    """One row per recorded item: `item`, then flat columns of numbers, booleans or text."""
    logs: Mapping[str, float] = field(default_factory=dict)
    observation: Observation | None = None
    config_read: frozenset[str] = frozenset()
    seconds: float | None = None
    origin: Origin | None = None
    curves: Mapping[str, pa.Table] = field(default_factory=dict)
    """Each is a `curves.Curve`."""


Evidence = Mapping[TrialKey, TrialEvidence]
