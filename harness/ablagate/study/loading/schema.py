"""The keys of a study file."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from ablagate.study.loading.parity import Parity
from ablagate.study.loading.results import ResultsKey
from ablagate.study.loading.values import (
    Command,
    Names,
    Seconds,
    Seeds,
    Share,
    Spec,
    Text,
    Values,
    names_as_arms,
    short_for,
)


class MetricSpec(Spec):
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
    confidence: Share | None = Field(None, description="Decide on one-sided bounds, as at 95%.")
    over: Literal["items"] | None = Field(None, description="Bounds for these checkpoints only.")


class GateSpec(_Scoped):
    require: Text = Field(description="A comparison, such as a.accuracy - b.accuracy >= 2pp.")


class DiagnosticSpec(_Scoped):
    value: Text | None = Field(None, description="An expression to report.")
    require: Text | None = Field(None, description="A comparison to report.")


class SelectSpec(Spec):
    max: Text | None = Field(None, description="The metric to maximise.")
    min: Text | None = Field(None, description="The metric to minimise.")
    where: dict[str, Values] = Field({}, description="The items to choose on.")
    by: Names = Field([], description="Label columns to choose among.")


class ResourcesSpec(Spec):
    cpus: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    timeout: Seconds | None = None


class Shared(Spec):
    """What the top level sets for every arm, and an arm for itself."""

    run: Text | None = Field(None, description="module:function, called with a Trial.")
    command: Command | None = Field(None, description="A program to start, never by a shell.")
    results: ResultsKey | None = Field(None, description="Where the command leaves its results.")
    config: dict[str, JsonValue] = Field({}, description="The only licensed difference.")
    seeds: Seeds | None = None
    inputs: Names = Field([], description="Data whose content is part of a trial's identity.")
    resources: ResourcesSpec | None = None
    reseed: bool | None = Field(None, description="Mix the trial's seed into the script's own.")


class ArmSpec(Shared):
    role: Literal["treatment", "control", "reference"] | None = None
    parent: Text | None = Field(None, alias="from", description="Whose trained model it uses.")
    needs: Names = Field([], description="Steps or arms whose files it reads.")
    sweep: dict[str, Values] = Field({}, description="A grid of config values.")
    select: SelectSpec | None = None


class SucceedsSpec(Spec):
    mechanism: Text
    because: Text


Gate = Annotated[
    GateSpec, BeforeValidator(short_for("require"), json_schema_input_type=str | GateSpec)
]
Gates = Annotated[dict[str, Gate], Field(min_length=1)]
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
    include: Names = Field([], description="Files whose top-level keys are merged in.")
    steps: dict[str, ArmSpec] = Field({}, description="Shared prerequisites.")
    arms: Arms
    metrics: dict[str, Metric] = Field({}, description="Named means, ratios and expressions.")
    gates: Gates | None = None
    stages: dict[str, Gates] | None = Field(None, min_length=1, description="Gates, in order.")
    validity: dict[str, Gate] = Field({}, description="A failure here voids the run.")
    diagnostics: dict[str, Diagnostic] = Field({}, description="Reported; they decide nothing.")
    parity: Parity = Field([], description="Which arms must match, and their waivers.")
    scope: Names = Field([], description="Config keys that close value by value.")
    succeeds: SucceedsSpec | None = None


def json_schema() -> dict[str, Any]:
    """The JSON Schema of one file. Any top-level key may stand in an included file instead."""
    schema = StudySpec.model_json_schema()
    del schema["required"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
