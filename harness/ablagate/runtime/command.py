"""Fill in a command's templates, and find the project's programs that it names."""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from ablagate.runtime.job import Job
from ablagate.runtime.tracking import code_name

FLAGS = "{flags}"
MAX_PROGRAMS = 200

_FIELD = re.compile(r"\{\{(?P<literal>[^\W\d][\w.\-]*)\}\}|(?<!\$)\{(?P<name>[^\W\d][\w.\-]*)\}")
_WORD = re.compile(r"[\w./+\-]+")
_SHELLS = (".sh", ".bash", ".zsh")
SCRIPTS = (*_SHELLS, ".py", ".r", ".jl", ".js", ".mjs", ".ts", ".rb", ".pl", ".lua", ".m", ".jar")


def fields(templates: Iterable[str]) -> list[str]:
    """The names between braces. `${HOME}`, `{{name}}` and JSON are plain text."""
    return [m["name"] for template in templates for m in _FIELD.finditer(template) if m["name"]]


def keys_read(templates: Iterable[str], config: Collection[str]) -> set[str]:
    names = fields(templates)
    if "flags" in names:
        return set(config)
    keys = {name if name in config else name.partition(".")[0] for name in names}
    return keys.intersection(config) - {"seed", "dir"}


def values(job: Job) -> dict[str, Any]:
    """Everything that a template may name, but for `flags`."""
    own: dict[str, Any] = {"seed": job.seed, "dir": str(job.folder.files)}
    own |= {f"needs.{name}": path for name, path in job.needs.items()}
    if job.parent is not None:
        own["parent"] = job.parent
    return dict(_flattened(job.config)) | own


def arguments(job: Job) -> list[str]:
    known = values(job)
    filled: list[str] = []
    for template in job.command or ():
        if template == FLAGS:
            filled += _flags(job.config)
        else:
            filled.append(_filled(template, known))
    return filled


def results_path(job: Job) -> Path | None:
    if job.results_file is None:
        return None
    return Path(os.path.normpath(Path(job.root, _filled(job.results_file, values(job)))))


def shared_results_path(job: Job) -> Path | None:
    """The results file, if it lies where other trials and earlier runs could write too."""
    path = results_path(job)
    return None if path is None or path.is_relative_to(job.folder.files) else path


def words(argument: str) -> list[str]:
    """The parts of an argument that could be paths."""
    return [argument, argument.partition("=")[2], *_WORD.findall(argument)]


def programs(root: Path, arguments: Iterable[str]) -> dict[str, bytes]:
    """The project's scripts and executables that are named, or that its shell scripts name."""
    found: dict[str, bytes] = {}
    waiting = [(root, word) for argument in arguments for word in words(argument)]
    while waiting and len(found) < MAX_PROGRAMS:
        base, word = waiting.pop()
        path = os.path.normpath(base / word)
        suffix = os.path.splitext(path)[1].lower()
        if not os.path.isfile(path) or not Path(path).is_relative_to(root):
            continue
        name = code_name(root, path)
        runnable = suffix in SCRIPTS or (not suffix and os.access(path, os.X_OK))
        if name is not None and name not in found and runnable:
            content = found[name] = Path(path).read_bytes()
            if suffix in _SHELLS or re.match(rb"#!.*sh\b", content):
                named = {w.lstrip("/") for w in _WORD.findall(content.decode(errors="replace"))}
                waiting += [
                    (place, w) for place in (root, Path(path).parent) for w in sorted(named)
                ]
    return found


def _filled(template: str, known: Mapping[str, Any]) -> str:
    return _FIELD.sub(
        lambda m: _text(known[m["name"]]) if m["name"] else f"{{{m['literal']}}}", template
    )


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        yield f"{prefix}{key}", value


def _flags(config: Mapping[str, Any]) -> Iterator[str]:
    for key, value in config.items():
        if value is not None and value is not False:
            yield f"--{key}"
            if value is not True:
                yield from map(_text, value if isinstance(value, list) else [value])


def _text(value: Any) -> str:
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")  # argparse takes -1e-05 for an option
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
