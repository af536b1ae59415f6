"""Which folders hold the user's code or data, and which hold what is installed or generated."""

import functools
import os
import sys
from pathlib import Path

from ablagate.runtime.job import CACHE

ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")

_HOMES = (Path(__file__).parents[2], Path(os.__file__).parent)
_INSTALLED = frozenset({"site-packages", "dist-packages", "__pycache__", ".git", CACHE})
_SYSTEM = (
    *("/proc", "/sys", "/etc", "/run/user", "/lib", "/lib64", "/System", "/Library", "/var/cache"),
    *("/usr/lib", "/usr/lib64", "/usr/share", "/usr/include", "/usr/local/cuda", "/opt/rocm"),
    *(f"{prefix}/{part}" for prefix in {sys.prefix, sys.base_prefix} for part in ("lib", "share")),
)


def within(path: str, folder: str) -> bool:
    """For normalised paths."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


@functools.cache
def holds_data(root: Path, folder: str) -> bool:
    """Whether the files in `folder`, an absolute path, belong to no library, tool or system."""
    path = Path(folder)
    if any(path.is_relative_to(home) and not root.is_relative_to(home) for home in _HOMES):
        return False
    if any(s in _INSTALLED or s.startswith("torchinductor_") for s in _steps(root, folder)):
        return False
    if path.name == "bin" and any(os.access(path.parent / m, os.F_OK) for m in ENVIRONMENT_MARKERS):
        return False
    if path.is_relative_to(root) or within(folder, "/dev/shm"):
        return True
    return path.name != "bin" and not any(within(folder, each) for each in ("/dev", *_SYSTEM))


def is_hidden(root: Path | str, path: str) -> bool:
    return any(step.startswith(".") for step in _steps(root, path))


@functools.cache
def holds_code(root: Path, folder: str) -> bool:
    """Outside the project, hidden folders hold downloads and generated code."""
    return holds_data(root, folder) and (within(folder, str(root)) or not is_hidden(root, folder))


def code_name(root: Path, path: str) -> str | None:
    """What journals call the file at the absolute `path`, or None if it is not the user's code."""
    if not holds_code(root, os.path.dirname(path)):
        return None
    return path.removeprefix(f"{root}{os.sep}")


def _steps(root: Path | str, path: str) -> list[str]:
    return [step for step in os.path.relpath(path, root).split(os.sep) if step not in (".", "..")]
