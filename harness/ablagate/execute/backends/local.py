"""Share this machine's cores and GPUs among trials.

A trial gets the threads and devices that it asks for whatever else runs, so results do not depend
on `--jobs`. One that wants more cores than there are runs alone.
"""

from pathlib import Path
from typing import NamedTuple

from ablagate.execute.backends.executor import too_few_gpus
from ablagate.execute.worker import machine
from ablagate.execute.worker.pool import Pool
from ablagate.runtime.job import Ending, Job


class _Share(NamedTuple):
    cpus: int
    devices: list[str]


class LocalExecutor:
    def __init__(self, root: Path, jobs: int | None) -> None:
        self._pool = Pool()
        self._jobs = jobs
        self._cores = max(machine.cores(), jobs or 0)
        self._shares: dict[str, _Share] = {}

    def has_room(self, cpus: int, gpus: int | None, seed: int) -> bool:
        if gpus is not None and gpus > len(self._pool.gpus):
            raise too_few_gpus(gpus, len(self._pool.gpus))
        if not self._shares:
            return True
        busy = sum(share.cpus for share in self._shares.values())
        if len(self._shares) == self._jobs or busy + cpus > self._cores:
            return False
        return len(self._free_gpus(gpus, seed)) >= self._gpus_reserved(gpus)

    def start(self, job: Job) -> None:
        devices = self._free_gpus(job.gpus, job.seed)[: self._gpus_reserved(job.gpus)]
        self._shares[job.path] = _Share(job.cpus, devices)
        self._pool.start(job, None if job.gpus is None else ",".join(devices))

    def resume(self, job: Job) -> bool:
        return False

    def wait(self, seconds: float) -> list[Ending]:
        endings = self._pool.wait(seconds)
        for ending in endings:
            del self._shares[ending.path]
        return endings

    def close(self, cancel: bool) -> None:
        self._pool.close()

    def _gpus_reserved(self, gpus: int | None) -> int:
        """Trials that do not say see every GPU, and take turns unless `--jobs` is given."""
        if gpus is None:
            return 0 if self._jobs else len(self._pool.gpus)
        return gpus

    def _free_gpus(self, gpus: int | None, seed: int) -> list[str]:
        """Of the one model that `seed` runs on, in this run and the next, if it has enough."""
        devices = self._pool.gpus
        if gpus:
            model = machine.models(devices[seed % len(devices)])
            alike = [device for device in devices if machine.models(device) == model]
            devices = alike if len(alike) >= gpus else devices
        taken = {device for share in self._shares.values() for device in share.devices}
        return [device for device in devices if device not in taken]
