"""The one interface between the runner and the places where trials run."""

import importlib.util
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from ablagate.errors import InputError, missing_extra
from ablagate.runtime.job import Ending, Job

CLUSTER_JOBS = 200
"""How many jobs a cluster is given at a time, unless `--jobs` says."""

_EXECUTORS = {
    "local": ("ablagate.execute.backends.local:LocalExecutor", None),
    "ray": ("ablagate.execute.backends.ray:RayExecutor", "ray"),
    "slurm": ("ablagate.execute.backends.slurm:SlurmExecutor", "submitit"),
}


class Executor(Protocol):
    def has_room(self, cpus: int, gpus: int | None, seed: int) -> bool:
        """Whether to start such a job now. Raises InputError if it could never run."""

    def start(self, job: Job) -> None:
        """Take a job whose folder is saved."""

    def resume(self, job: Job) -> bool:
        """Take up a job that an earlier run left with a ticket, if that can be done."""

    def wait(self, seconds: float) -> list[Ending]:
        """The jobs that have ended, their folders complete. Waits for one at most `seconds`."""

    def close(self, cancel: bool) -> None:
        """Stop every job that a later run could not resume; with `cancel`, the others too."""


def executor_named(name: str) -> Callable[[Path, int | None], Executor]:
    """What opens it, given the project root and `--jobs`. Nothing is started yet."""
    if name not in _EXECUTORS:
        raise InputError(f"There is no executor `{name}`.", fix="Use local, ray or slurm.")
    entry, package = _EXECUTORS[name]
    if package is not None and importlib.util.find_spec(package) is None:
        raise missing_extra(package, name)
    opener: Callable[[Path, int | None], Executor] = pkgutil.resolve_name(entry)
    return opener


def too_few_gpus(wanted: int, present: int) -> InputError:
    return InputError(
        f"A trial asks for `gpus: {wanted}`, and this machine has {present}.",
        fix="Lower `resources.gpus`, check CUDA_VISIBLE_DEVICES, or run on a cluster.",
    )
