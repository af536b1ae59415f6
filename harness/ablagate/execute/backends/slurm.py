"""Run jobs as Slurm job arrays, on a disk that the nodes share with the driver.

A job leaves its ending in its own folder, and the driver leaves a ticket there with the job's id.
Neither needs the other alive, so a later run takes up what an interrupted one submitted.
"""

import contextlib
import getpass
import json
import math
import os
import shutil
import signal
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from ablagate.errors import InputError
from ablagate.execute.backends.executor import CLUSTER_JOBS
from ablagate.execute.cache.files import write_whole
from ablagate.execute.worker.output import tail_of
from ablagate.execute.worker.pool import run_alone
from ablagate.runtime import environment
from ablagate.runtime.job import CACHE, Ending, Job

MAX_ARRAY = 1000
"""Slurm's default MaxArraySize."""
SPARE_MINUTES = 5
"""Added to a trial's timeout, so that ours, which explains itself, comes before Slurm's."""
QUEUE_SECONDS = (2.0, 30.0)
"""The first and the longest pause between calls to squeue."""


@dataclass
class _Submitted:
    job: Job
    id: str
    absences: int = 0


class SlurmExecutor:
    def __init__(self, root: Path, jobs: int | None) -> None:
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise InputError("Slurm's sbatch and srun were not found.", fix="Run on a login node.")
        self._root = root
        self._logs = root / CACHE / "slurm"
        self._jobs = jobs or CLUSTER_JOBS
        self._unsent: defaultdict[tuple[int, int, float | None], list[Job]] = defaultdict(list)
        self._submitted: dict[str, _Submitted] = {}
        self._pause = QUEUE_SECONDS[0]
        self._asked = time.monotonic()

    def has_room(self, cpus: int, gpus: int | None, seed: int) -> bool:
        return len(self._submitted) + sum(map(len, self._unsent.values())) < self._jobs

    def start(self, job: Job) -> None:
        self._unsent[job.cpus, job.gpus or 0, job.timeout].append(job)

    def resume(self, job: Job) -> bool:
        self._submitted[job.path] = _Submitted(job, job.folder.ticket.read_text())
        return True

    def wait(self, seconds: float) -> list[Ending]:
        while self._unsent:
            resources, jobs = self._unsent.popitem()
            for start in range(0, len(jobs), MAX_ARRAY):
                self._submit(jobs[start : start + MAX_ARRAY], *resources)
        time.sleep(seconds)
        self._count_absences()
        endings = list(filter(None, map(self._ending, self._submitted.values())))
        for ending in endings:
            del self._submitted[ending.path]
        return endings

    def close(self, cancel: bool) -> None:
        kept = self._root / CACHE / "trials"
        jobs = self._submitted.values()
        if stopped := [s for s in jobs if cancel or kept not in s.job.folder.path.parents]:
            _cancel([each.id for each in stopped])
        for each in stopped:
            each.job.folder.ticket.unlink(missing_ok=True)

    def _submit(self, jobs: list[Job], cpus: int, gpus: int, timeout: float | None) -> None:
        executor = submitit.SlurmExecutor(self._logs)
        executor.update_parameters(
            job_name="ablagate",
            cpus_per_task=cpus,
            gpus_per_node=gpus or None,
            time=timeout and math.ceil(timeout / 60) + SPARE_MINUTES,
            array_parallelism=len(jobs),
            stderr_to_stdout=True,
            use_srun=False,
            # The runner retries in a clean folder, and the verdict records it.
            additional_parameters={"no-requeue": True, "chdir": str(self._logs)},
        )
        try:
            with environment.key_withheld():
                sent = executor.map_array(_work, [job.path for job in jobs])
        except FailedJobError as error:
            raise InputError(
                f"Slurm refused the jobs: {error}".strip(),
                fix="Check `resources`. SBATCH_PARTITION and SBATCH_ACCOUNT choose where jobs go.",
            ) from None
        for job, each in zip(jobs, sent, strict=True):
            write_whole(job.folder.ticket, each.job_id.encode())
            self._submitted[job.path] = _Submitted(job, each.job_id)

    def _count_absences(self) -> None:
        """Ask squeue, because sacct works only where the cluster keeps accounts."""
        if time.monotonic() < self._asked + self._pause:
            return
        self._asked, self._pause = time.monotonic(), min(self._pause * 1.2, QUEUE_SECONDS[1])
        asking = ["squeue", "--all", "--array", "-h", "-o", "%i", "-u", getpass.getuser()]
        with contextlib.suppress(OSError, subprocess.SubprocessError):  # a busy controller
            queued = _ask(asking).split()
            for each in self._submitted.values():
                each.absences = 0 if each.id in queued else each.absences + 1

    def _ending(self, submitted: _Submitted) -> Ending | None:
        folder = submitted.job.folder
        # Listing the folder, unlike opening the file, gets past what an NFS client remembers.
        if folder.ending.name in os.listdir(folder.path):
            return Ending(**json.loads(folder.ending.read_bytes()))
        if submitted.absences < 2:
            return None
        _cancel([submitted.id])  # if it is alive after all, it must not run beside its retry
        tail = tail_of(self._logs / f"{submitted.id}_0_log.out")
        if "DUE TO TIME LIMIT" in tail:
            why = "reached Slurm's time limit; set `resources.timeout` to ask for more"
            return Ending(submitted.job.path, why, tail)
        return Ending(submitted.job.path, f"lost its Slurm job {submitted.id}", tail, lost=True)


def _ask(command: list[str]) -> str:
    """Variables such as SQUEUE_PARTITION and SCANCEL_STATE would hide our jobs."""
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, env=variables)


def _cancel(ids: list[str]) -> None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):  # they have ended
        _ask(["scancel", *ids])


def _work(path: str) -> None:
    # submitit ignores scancel's signal, and would end the job at its early warning of the limit.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGUSR2, lambda *_: None)
    job = Job.load(path)
    ending = run_alone(job)
    write_whole(job.folder.ending, json.dumps(vars(ending)).encode())
