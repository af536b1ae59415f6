"""Lend each job a workspace, and take back what it wrote there."""

import glob
import os
from dataclasses import replace
from pathlib import Path

from ablagate.execute.worker import machine
from ablagate.execute.workspace.checkout import Checkout
from ablagate.runtime import command
from ablagate.runtime.job import Job
from ablagate.runtime.tracking import links, marks, variables


class Workspaces:
    def __init__(self) -> None:
        self._idle: list[Checkout] = []
        self._lent: dict[str, Checkout] = {}

    def lend(self, job: Job, devices: str | None) -> Job:
        """The job as it will run, saved."""
        while self._idle and str(self._idle[-1].project) != job.project:
            self._idle.pop().release()
        checkout = self._idle.pop() if self._idle else Checkout(Path(job.project), "trial")
        self._lent[job.path] = checkout
        checkout.lay_out(job.manifest)
        inherited = variables.inherited(job.key)
        job = replace(
            job, root=str(checkout.root), inherited=inherited, gpu=machine.models(devices)
        )
        links.make_private(job, job.cwd)
        _clear_results(job)
        job.folder.job.unlink(missing_ok=True)
        job.save()
        return job

    def take_back(self, job: Job) -> list[str]:
        """The names of what the job read in it."""
        checkout = self._lent.pop(job.path)
        self._idle.append(checkout)
        marks.settle(job)
        return checkout.harvest(job.folder.outputs)

    def close(self) -> None:
        for checkout in (*self._idle, *self._lent.values()):
            checkout.release()


def _clear_results(job: Job) -> None:
    """So that an earlier run's rows are not appended to, and nothing is written through a link."""
    pattern = command.results_glob(job)
    if pattern is not None and not os.path.isabs(pattern):
        for name in (pattern, *glob.glob(pattern, root_dir=job.root, recursive=True)):
            path = os.path.join(job.root, name)
            links.make_private(job, os.path.dirname(name))
            if os.path.isfile(path) and os.path.realpath(os.path.dirname(path)).startswith(
                job.root
            ):
                os.unlink(path)
