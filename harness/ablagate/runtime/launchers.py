"""Prepare the environment in which a command looks for Python and its launchers."""

import os
import shlex
import socket
import sys
from pathlib import Path

from ablagate.runtime.environment import STARTUP
from ablagate.runtime.job import Job

LAUNCHERS = ("python", "python3", "torchrun", "accelerate", "deepspeed")

_WRAPPER = """#!/bin/sh
PYTHONPATH={startup}${{PYTHONPATH:+:$PYTHONPATH}} exec {program} "$@"
"""


def prepare(job: Job) -> None:
    """Make `python` mean ours, observed even after a script has replaced PYTHONPATH."""
    ours = Path(sys.executable).parent
    wrappers = job.folder.wrappers
    wrappers.mkdir()
    for name in LAUNCHERS:
        program = Path(sys.executable) if name.startswith("python") else ours / name
        if program.exists():
            text = _WRAPPER.format(startup=shlex.quote(STARTUP), program=shlex.quote(str(program)))
            (wrappers / name).write_text(text)
            (wrappers / name).chmod(0o755)
    search = [str(wrappers), str(ours), os.environ.get("PATH", os.defpath)]
    os.environ["PATH"] = os.pathsep.join(search)
    # Distributed trials that run side by side must not meet at torch's one default port.
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        for name in ("MASTER_PORT", "PET_MASTER_PORT"):
            os.environ.setdefault(name, str(probe.getsockname()[1]))
