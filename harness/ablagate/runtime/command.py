"""Fill in a command's templates, and find the project's programs that it names."""

import glob
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from ablagate.runtime.job import Job
from ablagate.runtime.tracking.places import code_name

FLAGS = "{flags}"
MAX_PROGRAMS = 200

_FIELD = re.compile(r"\{\{(?P<literal>[^\W\d][\w.\-]*)\}\}|(?<!\$)\{(?P<name>[^\W\d][\w.\-]*)\}")
_WORD = re.compile(r"[\w./+\-]+")
_HYDRA_WORD = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_/][\w./\-]*", re.ASCII)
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
            filled += _flags(job.config, **job.flags)
        else:
            filled.append(_filled(template, known))
    return filled


def variables(job: Job) -> dict[str, str]:
    return {name: _filled(template, values(job)) for name, template in job.env.items()}


def results_glob(job: Job) -> str | None:
    """An absolute path in the trial's own folder, or else one from the root."""
    if job.results_file is None:
        return None
    known = {name: glob.escape(_text(value)) for name, value in values(job).items()}
    pattern = _filled(job.results_file.replace("[", "[[]"), known)
    return os.path.normpath(os.path.join(glob.escape(job.cwd), pattern))


def words(argument: str) -> list[str]:
    """The parts of an argument that could be paths."""
    return [argument, argument.partition("=")[2], *_WORD.findall(argument)]


def programs(root: Path, arguments: Iterable[str], cwd: str = "") -> dict[str, bytes]:
    """The project's scripts and executables that are named, or that its shell scripts name."""
    found: dict[str, bytes] = {}
    waiting = [(root / cwd, word) for argument in arguments for word in words(argument)]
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
            if is_shell(name, content):
                named = {w.lstrip("/") for w in _WORD.findall(content.decode(errors="replace"))}
                waiting += [
                    (place, w) for place in (root / cwd, Path(path).parent) for w in sorted(named)
                ]
    return found


def is_shell(name: str, content: bytes) -> bool:
    return name.lower().endswith(_SHELLS) or bool(re.match(rb"#!.*sh\b", content))


def _filled(template: str, known: Mapping[str, Any]) -> str:
    return _FIELD.sub(
        lambda m: _text(known[m["name"]]) if m["name"] else f"{{{m['literal']}}}", template
    )


def _flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        yield f"{prefix}{key}", value


def _flags(
    config: Mapping[str, Any], style: str = "space", booleans: str = "bare", dashes: bool = False
) -> Iterator[str]:
    for key, value in _flattened(config) if style == "hydra" else config.items():
        name = key.replace("_", "-") if dashes else key
        if style == "hydra":
            if not (isinstance(value, dict) and value):
                yield f"{name}={_hydra(value)}"
        elif isinstance(value, bool) and booleans in ("bare", "negate"):
            if value or booleans == "negate":
                yield f"--{name}" if value else f"--no-{name}"
        elif value is not None:
            spell = _python if booleans == "python" else _text
            if style == "equals":
                yield f"--{name}={spell(value)}"
            else:
                yield f"--{name}"
                yield from map(spell, value if isinstance(value, list) else [value])


def _python(value: Any) -> str:
    return repr(value) if isinstance(value, bool | list | dict) else _text(value)


def _hydra(value: Any) -> str:
    """Text is quoted where Hydra would take it for a sweep, a number or its own syntax."""
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_hydra(each)}' for key, each in value.items())}}}"
    if isinstance(value, str) and not _HYDRA_WORD.fullmatch(value):
        escaped = re.sub(r"(\\*)('|$)", lambda m: m[1] * 2 + m[2].replace("'", "\\'"), value)
        return f"'{escaped}'"
    return _text(value)


def _text(value: Any) -> str:
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")  # argparse takes -1e-05 for an option
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
