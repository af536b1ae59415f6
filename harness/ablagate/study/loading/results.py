"""The `results` and `table` keys."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ablagate.study.loading.document import Document, KeyPath, choices
from ablagate.study.loading.values import Spec, Text, Values, short_for, where_of
from ablagate.study.results import POSITION, Format, Results, Table


class _RowsSpec(Spec):
    format: Format | None = Field(None, description="The tool that wrote it.")
    item: Text | None = Field(None, description="Rows are items: their column of ids, or `row`.")
    step: Text | None = Field(None, description="Rows are a curve: their column, or `row`.")
    row: Literal["last"] | None = Field(None, description="Take only the last row of a log.")
    where: dict[str, Values] = Field({}, description="Only rows with these values.")


class ResultsSpec(_RowsSpec):
    file: Text | None = Field(None, description="A table or a tool's own file. It may be a glob.")
    stdout: Text | None = Field(None, description="A regular expression with named groups.")


class TableSpec(_RowsSpec):
    arm: Text | None = Field(None, description="The column that names each row's arm.")
    seed: Text | None = Field(None, description="The column that tells an arm's runs apart.")
    value: Text | None = Field(None, description="With a column for each arm: what the cells are.")
    metric: Text | None = Field(None, description="Or the column that says so for each row.")


ResultsKey = Annotated[
    ResultsSpec, BeforeValidator(short_for("file"), json_schema_input_type=str | ResultsSpec)
]


def build_results(document: Document, path: KeyPath, spec: ResultsSpec) -> Results:
    if (spec.file is None) == (spec.stdout is None):
        fix = "Write a file's name, {file: NAME, row: last} or {stdout: PATTERN}."
        raise document.error(path, "`results` must name either a file or standard output.", fix)
    _at_most_one(document, path, spec, "stdout", "format")
    if spec.stdout:
        fix = r"Name each value in a group: 'acc=(?P<accuracy>\S+)'."
        try:
            groups = re.compile(spec.stdout).groupindex
        except (re.error, RecursionError, OverflowError) as error:
            message = f"`stdout` is not a regular expression: {error}."
            raise document.error((*path, "stdout"), message, fix) from None
        if not groups.keys() - {spec.item, spec.step, *spec.where}:
            raise document.error((*path, "stdout"), "`stdout` names no value.", fix)
        for name in (spec.item, spec.step, *spec.where):
            if name and name not in (*groups, POSITION):
                fix = choices(name, groups, "groups")
                raise document.error(path, f"`stdout` has no group called `{name}`.", fix)
    return Results(**_fields(document, path, spec))


def build_table(document: Document, spec: TableSpec | None) -> Table | None:
    if spec is None:
        return None
    _at_most_one(document, ("table",), spec, "arm", "value", "metric")
    return Table(**_fields(document, ("table",), spec))


def _fields(document: Document, path: KeyPath, spec: _RowsSpec) -> dict[str, Any]:
    _at_most_one(document, path, spec, "item", "step", "row")
    return vars(spec) | {"where": where_of(spec.where)}


def _at_most_one(document: Document, path: KeyPath, spec: Spec, *keys: str) -> None:
    if len(given := [key for key in keys if getattr(spec, key)]) > 1:
        message = f"Both `{given[0]}` and `{given[1]}` are set."
        raise document.error((*path, given[1]), message, "Keep one.")
