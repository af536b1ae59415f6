"""Run one trial with our terminal as its own, for a debugger. Nothing that it makes is kept."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Iterator

from ablagate.evidence.records import TrialEvidence
from ablagate.execute.backends.executor import too_few_gpus
from ablagate.execute.cache.completed import CompletedTrials
from ablagate.execute.cache.identity import Snapshot
from ablagate.execute.cache.locks import RunFolder
from ablagate.execute.cache.store import Cache
from ablagate.execute.collect import collect
from ablagate.execute.crashes import Unusable
from ablagate.execute.recipes import Recipes, check_templates
from ablagate.execute.results import with_results
from ablagate.execute.worker import machine
from ablagate.execute.worker.watcher import Watcher
from ablagate.execute.worker.workspaces import Workspaces
from ablagate.runtime import environment
from ablagate.runtime.job import Job, failure_of
from ablagate.study.plan import Arm, Study, TrialKey


def run_in_foreground(study: Study, key: TrialKey) -> TrialEvidence:
    """Prerequisites come from the cache, or else run first in the same way. Raises Unusable."""
    recipes = Recipes(study)
    keys = recipes.with_prerequisites([key])
    with contextlib.closing(RunFolder(recipes.root)) as run_folder, recipes.snapshots:
        completed = CompletedTrials(recipes, Cache(run_folder.folder))
        completed.take_all(keys[:-1])
        folders = completed.folders()
        trial = TrialEvidence()
        for each in (each for each in keys if each not in folders):
            arm = study.arms[each.arm]
            check_templates(arm)
            earlier = {name: folders[other] for name, other in study.prerequisites(each).items()}
            job = recipes.job(each, run_folder.scratch / os.urandom(4).hex(), earlier)
            try:
                trial = _run(job, arm, recipes.snapshot(arm.name))
            except Unusable as error:
                raise Unusable(f"{each} {error}.") from None
            folders[each] = job.folder.files
        return trial


def _run(job: Job, arm: Arm, snapshot: Snapshot) -> TrialEvidence:
    gpus = machine.gpus()
    if job.gpus is not None and job.gpus > len(gpus):
        raise too_few_gpus(job.gpus, len(gpus))
    devices = None if job.gpus is None else ",".join(gpus[: job.gpus])
    child = environment.python("runtime.child", job.path, *([] if devices is None else [devices]))
    with contextlib.closing(Workspaces()) as workspaces, _interrupts_left_to_child():
        job = workspaces.lend(job, devices)
        variables = environment.for_worker(job.cpus) | environment.declared(job)
        with contextlib.closing(Watcher(job)) as watcher:
            process = subprocess.Popen(
                child, env=variables, cwd=job.start, **watcher.popen_options()
            )
            watcher.listen()
            while watcher.listener and process.poll() is None and watcher.serve(milliseconds=50):
                pass
            code = process.wait()
        workspaces.take_back(job)
    if failure := watcher.failure or failure_of(code):
        raise Unusable(failure)
    trial, _, kept, _ = collect(job, arm, snapshot, [])
    if job.keeps_stdout:  # it went to the terminal
        return trial
    try:
        return with_results(trial, arm.results, job.folder.path, kept)
    except ValueError as error:
        raise Unusable(str(error)) from None


@contextlib.contextmanager
def _interrupts_left_to_child() -> Iterator[None]:
    """A debugger takes Ctrl-C as a request to pause."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
