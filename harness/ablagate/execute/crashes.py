"""Explain trials that did not finish."""

import os
import shlex
import textwrap
from dataclasses import dataclass
from pathlib import Path

from ablagate.errors import TrialCrashed, missing_extra
from ablagate.study.files import shown
from ablagate.study.language.expression import arm_at
from ablagate.study.plan import Study, TrialKey

MAX_LOGS_SHOWN = 2
MAX_LISTED = 10

_EXTRAS = {"torch": "torch", "datasets": "examples", "transformers": "examples"}


class Unusable(Exception):
    """The trial ended without a result. The message is a phrase: `did not write its results`."""


@dataclass(frozen=True)
class Crash:
    key: TrialKey
    phrase: str
    tail: str = ""
    log: Path | None = None


def crashed(study: Study, crashes: list[Crash]) -> TrialCrashed:
    """The first crashes in full, then a list of the others."""
    lines = [f"{len(crashes)} trials did not finish."] if crashes[1:] else []
    tails: set[str] = set()
    for crash in crashes[:MAX_LISTED]:
        lines.append(f"{crash.key} {crash.phrase}.")
        if crash.tail and crash.tail not in tails and len(tails) < MAX_LOGS_SHOWN:
            tails.add(crash.tail)
            kept = crash.log is not None and os.path.exists(crash.log)
            where = f" ({shown(crash.log)})" if crash.log and kept else ""
            lines += [f"The end of its log{where}:", textwrap.indent(crash.tail, "    ")]
    if crashes[MAX_LISTED:]:
        lines.append(f"And {len(crashes) - MAX_LISTED} more.")
    for package, extra in _EXTRAS.items():
        if any(f"No module named '{package}'" in tail for tail in tails):
            return TrialCrashed("\n".join(lines), fix=str(missing_extra(package, extra)))
    arm, point, seed = crashes[0].key
    path = "STUDY" if study.path is None else shown(study.path)
    again = shlex.join(["ablagate", "trial", path, arm_at(arm, point), "--seed", str(seed)])
    fix = f"Finished trials are kept, and a rerun resumes. To debug this one alone:\n    {again}"
    return TrialCrashed("\n".join(lines), fix=fix)


def unreadable(key: TrialKey, phrase: str, folder: Path) -> TrialCrashed:
    return TrialCrashed(
        f"{key} {phrase}" + "." * ("\n" not in phrase),
        fix=f"The trial is kept, in {shown(folder)}. If you change how `results` reads it, "
        "it does not run again.",
    )


def changed_during_run(changes: list[str]) -> TrialCrashed:
    return TrialCrashed(
        f"{', '.join(changes)} while the study ran, and old and new results are never mixed.",
        fix="Run again to redo the trials that this affects, or undo the change to keep them. "
        "If trials write it themselves, list its folder in `shared`. On a cluster, a variable "
        "must have the same value on the workers as here.",
    )


def cache_failed(error: OSError) -> TrialCrashed:
    where = f" ({shown(Path(error.filename))})" if isinstance(error.filename, str | Path) else ""
    return TrialCrashed(
        f"The trial cache cannot be used: {error.strerror or error}{where}.",
        fix="Finished trials are kept, and a rerun resumes. `ablagate cache --prune` frees space.",
    )
