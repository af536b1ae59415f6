"""A resolved study. Everything here is immutable, and every name in it resolves.

Plans are signed field by field. So a field keeps its name, and its default here means "as before
the field existed". The defaults that users get are filled in by `loading`.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from ablagate.errors import Location
from ablagate.study.changes import Change
from ablagate.study.curves import CurveValue
from ablagate.study.language.expression import (
    Claim,
    Expression,
    Number,
    Point,
    Scalar,
    arm_at,
    terms,
)
from ablagate.study.launch import Launch
from ablagate.study.parity import ParityGroup
from ablagate.study.results import Table

Role = Literal["treatment", "control", "reference", "step"]
Where = Mapping[str, tuple[Scalar, ...]]
"""Label column to the values that an item may have there."""

MEASURED = ("parameters", "updates", "calls", "flops", "seconds")
"""Metrics that the harness adds to every arm that it ran."""


UNSIGNED = {"exclude": True}
"""The metadata of a field that a signed plan leaves out."""


@dataclass(frozen=True)
class _AsText:
    """Has pydantic store a syntax tree as its text."""

    parser: str

    def __get_pydantic_core_schema__(self, *_: object) -> Any:
        from pydantic_core import core_schema

        from ablagate.study.language import parser

        return core_schema.no_info_after_validator_function(
            getattr(parser, self.parser),
            core_schema.str_schema(),
            serialization=core_schema.to_string_ser_schema(),
        )


class TrialKey(NamedTuple):
    """One arm or step, at one point of its sweep, at one seed."""

    arm: str
    point: Point
    seed: int

    def __str__(self) -> str:
        return f"{arm_at(self.arm, self.point)} seed {self.seed}"


@dataclass(frozen=True)
class Metric:
    """Exactly one of `mean`, `ratio`, `expression` and `curve` is set."""

    name: str
    mean: str | None = None
    ratio: tuple[str, str] | None = None
    expression: Annotated[Expression, _AsText("parse_metric")] | None = None
    macro: tuple[str, ...] = ()
    where: Where = field(default_factory=dict)
    cluster: str | None = None
    seeds: Literal["mean", "median"] = "mean"
    unit: Literal["percent"] | None = None
    curve: CurveValue | None = None


@dataclass(frozen=True)
class Gate:
    """A gate, a validity check or a diagnostic. Only a diagnostic may lack a comparison."""

    name: str
    claim: Annotated[Claim, _AsText("parse_claim")]
    each: tuple[str, ...] = ()
    at_least: int | None = None
    where: Where = field(default_factory=dict)
    confidence: Fraction | None = None
    """None if its estimate or its value decides."""
    over: Literal["items"] | None = None
    worthwhile: Annotated[Number, _AsText("parse_amount")] | None = None
    at: Location | None = field(default=None, compare=False, metadata=UNSIGNED)

    @cached_property
    def arms(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.arm for term in terms(self.claim)))

    @property
    def scaled(self) -> tuple[Expression, ...]:
        """All that is in the gate's units."""
        return (*self.claim.sides, *([self.worthwhile] if self.worthwhile else []))


@dataclass(frozen=True)
class Stage:
    """A stage or a claim. A study written with `gates` has a single stage, whose name is None."""

    name: str | None
    gates: tuple[Gate, ...]


@dataclass(frozen=True)
class Select:
    """Chooses among the arm's sweep points and, with `by`, among the labels that it recorded."""

    goal: Literal["max", "min"]
    metric: str
    where: Where = field(default_factory=dict)
    by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Match:
    """Sets the config key `by` so that the arm has as much of `quantity` as `target` has."""

    quantity: Literal["parameters", "flops"]
    target: str
    by: str
    within: tuple[int | float, int | float]
    multiple: int | float = 1
    found: tuple[int | float, int, int] | None = None
    """Once it has been sought: the value, the amount there, and the number of values probed."""


@dataclass(frozen=True)
class Tune:
    """One grid for every matched arm, tried on seeds that the gates never read."""

    grid: Mapping[str, tuple[Scalar, ...]]
    select: Select
    seeds: tuple[int, ...]


