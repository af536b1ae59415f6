"""A verdict: plain data, from which every report is rendered."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ablagate.judging.findings import Difference, Fact, ParityResult
from ablagate.judging.provenance import Provenance
from ablagate.study.changes import Change
from ablagate.study.language.expression import Scalar
from ablagate.study.plan import Role

Outcome = Literal["advance", "close", "inconclusive", "void"]
GateStatus = Literal["pass", "miss", "inconclusive", "skipped"]

OUTCOMES: dict[str | None, Outcome] = {
    "pass": "advance",
    "inconclusive": "inconclusive",
    "miss": "close",
}
"""By the worst status among the gates; the worst is last."""
EXIT_CODES: dict[Outcome, int] = {"advance": 0, "close": 3, "inconclusive": 4, "void": 5}


@dataclass(frozen=True)
class GroupResult:
    """One group of a gate with `each`. Numbers are finite or None."""

    group: dict[str, Scalar]
    status: GateStatus | None
    value: float | None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Look:
    """A gate after some of the seeds, by its deciding group."""

    seeds: int
    status: GateStatus
    value: float
    passes: float | None = None
    """The value beyond which it would have passed, with the spread that it had then."""
    misses: float | None = None


@dataclass(frozen=True)
class GateResult:
    """A gate, validity check or diagnostic. Numbers are finite or None."""

    name: str
    status: GateStatus | None
    """None for a diagnostic that compares nothing."""
    require: str
    """The claim or value, as text."""
    value: float | None = None
    """The left side, less the right where that is not a constant; the deciding group's."""
    threshold: float | None = None
    """For a band, its deciding edge."""
    comparison: str | None = None
    """How `value` must stand to `threshold`."""
    band: tuple[float, float] | None = None
    low: float | None = None
    high: float | None = None
    level: float = 0.95
    """The confidence of each one-sided bound."""
    decided_by: Literal["estimate", "bounds"] = "estimate"
    by_chance: bool = False
    """Whether chance bears on it, as it does not on `==`, `each: seed`, counts and parameters."""
    worthwhile: float | None = None
    within_noise: bool = False
    """Decided by its estimate, though the bounds lie on both sides of the threshold."""
    covers: tuple[Literal["seeds", "items"], ...] = ()
    """The sources of chance that the bounds cover."""
    percent: bool = False
    """Whether the numbers are shares, best shown times 100."""
    stage: str | None = None
    claim: str | None = None
    group: dict[str, Scalar] | None = None
    """The deciding group."""
    groups: tuple[GroupResult, ...] = ()
    at_least: int | None = None
    notes: tuple[str, ...] = ()
    """`facts` in words, which `report` fills in."""
    facts: tuple[Fact, ...] = ()
    where: dict[str, tuple[Scalar, ...]] = field(default_factory=dict)
    pass_level: float | None = None
    """With `confidence`, the level that a group's bound needs for a pass. `at_least` raises it."""
    miss_level: float | None = None
    """Likewise for a miss. The study's gates and groups share that risk, which raises it."""
    by_seed: tuple[float, ...] = ()
    """Its value at each seed, if it only adds and scales metrics and has no groups."""
    looks: tuple[Look, ...] = ()
    """Each look of a sequential study, if there were several."""


@dataclass(frozen=True)
class StageResult:
    name: str
    status: GateStatus


@dataclass(frozen=True)
class ClaimResult:
    name: str
    outcome: Outcome
    seeds: int


@dataclass(frozen=True)
class ArmResult:
    """One metric of one arm, overall and by cohort, for the ablation table."""

    arm: str
    role: Role
    metric: str
    value: float | None
    low: float | None = None
    high: float | None = None
    percent: bool = False
    seeds: int = 1
    where: dict[str, tuple[Scalar, ...]] = field(default_factory=dict)
    cohorts: tuple[GroupResult, ...] = ()
    by_seed: tuple[float, ...] = ()
    label: str | None = None
    unmatched: tuple[str, ...] = ()
    """The checks that it fails, which void nothing since only diagnostics read it."""

    @property
    def name(self) -> str:
        """The arm's name, without the point of its sweep."""
        return self.arm.partition("(")[0]


@dataclass(frozen=True)
class CurveResult:
    """An arm's curve, in bins of steps: the mean of its seeds, and the least and the most."""

    curve: str
    arm: str
    steps: tuple[float, ...]
    mean: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class Flips:
    """The items on which two arms differ most, by their means over seeds."""

    arms: tuple[str, str]
    column: str
    percent: bool
    counts: tuple[int, int, int]
    """Of the items that are higher in the first arm, equal, and lower."""
    items: tuple[tuple[str, float, float], ...]


@dataclass(frozen=True)
class Selection:
    """What `select`, `tune` or `match` chose for an arm."""

    arm: str
    chosen: dict[str, Scalar]
    metric: str
    value: float
    candidates: int
    by: Literal["select", "tune", "match"] = "select"
    scores: tuple[GroupResult, ...] = ()
    """For `tune`, each point of the grid. One that diverged has no value."""


@dataclass(frozen=True)
class Verdict:
    """The outcome of a study, and all that it rests on.

    A void verdict holds no gate value, diagnostic, selection or arm result: its gates are skipped.
    """

    study: str
    mechanism: str
    outcome: Outcome
    blocked_at: str | None = None
    gates: tuple[GateResult, ...] = ()
    parity: tuple[ParityResult, ...] = ()
    path: str | None = None
    """The verdict's folder, if it is in a ledger."""
    hypothesis: str | None = None
    source: Literal["run", "preflight", "pilot", "table"] = "run"
    """`table` is neither pre-registered nor parity-checked; `preflight` records nothing."""
    problems: tuple[str, ...] = ()
    """Why the evidence voids the run, beyond its parity rows and validity checks."""
    stages: tuple[StageResult, ...] = ()
    differences: tuple[Difference, ...] = ()
    """How each pair of arms that a gate compares was declared and measured to differ."""
    claims: tuple[ClaimResult, ...] = ()
    validity: tuple[GateResult, ...] = ()
    diagnostics: tuple[GateResult, ...] = ()
    arms: tuple[ArmResult, ...] = ()
    selections: tuple[Selection, ...] = ()
    curves: tuple[CurveResult, ...] = ()
    flips: tuple[Flips, ...] = ()
    trained_once: tuple[str, ...] = ()
    """The prerequisites of gates that trained at one seed, so that no bound covers their luck."""
    seeds: tuple[int, ...] = ()
    """Those that counted."""
    seed_range: tuple[int, int] | None = None
    """The fewest and most seeds of a sequential study."""
    paired: bool = True
    unmatched: bool = False
    """No gate compares two arms that were held to parity."""
    regressed: bool = False
    """A miss by a mechanism that had advanced. It locks nothing."""
    method: str = ""
    """The name of the statistical method."""
    provenance: Provenance | None = None
    notes: tuple[str, ...] = ()
    """What of a table was left unread, such as arms or seeds that the study does not list."""
    changes: dict[str, Change] = field(default_factory=dict)
    """The diff of each arm, where some are commits or patches."""

    @property
    def exit_code(self) -> int:
        return 0 if self.source == "pilot" and self.outcome != "void" else EXIT_CODES[self.outcome]

    def to_json(self) -> dict[str, Any]:
        """A preflight or a pilot decides nothing, so its outcome is null unless it is void."""
        undecided = self.source in ("preflight", "pilot") and self.outcome != "void"
        return asdict(self) | ({"outcome": None} if undecided else {})
