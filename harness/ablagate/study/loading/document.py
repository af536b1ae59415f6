"""A study's document, validated against the schema, and errors that point into it."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ablagate.errors import InputError, Location
from ablagate.study.loading import schema
from ablagate.study.loading.yamlfile import locate

KeyPath = tuple[str | int, ...]

_EXPECTED = {
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "list_type": "a list",
    "string_type": "text",
    "int_type": "a whole number",
    "string_too_short": "some text",
    "string_pattern_mismatch": "some text",
}


@dataclass(frozen=True)
class Document:
    data: Mapping[str, Any]
    file: str | None = None

    def at(self, *path: str | int) -> Location | None:
        if path[:1] == ("parity",) and isinstance(self.data.get("parity"), dict):
            path = ("parity", *path[2:])  # one block stands for a list of one
        return locate(self.data, path) or (Location(self.file, 1) if self.file else None)

    def error(self, path: KeyPath, message: str, fix: str | None = None) -> InputError:
        return InputError(message, at=self.at(*path), fix=fix)

    def validated(self) -> schema.StudySpec:
        try:
            return schema.StudySpec.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key also leaves one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise self._explained(first) from None

    def _explained(self, error: ErrorDetails) -> InputError:
        path, kind = error["loc"], error["type"]
        names = [step for step in path if isinstance(step, str)]
        key, within = ".".join(names), f" in `{'.'.join(names[:-1])}`" if names[1:] else ""
        if kind == "extra_forbidden":
            fix = choices(names[-1], _spec_at(names[:-1]).keys(), "keys")
            return self.error(path, f"Unknown key `{names[-1]}`{within}.", fix)
        if kind == "missing":
            return self.error(path, f"`{names[-1]}` is missing{within}.", f"Add `{names[-1]}:`.")
        found = error["input"]
        if kind in _EXPECTED:
            shown = "nothing" if found is None else f"{found!r:.60}"
            quote = kind == "string_type" and isinstance(found, int | float)
            fix = "Put it in quotes." if quote else f"Write {_EXPECTED[kind]} there."
            return self.error(path, f"`{key}` must be {_EXPECTED[kind]}, not {shown}.", fix)
        if kind == "too_short" and not found:
            return self.error(path, f"`{key}` is empty.", "Give it at least one entry.")
        return self.error(path, f"`{key}`: {error['msg'].removeprefix('Value error, ')}.")


def choices(word: str, known: Iterable[str], what: str) -> str:
    """The fix for an unknown `word`: the nearest known one, else all of them."""
    by_lower = {each.lower(): each for each in known}
    if near := difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=0.7):
        return f"Did you mean `{by_lower[near[0]]}`?"
    return f"The {what} are: {', '.join(list(by_lower.values())[:40]) or 'none'}."


def _spec_at(names: list[str]) -> type[schema.Spec]:
    match names:
        case []:
            return schema.StudySpec
        case ["arms" | "steps", _]:
            return schema.ArmSpec
        case ["metrics", _]:
            return schema.MetricSpec
        case ["diagnostics", _]:
            return schema.DiagnosticSpec
        case ["gates" | "validity" | "stages", *_]:
            return schema.GateSpec
    blocks: dict[str, type[schema.Spec]] = {
        "parity": schema.ParitySpec,
        "succeeds": schema.SucceedsSpec,
        "select": schema.SelectSpec,
        "results": schema.ResultsSpec,
        "resources": schema.ResourcesSpec,
    }
    return blocks[names[-1]]
