"""The keys of a study file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, JsonValue, Tag

from ablagate.study.loading.curves import CurveSpec
from ablagate.study.loading.launch import LaunchSpec
from ablagate.study.loading.parity import Parity
from ablagate.study.loading.results import TableSpec
from ablagate.study.loading.values import (
    Amount,
    Confidence,
    Names,
    Seeds,
    Spec,
    Text,
    Values,
    names_as_arms,
    short_for,
)

MAX_LOOKS = 200


class MetricSpec(CurveSpec):
    mean: Text | None = Field(None, description="The column to average.")
    ratio: list[Text] | None = Field(
        None, min_length=2, max_length=2, description="Two columns: one's sum over the other's."
    )
    value: Text | None = Field(None, description="An expression over other metrics.")
    macro: Names = Field([], description="Label columns whose groups weigh equally.")
    where: dict[str, Values] = Field({}, description="Only items with these labels.")
    cluster: Text | None = Field(None, description="The label whose items are not independent.")
    seeds: Literal["mean", "median"] = "mean"
    unit: Literal["percent"] | None = Field(None, description="The column runs from 0 to 100.")


class _Scoped(Spec):
    each: Names = Field([], description="Label columns or `seed`: must hold in every group.")
    at_least: int | None = Field(None, ge=1, description="Must hold in this many groups.")
    where: dict[str, Values] = Field({}, description="Only items with these labels.")
    confidence: Confidence | None = Field(None, description="95%, or `none` for the estimate.")
    over: Literal["items"] | None = Field(None, description="Bounds for these checkpoints only.")
    worthwhile: Amount | None = Field(None, description="The smallest effect that matters.")


class GateSpec(_Scoped):
    require: Text = Field(description="A comparison, such as a.accuracy - b.accuracy >= 2pp.")


class DiagnosticSpec(_Scoped):
    value: Text | None = Field(None, description="An expression to report.")
    require: Text | None = Field(None, description="A comparison to report.")


class Goal(Spec):
    max: Text | None = Field(None, description="The metric to maximise.")
    min: Text | None = Field(None, description="The metric to minimise.")


class SelectSpec(Goal):
    where: dict[str, Values] = Field({}, description="The items to choose on.")
    by: Names = Field([], description="Label columns to choose among.")


class Shared(LaunchSpec):
    """What the top level sets for every arm, and an arm for itself."""

    config: dict[str, JsonValue] = Field({}, description="The only licensed difference.")


class RangeSpec(Spec):
    min: int = Field(3, ge=2, description="Seeds before the first look.")
    max: int = Field(10, ge=2, le=MAX_LOOKS, description="Seeds at the last.")
    first: int = Field(0, ge=0, lt=2**31)


Size = Annotated[int | float, Field(gt=0)]


class MatchSpec(Spec):
    parameters: Text | None = Field(None, description="The arm whose parameters it should have.")
    flops: Text | None = Field(None, description="The arm whose FLOPs an update it should have.")
    by: Text = Field(description="The config key that sets its size.")
    within: list[Size] = Field(min_length=2, max_length=2, description="The least and most.")
    multiple: Size = 1


class TuneSpec(Goal):
    grid: dict[str, Values] = Field(min_length=1, description="Config key to its candidates.")
    where: dict[str, Values] = Field({}, description="The items to choose on.")
    seeds: int = Field(1, ge=1, le=100, description="How many tuning seeds each point gets.")


class ArmSpec(Shared):
    match: MatchSpec | None = Field(None, description="Find the size that matches another arm.")
    seeds: Seeds | None = None
    label: Text | None = Field(None, description="Its name in tables and reports.")
    role: Literal["treatment", "control", "reference"] | None = None
    parent: Text | None = Field(None, alias="from", description="Whose trained model it uses.")
    needs: Names = Field([], description="Steps or arms whose files it reads.")
    sweep: dict[str, Values] = Field({}, description="A grid of config values.")
    select: SelectSpec | None = None


class AblateSpec(Goal):
    worthwhile: Amount | None = Field(None, description="The smallest effect that matters.")
    remove: dict[str, Annotated[dict[str, JsonValue], Field(min_length=1)]] = Field(
        min_length=1, description="Each component, to the config that takes it out."
    )
    interactions: list[Annotated[Names, Field(min_length=2, max_length=2)]] = Field(
        [], description="Pairs of components that are also removed together."
    )


class SucceedsSpec(Spec):
    mechanism: Text
    because: Text


SeedsOrRange = Annotated[
    Annotated[Seeds, Tag("list")] | Annotated[RangeSpec, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | RangeSpec) else "list"),
]
Gate = Annotated[
    GateSpec, BeforeValidator(short_for("require"), json_schema_input_type=str | GateSpec)
]
Gates = Annotated[dict[str, Gate], Field(min_length=1)]
Claim = Annotated[
    Gates,
    BeforeValidator(
        lambda value: value if isinstance(value, dict) and "require" not in value else {"": value},
        json_schema_input_type=str | GateSpec | Gates,
    ),
]
"""A claim's gates, or its only gate, which then goes by the claim's name."""
Metric = Annotated[
    MetricSpec, BeforeValidator(short_for("value"), json_schema_input_type=str | MetricSpec)
]
Diagnostic = Annotated[
    DiagnosticSpec, BeforeValidator(short_for("value"), json_schema_input_type=str | DiagnosticSpec)
]
Arms = Annotated[
    dict[str, ArmSpec],
    Field(min_length=1),
    BeforeValidator(names_as_arms, json_schema_input_type=dict[str, ArmSpec | None] | list[str]),
]


class StudySpec(Shared):
    """An ablagate study."""

    study: Text = Field(description="The study's name.")
    mechanism: Text | None = Field(None, description="What a miss closes; by default the name.")
    hypothesis: str | None = None
    seeds: SeedsOrRange | None = Field(None, description="A list, or {min: 3, max: 10}.")
    paired: bool = Field(True, description="Whether arms' runs of one seed belong together.")
    confidence: Confidence | None = Field(None, description="For every gate; by default 95%.")
    over: Literal["items"] | None = Field(None, description="For every gate.")
    include: Names = Field([], description="Files whose top-level keys are merged in.")
    steps: dict[str, ArmSpec] = Field({}, description="Shared prerequisites.")
    arms: Arms = Field({}, description="Name to arm. `ablate` writes its own.")
    metrics: dict[str, Metric] = Field({}, description="Named means, ratios and expressions.")
    gates: Gates | None = None
    stages: dict[str, Gates] | None = Field(None, min_length=1, description="Gates, in order.")
    claims: dict[str, Claim] | None = Field(None, min_length=1, description="Each decided alone.")
    ablate: AblateSpec | None = Field(None, description="A claim for each component removed.")
    tune: TuneSpec | None = Field(None, description="One grid for every matched arm.")
    validity: dict[str, Gate] = Field({}, description="A failure here voids the run.")
    diagnostics: dict[str, Diagnostic] = Field({}, description="Reported; they decide nothing.")
    parity: Parity = Field([], description="Which arms must match, and their waivers.")
    scope: Names = Field([], description="Config keys that close value by value.")
    succeeds: SucceedsSpec | None = None
    table: TableSpec | None = Field(None, description="How `judge` reads its files.")


def json_schema() -> dict[str, Any]:
    """The JSON Schema of one file. Any top-level key may stand in an included file instead."""
    schema = StudySpec.model_json_schema()
    del schema["required"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
