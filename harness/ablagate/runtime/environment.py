"""The environment variables of workers and trials. The signing key is in none of them."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ablagate.runtime import command
from ablagate.runtime.job import JOB_VARIABLE, Job

STARTUP = str(Path(__file__).with_name("startup"))
"""The folder whose `sitecustomize` attaches a Python process to its trial."""

_WITHHELD = ("ABLAGATE_KEY", JOB_VARIABLE)
_DEVICES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_THREAD_POOLS = ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "RAYON")


def for_worker(cpus: int) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in _WITHHELD}
    folders = filter(None, variables.get("PYTHONPATH", "").split(os.pathsep))
    variables["PYTHONPATH"] = os.pathsep.join([STARTUP, *map(os.path.abspath, folders)])
    # The order of a set of strings would otherwise differ between arms run at different times.
    variables["PYTHONHASHSEED"] = "0"
    variables["PYTHONUNBUFFERED"] = "1"
    return variables | thread_limits(cpus)


def declared(job: Job) -> dict[str, str]:
    """Its arm's `env`."""
    variables = command.variables(job)
    if "PYTHONPATH" in variables:
        variables["PYTHONPATH"] = os.pathsep.join([STARTUP, variables["PYTHONPATH"]])
    return variables


def device_variable() -> str:
    """The one that has the last word on which GPUs are seen. AMD's runtime also obeys CUDA's."""
    return next((name for name in _DEVICES if name in os.environ), "CUDA_VISIBLE_DEVICES")


def thread_limits(cpus: int) -> dict[str, str]:
    names = [f"{pool}_NUM_THREADS" for pool in _THREAD_POOLS] + ["VECLIB_MAXIMUM_THREADS"]
    return dict.fromkeys(names, str(cpus))


def python(module: str, *arguments: str) -> list[str]:
    """The command that runs one of our modules, which no file of the project can shadow."""
    return [sys.executable, "-P", "-m", f"ablagate.{module}", *arguments]


@contextlib.contextmanager
def key_withheld(**added: str) -> Iterator[None]:
    """For calls into libraries that hand our whole environment to their workers."""
    before = {name: os.environ.pop(name) for name in (*_WITHHELD, *added) if name in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            del os.environ[name]
        os.environ.update(before)
