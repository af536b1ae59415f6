"""Render a verdict. Each format is imported only when it is asked for."""

from __future__ import annotations

import json
import os
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from ablagate.errors import InputError

if TYPE_CHECKING:
    from ablagate.judging.verdict import Verdict

Format = Literal["text", "json", "md", "html", "junit", "latex"]
FORMATS: tuple[Format, ...] = get_args(Format)

_MODULES = {"text": "terminal", "md": "markdown"}


def render(verdict: Verdict, format: Format) -> str:
    """The whole report, ending in a newline. It depends on nothing but `verdict`."""
    if format not in FORMATS:
        raise InputError(
            f"There is no report format {format!r}.", fix=f"Use one of: {', '.join(FORMATS)}."
        )
    if format == "json":
        return json.dumps(verdict.to_json(), indent=2, allow_nan=False) + "\n"
    text: str = import_module(f"{__name__}.formats.{_MODULES.get(format, format)}").render(verdict)
    return text


def save_figures(verdict: Verdict, folder: str | os.PathLike[str]) -> list[Path]:
    """Write each of the report's figures into `folder`, as SVG and PDF, and each arm's diff."""
    from ablagate.report.formats.drawing import save

    return list(save(verdict, Path(folder)))
