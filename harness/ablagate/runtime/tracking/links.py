"""Copy on write, for the large files and folders that a workspace links to and does not hold."""

import contextlib
import functools
import os
import shutil
from collections.abc import Iterable
from typing import Any

from ablagate.runtime.job import CACHE, Job
from ablagate.runtime.tracking.places import within

OUR_OWN = "/./"
"""Begins a path that ablagate reads, and not the trial."""
realpath = os.path.realpath


def stay_in_workspace(job: Job) -> None:
    """Have `realpath` and `Path.resolve` take a workspace's links for what they stand for."""

    @functools.wraps(realpath)
    def in_workspace(path: Any, **options: Any) -> Any:
        real = realpath(path, **options)
        if isinstance(real, str) and within(os.path.abspath(path), job.root):
            name = os.path.relpath(real, job.project)
            if name.split(os.sep)[0] not in ("..", CACHE) and not is_shared(job, name):
                return os.path.normpath(os.path.join(job.root, name))
        return real

    os.path.realpath = in_workspace  # type: ignore[assignment]


def make_private(job: Job, name: str, *, keep: bool = True) -> None:
    """Make it safe to change `name`, a path from the root. Without `keep`, a file is emptied."""
    if not is_shared(job, name):
        steps = name.split(os.sep)
        for depth in range(1, len(steps) + 1):
            _replace_link(job, os.sep.join(steps[:depth]), keep)


def is_shared(job: Job, name: str) -> bool:
    path = os.path.normpath(os.path.join(job.project, name))
    return any(within(path, folder) for folder in shared_folders(job.project, job.shared))


def shared_folders(project: str, names: Iterable[str]) -> list[str]:
    return [os.path.normpath(os.path.join(project, os.path.expanduser(name))) for name in names]


def _replace_link(job: Job, name: str, keep: bool) -> None:
    """A folder becomes a folder of links. Several processes may do so at once."""
    path, original = os.path.join(job.root, name), os.path.join(job.project, name)
    if not os.path.islink(path) or is_shared(job, name):
        return
    ready = os.path.join(job.path, f"copy-{os.urandom(4).hex()}")
    with contextlib.suppress(OSError):
        if os.readlink(path) != original:
            return
    if os.path.isdir(original):
        os.mkdir(ready)
        for child in os.listdir(original):
            os.symlink(os.path.join(original, child), os.path.join(ready, child))
    elif keep:
        shutil.copy2(OUR_OWN + original, ready)
    try:
        if os.path.islink(path):
            os.unlink(path)
        os.rename(ready, path)
    except OSError:  # nothing was to be kept, or another process was first
        shutil.rmtree(ready, ignore_errors=True)