def with_settings(config: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`model.width` lies inside `model` if that is a mapping, and else is a key as it stands."""
    found = dict(config)
    for key, value in values.items():
        outer, _, rest = key.partition(".")
        if rest and key not in found and isinstance(found.get(outer), dict):
            found[outer] = with_settings(found[outer], {rest: value})
        else:
            found[key] = value
    return found


@dataclass(frozen=True)
class Arm(Launch):
    """An arm or a step, with all that it inherits filled in."""

    name: str
    seeds: tuple[int, ...]
    sequential: bool = False
    """Whether `seeds` are the study's range, of which only the first few may count."""
    role: Role = "treatment"
    config: Mapping[str, Any] = field(default_factory=dict)
    parent: str | None = None
    needs: tuple[str, ...] = ()
    sweep: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    select: Select | None = None
    match: Match | None = None
    label: str | None = None
    """Its name in tables from elsewhere, and in reports."""
    at: Location | None = field(default=None, compare=False, metadata=UNSIGNED)

    @cached_property
    def points(self) -> tuple[Point, ...]:
        """The sweep's grid in the order that breaks ties; one empty point without a sweep."""
        keys = sorted(self.sweep)
        grid = itertools.product(*(self.sweep[key] for key in keys))
        return tuple(tuple(zip(keys, values, strict=True)) for values in grid)

    @property
    def matched_by_default(self) -> bool:
        return self.parent is None and self.role in ("treatment", "control")

    def config_at(self, point: Point) -> dict[str, Any]:
        return with_settings(self.config, dict(point))

    def split(self, at: Point) -> tuple[Point, Point]:
        """A term's `at`, as the sweep values and the item labels that it fixes."""
        swept = tuple(pair for pair in at if pair[0] in self.sweep)
        return swept, tuple(pair for pair in at if pair[0] not in self.sweep)

    def points_for(self, at: Point) -> tuple[Point, ...]:
        """The points that a term may mean: one, or several for `select` to choose among."""
        fixed = set(self.split(at)[0])
        return tuple(point for point in self.points if fixed.issubset(point))


@dataclass(frozen=True)
class Looks:
    """A range of seeds: the gates are looked at after `min`, and after each more up to `max`."""

    min: int
    max: int
    levels: tuple[float, ...] = ()
    """The risk of one bound at each look, for 5% over them all. Registration fixes it."""


@dataclass(frozen=True)
class Succession:
    mechanism: str
    because: str


@dataclass(frozen=True)
class Study:
    name: str
    mechanism: str
    hypothesis: str | None
    seeds: tuple[int, ...]
    arms: Mapping[str, Arm]
    """Steps, then arms, as written."""
    metrics: Mapping[str, Metric]
    stages: tuple[Stage, ...]
    validity: tuple[Gate, ...]
    diagnostics: tuple[Gate, ...]
    parity: tuple[ParityGroup, ...]
    """Never empty: the default group is spelled out."""
    scope: Mapping[str, Any]
    """The config keys that close value by value, with this study's values."""
    succeeds: Succession | None
    rules: Mapping[str, int]
    """The rules that apply, such as each parity check, with their versions; see `rules`."""
    looks: Looks | None = None
    paired: bool = True
    tune: Tune | None = None
    claims: bool = False
    """Whether `stages` are claims: none waits for another, and each has its own outcome."""
    changes: Mapping[str, Change] = field(default_factory=dict)
    """How each arm's code differs, if any has `git` or `patch`. No part of the study's meaning."""
    table: Table | None = field(default=None, metadata=UNSIGNED)
    """How `judge` reads results from elsewhere."""
    document: Mapping[str, Any] = field(default_factory=dict, metadata=UNSIGNED)
    """The study as it was written, as JSON, includes merged."""
    path: Path | None = field(default=None, metadata=UNSIGNED)
    root: Path | None = field(default=None, metadata=UNSIGNED)
    """The project root. Like `path`, None for a study read out of a verdict."""

    @cached_property
    def gates(self) -> tuple[Gate, ...]:
        return tuple(gate for stage in self.stages for gate in stage.gates)

    @property
    def parts(self) -> dict[str | None, tuple[Gate, ...]]:
        """What advances or closes as one: each claim by its name, or else the whole study."""
        return (
            {each.name: each.gates for each in self.stages} if self.claims else {None: self.gates}
        )

    @property
    def every_gate(self) -> tuple[Gate, ...]:
        """Gates, validity checks and diagnostics."""
        return (*self.gates, *self.validity, *self.diagnostics)

    @cached_property
    def labels(self) -> frozenset[str]:
        """The label columns that the study names. With `item`, they identify an item."""
        named: set[str] = set()
        for metric in self.metrics.values():
            named.update(metric.macro, metric.where, [metric.cluster] if metric.cluster else [])
        for arm in self.arms.values():
            if arm.select:
                named.update(arm.select.where, arm.select.by)
        for gate in self.every_gate:
            named.update(gate.each, gate.where)
            for term in terms(gate.claim):
                named.update(key for key, _ in self.arms[term.arm].split(term.at)[1])
        return frozenset(named - {"seed", "item"})

    def prerequisites(self, key: TrialKey) -> dict[str, TrialKey]:
        """The trials whose files `key` reads, by name: its parent first, then its needs."""
        arm = self.arms[key.arm]
        others = (self.arms[name] for name in (arm.parent, *arm.needs) if name is not None)
        return {
            other.name: TrialKey(other.name, (), key.seed if other.seeds[1:] else other.seeds[0])
            for other in others
        }

    def with_prerequisites(self, keys: Iterable[TrialKey]) -> tuple[TrialKey, ...]:
        """Each trial once, after those that it reads."""
        ordered: dict[TrialKey, None] = {}

        def add(key: TrialKey) -> None:
            if key not in ordered:
                for earlier in self.prerequisites(key).values():
                    add(earlier)
                ordered[key] = None

        for key in keys:
            add(key)
        return tuple(ordered)

    def trials_read(self, gates: Iterable[Gate]) -> Iterator[TrialKey]:
        for name, at in dict.fromkeys((t.arm, t.at) for gate in gates for t in terms(gate.claim)):
            arm = self.arms[name]
            for point, seed in itertools.product(arm.points_for(at), arm.seeds):
                yield TrialKey(name, point, seed)

    def trials_for(self, gates: Iterable[Gate]) -> tuple[TrialKey, ...]:
        """Every trial that `gates` may read, each after its prerequisites."""
        return self.with_prerequisites(self.trials_read(gates))

    def with_first_seeds(self, count: int, counts: Mapping[str, int] = {}) -> Self:
        """The study as it stands at a look: `count` seeds of its range, or as many as named."""
        arms = {
            name: replace(arm, seeds=arm.seeds[: counts.get(name, count)])
            if arm.sequential
            else arm
            for name, arm in self.arms.items()
        }
        return replace(self, arms=arms)


def unused_seeds(arms: Mapping[str, Arm], first: int, count: int) -> tuple[int, ...]:
    taken = {seed for arm in arms.values() for seed in arm.seeds}
    return tuple(itertools.islice((s for s in itertools.count(first) if s not in taken), count))
