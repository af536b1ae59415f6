"""Run jobs as Ray tasks, with no shared disk: all that a job reads and writes travels with it."""

import contextlib
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from ablagate._version import __version__
from ablagate.errors import InputError
from ablagate.execute.backends import bundles
from ablagate.execute.backends.executor import CLUSTER_JOBS, too_few_gpus
from ablagate.execute.worker.output import last_lines
from ablagate.execute.worker.pool import run_alone
from ablagate.execute.workspace.manifest import Blobs, scan
from ablagate.observe.patches import Patches
from ablagate.runtime import environment
from ablagate.runtime.job import CACHE, Ending, Job


class RayExecutor:
    def __init__(self, root: Path, jobs: int | None) -> None:
        self._root = root
        self._jobs = jobs or CLUSTER_JOBS
        self._tasks: dict[Any, Job] = {}
        self._bundles: dict[object, Any] = {}
        self._private = False
        with contextlib.ExitStack() as opened:
            # Ray reports a lost node on standard output, which belongs to `--json`.
            opened.enter_context(contextlib.redirect_stdout(sys.stderr))
            if not ray.is_initialized():
                opened.callback(ray.shutdown)
                self._private = _connect()
            self._opened = opened.pop_all()
        self._work = ray.remote(_work)

    def has_room(self, cpus: int, gpus: int | None, seed: int) -> bool:
        if self._private and gpus and gpus > self._total("GPU"):
            raise too_few_gpus(gpus, self._total("GPU"))
        return len(self._tasks) < self._jobs

    def start(self, job: Job) -> None:
        project = [self._bundle(bundles.pack_input, self._root, name) for name in job.inputs]
        project.append(self._bundle(bundles.pack_project, self._root, job.manifest))
        paths = filter(None, (job.parent, *job.needs.values()))
        earlier = {path: self._bundle(bundles.pack_folder, Path(path)) for path in paths}
        task = self._work.options(
            num_cpus=min(job.cpus, self._total("CPU")) if self._private else job.cpus,
            num_gpus=min(1, self._total("GPU")) if job.gpus is None else job.gpus,
            max_retries=0,  # the runner retries, so that the verdict records it
        )
        self._tasks[task.remote(__version__, job, project, earlier)] = job

    def resume(self, job: Job) -> bool:
        return False

    def wait(self, seconds: float) -> list[Ending]:
        if not self._tasks:
            time.sleep(seconds)
        done, _ = ray.wait(list(self._tasks), timeout=seconds)
        return [self._ending(task, self._tasks.pop(task)) for task in done]

    def close(self, cancel: bool) -> None:
        with self._opened:
            for task in self._tasks:
                ray.cancel(task, force=True)

    def _total(self, resource: str) -> int:
        return int(ray.cluster_resources().get(resource, 0))

    def _bundle(self, pack: Callable[..., bytes], *what: Path | str) -> Any:
        if what not in self._bundles:
            self._bundles[what] = ray.put(pack(*what))
        return self._bundles[what]

    def _ending(self, task: Any, job: Job) -> Ending:
        try:
            ending, folder = ray.get(task)
        except ray.exceptions.RayTaskError as error:
            return Ending(
                job.path, "could not run on its Ray worker", last_lines(str(error).encode())
            )
        except ray.exceptions.RayError as error:
            return Ending(job.path, f"lost its Ray worker ({type(error).__name__})", lost=True)
        bundles.unpack(folder, job.folder.path)
        return Ending(**vars(ending) | {"path": job.path})


def _work(
    version: str, job: Job, project: list[Any], earlier: dict[str, Any]
) -> tuple[Ending, bytes]:
    if version != __version__:
        raise RuntimeError(f"This worker has ablagate {__version__}; the driver has {version}.")
    with tempfile.TemporaryDirectory(prefix="ablagate-") as scratch:
        root = Path(scratch).resolve()
        for bundle in project:
            bundles.unpack(ray.get(bundle), root)
        moved = {path: str(root / CACHE / f"read-{index}") for index, path in enumerate(earlier)}
        for path, bundle in earlier.items():
            bundles.unpack(ray.get(bundle), Path(moved[path]))
        for name in (
            CACHE,
            *(name for name in job.shared if not name.startswith(("/", "..", "~"))),
        ):
            (root / name).mkdir(parents=True, exist_ok=True)
        here = replace(
            job,
            path=str(root / CACHE / "trial"),
            project=str(root),
            manifest=Blobs(root).save(scan(root, job.shared)),
            marks=job.marks if os.path.isdir(os.path.dirname(job.marks)) else _local_marks(),
            parent=job.parent and moved[job.parent],
            needs={name: moved[path] for name, path in job.needs.items()},
        )
        here.save()
        return run_alone(here), bundles.pack_folder(here.folder.path)


def _local_marks() -> str:
    return os.path.join(tempfile.gettempdir(), f"ablagate-marks-{os.getuid()}")


def _connect() -> bool:
    """Join the cluster that RAY_ADDRESS or `ray start` names. Else start one, and return True."""
    started = Path(
        os.environ.get("RAY_TMPDIR", tempfile.gettempdir()), "ray", "ray_current_cluster"
    )
    address = os.environ.get("RAY_ADDRESS") or ("auto" if started.exists() else "local")
    quiet = {"log_to_driver": False, "logging_level": logging.ERROR}
    with environment.key_withheld(RAY_USAGE_STATS_ENABLED="0"):
        if address == "local":
            with private_ray():
                ray.init(address, include_dashboard=False, **quiet)
            return True
        try:
            ray.init(address, **quiet)
        except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(
                f"Cannot join the Ray cluster at {address}: {error}",
                fix="Set RAY_ADDRESS to a running cluster, or to `local` to start one here.",
            ) from None
    return False


@contextlib.contextmanager
def private_ray() -> Iterator[None]:
    """Nodes started inside this listen on loopback only, and contact nobody.

    Ray has no setting for the second: with the dashboard and usage statistics both off, its API
    server still asks cloud metadata addresses where it runs. Tasks do not need that server.
    """
    settings = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with environment.key_withheld(**settings), Patches() as patches:
        patches.replace(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False)
        patches.replace(ray._private.node.Node, "start_api_server", lambda *_, **__: None)
        yield
