"""A study's document, validated against the schema, and errors that point into it."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ablagate.errors import InputError, Location
from ablagate.study.loading.values import Spec
from ablagate.study.loading.yamlfile import locate

T = TypeVar("T")
S = TypeVar("S", bound=Spec)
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

    def parsed(self, path: KeyPath, parse: Callable[[str], T], text: str) -> T:
        try:
            return parse(text)
        except InputError as error:
            raise self.error(path, error.message, error.fix) from None

    def validated(self, spec: type[S]) -> S:
        try:
            return spec.model_validate(self.data)
        except ValidationError as error:
            # A misspelt key also leaves one missing; the misspelling is the cause.
            first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise self._explained(spec, first) from None

    def _explained(self, spec: type[Spec], error: ErrorDetails) -> InputError:
        path, kind = error["loc"], error["type"]
        if path[:1] == ("seeds",):
            path = ("seeds", *path[2:])  # without the tag that says which form it has
        names = [step for step in path if isinstance(step, str)]
        key, within = ".".join(names), f" in `{'.'.join(names[:-1])}`" if names[1:] else ""
        if kind == "extra_forbidden":
            fix = choices(names[-1], _keys_at(spec, path[:-1]), "keys")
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


def _keys_at(kind: Any, path: KeyPath) -> Iterator[str]:
    """The keys that the mapping at `path` may have, within a value of the type `kind`."""
    if isinstance(kind, type) and issubclass(kind, Spec):
        for key, field in zip(kind.keys(), kind.model_fields.values(), strict=True):
            if not path:
                yield key
            elif key == path[0]:
                yield from _keys_at(field.annotation, path[1:])
    else:
        for inner in get_args(kind):
            yield from _keys_at(inner, path[1:] if get_origin(kind) in (dict, list) else path)
