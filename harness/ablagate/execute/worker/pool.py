"""Run jobs on this machine, through supervisors that are started when first needed.

Thread pools take their size when a library loads, so each thread count has its own supervisor. A
trial that may use a GPU is never forked from one that has loaded torch: no fork follows CUDA.
"""

import contextlib
import functools
import json
import os
import selectors
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from typing import IO

from ablagate.execute.worker import machine
from ablagate.execute.worker.output import last_lines
from ablagate.runtime import environment, processes
from ablagate.runtime.job import Ending, Job

_SECONDS_TO_STOP = 10


def can_fork() -> bool:
    """System libraries on macOS do not survive a fork."""
    return sys.platform == "linux"


@dataclass
class _Link:
    """Our end of one supervisor."""

    process: subprocess.Popen[bytes]
    requests: IO[bytes]
    answers: IO[bytes]
    errors: IO[bytes]
    jobs: dict[str, int | None] = field(default_factory=dict)
    """Each unfinished job's folder, to its process once it has one."""
    unread: bytes = b""

    def stop(self) -> None:
        self.requests.close()
        self.answers.close()
        self.process.terminate()
        try:
            self.process.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.errors.close()


class Pool:
    def __init__(self) -> None:
        self.gpus = machine.gpus()
        self._links: dict[tuple[int, tuple[str, ...]], _Link] = {}
        self._selector = selectors.PollSelector()

    def start(self, job: Job, devices: str | None) -> None:
        """Start a saved job, which sees `devices`, or all GPUs for None."""
        on_cpu = devices == "" or not self.gpus
        kind = (job.cpus, tuple(job.preload) if on_cpu else ())
        if kind not in self._links:
            self._links[kind] = self._supervisor(*kind)
        link = self._links[kind]
        link.jobs[job.path] = None
        with contextlib.suppress(BrokenPipeError):  # `wait` reports the job as lost
            link.requests.write(json.dumps({"path": job.path, "devices": devices}).encode() + b"\n")

    def wait(self, seconds: float) -> list[Ending]:
        """The jobs that have ended, as soon as there are any or `seconds` have passed."""
        deadline = time.monotonic() + seconds
        endings: list[Ending] = []
        while not endings and (ready := self._selector.select(deadline - time.monotonic())):
            for key, _ in ready:
                endings += self._receive(key.data)
        return endings

    def close(self) -> None:
        for link in self._links.values():
            self._selector.unregister(link.answers)
            link.stop()
        self._links.clear()

    def _supervisor(self, cpus: int, modules: tuple[str, ...]) -> _Link:
        variables = environment.for_worker(cpus)
        if environment.device_variable() not in variables:
            # The numbers are ours, from nvidia-smi. CUDA's own go by speed.
            variables.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
        if modules:
            variables[environment.device_variable()] = ""
        errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the link
        process = subprocess.Popen(
            environment.python(
                "execute.worker.supervisor", "fork" if can_fork() else "spawn", *modules
            ),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=variables,
            start_new_session=True,  # so that it survives, and cleans up after, a kill of our group
        )
        assert process.stdin is not None and process.stdout is not None
        link = _Link(process, process.stdin, process.stdout, errors)
        self._selector.register(link.answers, selectors.EVENT_READ, link)
        return link

    def _receive(self, link: _Link) -> list[Ending]:
        data = link.answers.read(1 << 16)
        if not data:
            return self._lose(link)
        *lines, link.unread = (link.unread + data).split(b"\n")
        endings = []
        for message in map(json.loads, lines):
            if "pid" in message:
                link.jobs[message["path"]] = message["pid"]
            else:
                del link.jobs[message["path"]]
                endings.append(Ending(**message))
        return endings

    def _lose(self, link: _Link) -> list[Ending]:
        self._selector.unregister(link.answers)
        self._links = {kind: other for kind, other in self._links.items() if other is not link}
        for pid in filter(None, link.jobs.values()):
            processes.kill_group(pid)
        link.errors.seek(0)
        tail = last_lines(link.errors.read())
        link.stop()
        return [Ending(path, "lost its supervisor process", tail, lost=True) for path in link.jobs]


def run_alone(job: Job) -> Ending:
    """Run a saved job to its end on a cluster's worker, with the GPUs that the cluster gave it."""
    pool = _worker_pool(os.environ.get(environment.device_variable()))
    pool.start(job, "" if job.gpus == 0 else None)
    while not (endings := pool.wait(60)):
        pass
    return endings[0]


@functools.cache
def _worker_pool(_devices: str | None) -> Pool:
    """It stays warm for the worker's next job, and its supervisors stop when the worker does."""
    return Pool()
