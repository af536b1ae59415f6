"""How results that another program wrote are read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ablagate.study.language.expression import Scalar

Format = Literal["lm-eval", "inspect", "tensorboard", "mlflow", "wandb", "trainer"]
POSITION = "row"
"""As `item` or `step`: the rows, counted in their order."""


@dataclass(frozen=True)
class Results:
    """Where a command leaves its results, in `file` or on `stdout`, and what a row of them is."""

    file: str | None = None
    """A template, and maybe a glob."""
    row: Literal["last"] | None = None
    stdout: str | None = None
    item: str | None = None
    step: str | None = None
    where: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    format: Format | None = None


@dataclass(frozen=True)
class Table(Results):
    """Results that are brought to `judge`, where one file may hold many trials."""

    arm: str | None = None
    seed: str | None = None
    value: str | None = None
    """With a column for each arm: what all of their cells are."""
    metric: str | None = None
    """With a column for each arm: the column that says what each row's cells are."""
