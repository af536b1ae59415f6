"""The project's files that a command or a config value names, such as `--config gated.json`.

A trial depends on them though `inputs` does not list them. One that changes while the trial runs
is taken to be its output, unless Python saw the trial only read it.
"""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ablagate.execute.cache.files import stamp
from ablagate.runtime import command
from ablagate.runtime.job import Job
from ablagate.runtime.tracking import code_name, small_text


def named_files(job: Job) -> dict[str, list[int]]:
    """Each such file, from the project root, to its size and times now."""
    root = Path(job.root)
    words = [*_texts(job.config), *(w for a in command.arguments(job) for w in command.words(a))]
    covered = [root / name for name in job.inputs] + [command.results_path(job)]
    found = {}
    for path in sorted({Path(os.path.normpath(root / word)) for word in words}):
        if root in path.parents and not any(p and path.is_relative_to(p) for p in covered):
            with contextlib.suppress(OSError, ValueError):  # not a path at all
                status = path.stat()
                if stat.S_ISREG(status.st_mode) and (name := code_name(root, str(path))):
                    found[name] = list(stamp(status))
    return found


def unchanged(job: Job) -> Iterator[tuple[str, bytes | None]]:
    """Those that are as they were when the job was made, with their content if it is small text."""
    for name, now in named_files(job).items():
        if job.named_files.get(name) == now:
            yield name, small_text(os.path.join(job.root, name))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
