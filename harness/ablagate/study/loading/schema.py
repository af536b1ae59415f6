"""The keys of a study file. Each short form is turned into its long form before validation."""

import re
import shlex
from collections.abc import Callable
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainValidator,
    model_validator,
)

from ablagate.study.expression import Scalar

T = TypeVar("T")
Text = Annotated[str, Field(min_length=1, pattern=r"\S")]


def _scalar(value: Any) -> Scalar:
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError("expected one number, text or boolean")


def _distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated")
    return values


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _short_for(key: str) -> Callable[[Any], Any]:
    return lambda value: value if isinstance(value, dict) else {key: value}


def _share(value: Any) -> Fraction:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?(?:e-\d\d)?)\s*(%?)", str(value))
    share = Fraction(match[1]) / (100 if match[2] else 1) if match else None
    if share is None or (share >= 1 and not str(value).endswith("%")):
        raise ValueError(f"expected a percentage with its sign, such as 1% or 95%, not {value!r}")
    return share


def _seconds(value: Any) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)\s*([smhd]?)", str(value))
    if not match or not float(match[1]):
        raise ValueError("expected seconds, or a time such as 90s, 20m, 2h or 1d")
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]]


def _arguments(value: Any) -> Any:
    if isinstance(value, str):
        return shlex.split(value)
    if isinstance(value, list):
        return [str(each) if type(each) in (int, float) else each for each in value]
    return value


def _seed_list(value: Any) -> Any:
    if type(value) is int:
        raise ValueError(f"expected a list: [{value}] for that seed, or [0, 1, 2] for three seeds")
    return value


def _names_as_arms(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in _distinct(value)}
    return value


Value = Annotated[Scalar, PlainValidator(_scalar, json_schema_input_type=Scalar)]
Values = Annotated[
    list[Value],
    Field(min_length=1),
    AfterValidator(_distinct),
    BeforeValidator(_listed, json_schema_input_type=Scalar | list[Scalar]),
]
Names = Annotated[
    list[Text],
    AfterValidator(_distinct),
    BeforeValidator(_listed, json_schema_input_type=str | list[str]),
]
Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32)]],
    Field(min_length=1),
    AfterValidator(_distinct),
    BeforeValidator(_seed_list),
]
Share = Annotated[Fraction, PlainValidator(_share, json_schema_input_type=str | float)]
Seconds = Annotated[float, PlainValidator(_seconds, json_schema_input_type=str | float)]
Command = Annotated[
    list[str],
    Field(min_length=1),
    BeforeValidator(_arguments, json_schema_input_type=str | list[str | float]),
]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = cls.keys()
            return {k: v for k, v in data.items() if v is not None or k not in known}
        return {} if data is None else data

    @classmethod
    def keys(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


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


class ResultsSpec(Spec):
    file: Text | None = Field(None, description="A CSV, JSON, JSON Lines or Parquet file.")
    row: Literal["last"] | None = Field(None, description="Take only the last row of a log.")
    stdout: Text | None = Field(None, description="A regular expression with named groups.")


class ResourcesSpec(Spec):
    cpus: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    timeout: Seconds | None = None


Results = Annotated[
    ResultsSpec, BeforeValidator(_short_for("file"), json_schema_input_type=str | ResultsSpec)
]


class Shared(Spec):
    """What the top level sets for every arm, and an arm for itself."""

    run: Text | None = Field(None, description="module:function, called with a Trial.")
    command: Command | None = Field(None, description="A program to start, never by a shell.")
    results: Results | None = Field(None, description="Where the command leaves its results.")
    config: dict[str, JsonValue] = Field({}, description="The only licensed difference.")
    seeds: Seeds | None = None
    inputs: Names = Field([], description="Data whose content is part of a trial's identity.")
    resources: ResourcesSpec | None = None


class ArmSpec(Shared):
    role: Literal["treatment", "control", "reference"] | None = None
    parent: Text | None = Field(None, alias="from", description="Whose trained model it uses.")
    needs: Names = Field([], description="Steps or arms whose files it reads.")
    sweep: dict[str, Values] = Field({}, description="A grid of config values.")
    select: SelectSpec | None = None


class ParitySpec(Spec):
    arms: Names | None = None
    tolerance: dict[str, Share] = Field({}, description="Check to the difference allowed.")
    waive: dict[str, Text] = Field({}, description="Check to the reason why it may differ.")
    trace: Literal["all"] | None = Field(None, description="Trace every update, not a sample.")


class SucceedsSpec(Spec):
    mechanism: Text
    because: Text


Gate = Annotated[
    GateSpec, BeforeValidator(_short_for("require"), json_schema_input_type=str | GateSpec)
]
Gates = Annotated[dict[str, Gate], Field(min_length=1)]
Metric = Annotated[
    MetricSpec, BeforeValidator(_short_for("value"), json_schema_input_type=str | MetricSpec)
]
Diagnostic = Annotated[
    DiagnosticSpec,
    BeforeValidator(_short_for("value"), json_schema_input_type=str | DiagnosticSpec),
]
Arms = Annotated[
    dict[str, ArmSpec],
    Field(min_length=1),
    BeforeValidator(_names_as_arms, json_schema_input_type=dict[str, ArmSpec | None] | list[str]),
]
Parity = Annotated[
    list[ParitySpec], BeforeValidator(_listed, json_schema_input_type=ParitySpec | list[ParitySpec])
]


class StudySpec(Shared):
    """An ablagate study."""

    study: Text = Field(description="The study's name.")
    mechanism: Text | None = Field(None, description="What a miss closes; by default the name.")
    hypothesis: str | None = None
    include: Names = Field([], description="Files whose top-level keys are merged in.")
    steps: dict[str, ArmSpec] = Field({}, description="Shared prerequisites.")
    arms: Arms
    metrics: dict[str, Metric] = {}
    gates: Gates | None = None
    stages: dict[str, Gates] | None = Field(None, min_length=1, description="Gates, in order.")
    validity: dict[str, Gate] = Field({}, description="A failure here voids the run.")
    diagnostics: dict[str, Diagnostic] = Field({}, description="Reported; they decide nothing.")
    parity: Parity = []
    scope: Names = Field([], description="Config keys that close value by value.")
    succeeds: SucceedsSpec | None = None


def json_schema() -> dict[str, Any]:
    """The JSON Schema of one file. Any top-level key may stand in an included file instead."""
    schema = StudySpec.model_json_schema()
    del schema["required"]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
