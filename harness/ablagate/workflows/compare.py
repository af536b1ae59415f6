"""`compare`: from a change to a signed verdict, by way of a study that it writes."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from ablagate.closure.history import History
from ablagate.errors import InputError, Refusal
from ablagate.evidence.code import code_digest
from ablagate.execute.workspace.git import Repository, opened
from ablagate.execute.workspace.revisions import content_in, resolve
from ablagate.ledger.records import Decision
from ablagate.ledger.store import Ledger
from ablagate.study import from_document
from ablagate.study.files import current_root, shown
from ablagate.study.lint import is_mechanism_name
from ablagate.study.plan import Study

HEADER = "# Written by `ablagate compare`.\n"


@dataclass(frozen=True)
class Request:
    name: str
    base: str
    change: str | None
    """A ref or a patch file. None is the working tree."""
    command: Sequence[str]
    metric: str
    lower_is_better: bool
    worthwhile: str
    results: Mapping[str, str] = field(default_factory=dict)
    waive: Mapping[str, str] = field(default_factory=dict)
    same_files: Sequence[str] = ()
    shared: Sequence[str] = ()
    max_seeds: int = 10


def write_study(request: Request) -> Path:
    """Returns `gates/NAME.yaml`. Raises InputError or Refusal, and then writes nothing."""
    if not re.fullmatch(r"\w[\w.\-]*", request.name) or not is_mechanism_name(request.name):
        fix = "Use letters, digits, dots, hyphens and underscores."
        raise InputError(f"`{request.name}` cannot name a study's file.", fix=fix)
    root = current_root()
    path, document = root / "gates" / f"{request.name}.yaml", _document(request, root)
    study, ledger = from_document(document, root=root), Ledger(root)
    if first := _first_fresh_seed(study, ledger):
        document["seeds"]["first"] = first
    text = HEADER + yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=1000)
    before = path.read_text() if path.exists() else None
    if before != text:
        state = History.bearing_on(ledger.chain(request.name), study).state
        if state in ("advance", "close", "regressed") or not (before or HEADER).startswith(HEADER):
            taken = f"`{request.name}` is taken by another study"
            raise Refusal(f"{taken}, {shown(path)}.", fix="Give this one another --name.")
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return path


def _document(request: Request, root: Path) -> dict[str, Any]:
    with opened(root) as repository:
        old = {"git": repository.commit(request.base)}
        new = _change(request.change, old, root, repository)
    metric = request.metric if request.metric.isidentifier() else f"`{request.metric}`"
    sign, verb = ("<", "lowers") if request.lower_is_better else (">", "raises")
    change, cwd = request.change or "The working tree", os.path.relpath(Path.cwd(), root)
    parity = {"waive": dict(request.waive), "same_files": list(request.same_files)}
    document = {
        "study": request.name,
        "hypothesis": f"{change} {verb} {request.metric} against {request.base}.",
        "command": list(request.command),
        "cwd": None if cwd == "." else cwd,
        "results": dict(request.results),
        "shared": list(request.shared),
        "seeds": {"min": min(3, request.max_seeds), "max": request.max_seeds},
        "arms": {"new": new, "old": old | {"role": "control"}},
        "parity": {key: value for key, value in parity.items() if value},
        "gates": {
            "better": {
                "require": f"new.{metric} {sign} old.{metric}",
                "worthwhile": request.worthwhile,
            }
        },
    }
    return {key: value for key, value in document.items() if value}


def _change(
    change: str | None, old: dict[str, str], root: Path, repository: Repository
) -> dict[str, str]:
    if change is None:
        return {}
    if os.path.isfile(change) or change.endswith((".diff", ".patch")):
        return old | {"patch": os.path.relpath(change, root)}
    return {"git": repository.commit(change)}


def _first_fresh_seed(study: Study, ledger: Ledger) -> int:
    """Past the seeds of each change that advanced and is now in the base, whose luck they hold."""
    assert study.root is not None
    root, base, first = study.root, resolve(study).overlays["old"], 0

    def digest(name: str) -> str:
        content = content_in(base, root, name)
        return "" if content is None else code_digest(name, content)

    for entry in (entry for chain in ledger.chains().values() for entry in chain.entries):
        if isinstance(entry.record, Decision) and entry.record.outcome == "advance":
            then = entry.record.resolved
            for change in then.changes.values():
                before = then.changes[change.base].files
                if any(digest(name) != before[name] for name in change.edits):
                    first = max(first, max(then.seeds) + 1)
    return first
