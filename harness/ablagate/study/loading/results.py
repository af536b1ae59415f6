"""The `results` key."""

import re
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
)

from ablagate.study.loading.document import Document, KeyPath
from ablagate.study.loading.values import (
    Spec,
    Text,
    short_for,
)
from ablagate.study.results import Results


class ResultsSpec(Spec):
    file: Text | None = Field(None, description="A CSV, JSON, JSON Lines or Parquet file.")
    row: Literal["last"] | None = Field(None, description="Take only the last row of a log.")
    stdout: Text | None = Field(None, description="A regular expression with named groups.")


ResultsKey = Annotated[
    ResultsSpec, BeforeValidator(short_for("file"), json_schema_input_type=str | ResultsSpec)
]


def build_results(document: Document, path: KeyPath, spec: ResultsSpec) -> Results:
    if (spec.file is None) == (spec.stdout is None) or (spec.row and spec.stdout):
        fix = "Write a file's name, {file: NAME, row: last} or {stdout: PATTERN}."
        raise document.error(path, "`results` must name either a file or standard output.", fix)
    if spec.stdout:
        fix = r"Name each value in a group: 'acc=(?P<accuracy>\S+)'."
        try:
            groups = re.compile(spec.stdout).groupindex
        except (re.error, RecursionError, OverflowError) as error:
            message = f"`stdout` is not a regular expression: {error}."
            raise document.error((*path, "stdout"), message, fix) from None
        if not groups:
            raise document.error((*path, "stdout"), "`stdout` names no value.", fix)
    return Results(spec.file, spec.row, spec.stdout)
