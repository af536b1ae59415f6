"""The kinds of value that keys take. A short form becomes its long form before validation."""

import re
import shlex
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from ablagate.study.language.expression import Scalar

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


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def where_of(written: Mapping[str, list[Any]]) -> dict[str, tuple[Scalar, ...]]:
    return {label: tuple(values) for label, values in written.items()}


def short_for(key: str) -> Callable[[Any], Any]:
    return lambda value: value if isinstance(value, dict) else {key: value}


def _share(value: Any) -> Fraction:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d{1,20})?(?:e-\d\d)?)\s*(%?)", str(value))
    share = Fraction(match[1]) / (100 if match[2] else 1) if match else None
    if share is None or (share >= 1 and not str(value).endswith("%")):
        raise ValueError(f"expected a percentage with its sign, such as 1% or 95%, not {value!r}")
    return share


def _confidence(value: Any) -> Fraction | Literal["none"]:
    if str(value).lower() == "none":
        return "none"
    if not Fraction(1, 2) < (share := _share(value)) < 1:
        raise ValueError("it must lie between 50% and 100%, or be `none`; 95% is usual")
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
        raise ValueError(f"expected a list such as [{value}] or [0, 1, 2], or {{min: 3, max: 10}}")
    return value


def names_as_arms(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return {name: {} for name in _distinct(value)}
    return value


Value = Annotated[Scalar, PlainValidator(_scalar, json_schema_input_type=Scalar)]
Values = Annotated[
    list[Value],
    Field(min_length=1),
    AfterValidator(_distinct),
    BeforeValidator(listed, json_schema_input_type=Scalar | list[Scalar]),
]
Names = Annotated[
    list[Text],
    AfterValidator(_distinct),
    BeforeValidator(listed, json_schema_input_type=str | list[str]),
]
Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32)]],
    Field(min_length=1),
    AfterValidator(_distinct),
    BeforeValidator(_seed_list),
]
Share = Annotated[Fraction, PlainValidator(_share, json_schema_input_type=str | float)]
Confidence = Annotated[
    Fraction | Literal["none"], PlainValidator(_confidence, json_schema_input_type=str | float)
]
Amount = Annotated[str, PlainValidator(str, json_schema_input_type=str | float)]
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
