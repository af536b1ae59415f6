"""How results that another program wrote are read."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Results:
    """Where a command leaves its results: `file` (a template, maybe with `row`) or `stdout`."""

    file: str | None = None
    row: Literal["last"] | None = None
    stdout: str | None = None
