"""Note the environment variables that the project's own code reads."""

import hashlib
import hmac
import os
import re
from collections.abc import Mapping
from types import CodeType
from typing import Any

from ablagate.runtime.job import Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.tracking.callers import caller, is_projects

_INCIDENTAL = re.compile(
    r"_|PWD|OLDPWD|SHLVL|SHELL|HOME|USER|USERNAME|LOGNAME|HOST|HOSTNAME|PATH|PYTHON\w+|TMPDIR"
    r"|VIRTUAL_ENV|TERM(_\w+)?|COLORTERM|NO_COLOR|COLUMNS|LINES|DISPLAY"
    r"|CUDA_DEVICE_ORDER|STY|TMUX\w*|(SSH|XDG|SLURM|PBS|LSB|SGE|SUBMITIT|RAY|CONDA|GITHUB)_\w+"
    r"|ABLAGATE_\w+"
    r"|LD_LIBRARY_PATH|JOB_?ID|MASTER_(ADDR|PORT)|\w+_VISIBLE_DEVICES|\w+_(NUM|MAXIMUM)_THREADS"
)
"""They say where a run was started, or ablagate sets them. They are no setting of the study."""
_GO_BETWEENS = ("os", "collections.abc", "posixpath", "omegaconf")


def counts(name: str) -> bool:
    return not _INCIDENTAL.fullmatch(name)


def spelled_in(code: bytes) -> set[str]:
    """What may be the names of variables. One that ends in `_` may be the start of several."""
    return {name.decode() for name in re.findall(rb"""["']([A-Z][A-Z0-9_]+)["']""", code)}


def digest(key: str, name: str, digests: Mapping[str, str]) -> str:
    """Of the variable `name`, or of all that begin with it. `digests` holds each one's `keyed`."""
    if not name.endswith("_"):
        return digests.get(name, f"{key_name(key)}absent")
    return keyed(key, repr(sorted(pair for pair in digests.items() if pair[0].startswith(name))))


def inherited(key: str, start: str = "") -> dict[str, str]:
    names = (name for name in os.environ if name.startswith(start) and counts(name))
    return {name: keyed(key, os.environ[name]) for name in names}


def keyed(key: str, secret: str) -> str:
    """A digest from which nothing can be guessed without the key, which it names."""
    digest = hmac.digest(key.encode(), os.fsencode(secret), "sha256").hex()
    return f"{key_name(key)}{digest[:32]}"


def key_name(key: str) -> str:
    return f"key-{hashlib.sha256(key.encode()).hexdigest()[:8]}:"


def install(job: Job, journal: Journal) -> None:
    kind: Any = type(os.environ)
    get, iterate = kind.__getitem__, kind.__iter__
    noted: set[str] = set()
    copying: set[tuple[CodeType, int]] = set()
    """Instructions that go through every variable, as for a subprocess. They read none by name."""

    def note(key: Any) -> bool:
        if isinstance(key, str) and key not in noted:
            frame = caller(*_GO_BETWEENS)
            if (frame.f_code, frame.f_lasti) not in copying and is_projects(job, frame):
                noted.add(key)
                journal.write(variables={key})
        return True

    def note_copy() -> bool:
        frame = caller(*_GO_BETWEENS)
        if (frame.f_code, frame.f_lasti) not in copying and is_projects(job, frame):
            journal.write(copiers={job.original(os.path.abspath(frame.f_code.co_filename))})
        copying.add((frame.f_code, frame.f_lasti))
        return True

    def noting_get(self: Any, key: Any) -> Any:
        note(key)
        return get(self, key)

    def noting_iterate(self: Any) -> Any:
        note_copy()
        return iterate(self)

    # As `torch.compiler.assume_constant_result` does: torch.compile calls these, and goes on.
    for function in (note, note_copy):
        vars(function)["_dynamo_marked_constant"] = True
    kind.__getitem__, kind.__iter__ = noting_get, noting_iterate
