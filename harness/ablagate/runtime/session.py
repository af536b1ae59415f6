"""Watch one Python process of a trial, and write down what it did.

A session starts before any of the project's code, and keeps results in memory until it finishes.
Forks and the workers of `multiprocessing` write them at once, since they often skip exit handlers.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import traceback
import zlib
from pathlib import Path
from types import SimpleNamespace, TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from ablagate.errors import InputError
from ablagate.evidence.ranks import rank
from ablagate.runtime import libraries
from ablagate.runtime.curves import Tracked
from ablagate.runtime.job import JOB_VARIABLE, Job
from ablagate.runtime.journal import Journal
from ablagate.runtime.recording import Rows, logged
from ablagate.runtime.tracking import Tracker
from ablagate.runtime.trial import Trial

if TYPE_CHECKING:
    from ablagate.observe import Observer


class Session:
    running: Session | None = None

    def __init__(self, job: Job, *, buffered: bool = True) -> None:
        Session.running = self
        self.job = job
        self.trial = Trial(job, self)
        self.observer: Observer | None = None
        self._journal = Journal(job.folder.journals)
        self._blind: str | None = None
        self._read: set[str] = set()
        self._rows = Rows()
        self._logs: dict[str, float] = {}
        self._tracked = Tracked()
        self._buffered = buffered
        self._holding = False
        self._finished = False
        os.register_at_fork(after_in_child=self._forked)
        self.tracker = Tracker(job, self._journal)
        self.tracker.install()

    def observe(self, worker: str = "") -> None:
        """Seed this process and start measuring it.

        A `worker` gets a seed of its own, or it would repeat the draws of the others.
        """
        if self.job.preflight:
            _mark_torch(self.job)
        seed = zlib.crc32(f"{self.job.seed} {worker}".encode()) if worker else self.job.seed
        try:
            from ablagate.observe import Observer

            job, reseed = self.job, self.job.seed if self.job.reseed else None
            observer = Observer(
                seed, trace_all=job.trace_all, preflight=job.preflight, reseed=reseed
            )
            observer.start()
        except ModuleNotFoundError as error:
            self._blind = f"the command's Python lacks {error.name}, which observation needs"
        else:
            self.observer = observer

    def read(self, key: str) -> None:
        if key not in self._read:
            self._read.add(key)
            if not self._buffered:
                self._journal.write(read={key})

    def record(self, columns: dict[str, Any]) -> None:
        self._rows.add(columns)
        self._changed()

    def log(self, values: dict[str, Any]) -> None:
        self._logs.update({name: logged(name, value) for name, value in values.items()})
        self._changed()

    def track(self, step: Any, values: dict[str, Any]) -> None:
        self._tracked.add(step, values)
        self._changed()

    def finish(self, *, returned: bool = False) -> None:
        if self._finished:
            return
        self._finished, self._buffered = True, False
        observation = None if self.observer is None else self.observer.finish()
        if self.observer is not None and self.observer.stopped:
            self.job.folder.stopped.touch()
        self.tracker.note_extensions()
        self._save(
            read=self._read,
            modules=self.tracker.modules,
            observation=observation,
            blind=self._blind if "torch" in sys.modules else None,
            libraries=libraries.imported(),
            interpreter=libraries.interpreter(),
            unsaved=-self._holding,
            returned=returned,
            leader=os.getpid() == os.getsid(0),
        )

    def _changed(self) -> None:
        if not self._buffered:
            self._save()
        elif not self._holding:
            self._holding = True
            self._journal.write(unsaved=1)

    def _save(self, **facts: Any) -> None:
        rows, logs, tracked = self._rows, self._logs, self._tracked
        self._rows, self._logs, self._tracked = Rows(), {}, Tracked()
        self._journal.write(rows=rows, logs=logs, tracked=tracked, rank=rank(), **facts)

    def _forked(self) -> None:
        self._finished, self._buffered = True, False
        self._rows, self._logs, self._tracked = Rows(), {}, Tracked()
        if self.observer is not None and self.observer.forked():
            self.observer.on_work = self._report_this_fork

    def _report_this_fork(self) -> None:
        """It has begun to run a model, and is likely to end by `os._exit` or a pool's SIGTERM."""
        import multiprocessing

        observer = self.observer
        reporting: list[bool] = []
        assert observer is not None
        self._journal.write(observation=observer.unfinished())
        exit_now, pid = os._exit, os.getpid()

        def report() -> None:
            if os.getpid() == pid and not reporting:
                reporting.append(True)
                # A preflight that ends here leaves the parent nothing to return from.
                self._journal.write(observation=observer.finish(), returned=observer.stopped)

        def report_and_exit(status: int) -> NoReturn:
            try:
                report()
            finally:
                exit_now(status)

        def terminated(number: int, _: object) -> None:
            if not reporting:
                report_and_exit(128 + number)

        def stop() -> None:
            self.job.folder.stopped.touch()
            report()
            if "PoolWorker" in multiprocessing.current_process().name:
                os.kill(os.getppid(), signal.SIGTERM)  # A pool would wait for its result for ever.
            exit_now(0)

        os._exit, observer.on_stop = report_and_exit, stop
        atexit.register(report)
        with contextlib.suppress(ValueError):  # Only the main thread may.
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, terminated)


def torch_marker(job: Job) -> Path:
    """Present once a process of a preflight has begun to import torch."""
    return job.folder.path / "torch"


def _mark_torch(job: Job) -> None:
    def find_spec(name: str, *_: object) -> None:
        if name == "torch":
            torch_marker(job).touch()

    sys.meta_path.insert(0, SimpleNamespace(find_spec=find_spec))
    if "torch" in sys.modules:
        find_spec("torch")


def current() -> Trial:
    """The running trial, in any of its processes."""
    if JOB_VARIABLE not in os.environ:
        raise InputError(
            "ablagate.current() was called outside a trial.",
            fix="Start this script with `ablagate run`, or debug it with `ablagate trial`.",
        )
    return attach(observed=False).trial


def attach(*, observed: bool = True) -> Session:
    """The session of a process that a trial started, which finishes when the process exits."""
    if Session.running is not None:
        return Session.running
    job = Job.load(os.environ[JOB_VARIABLE])
    if job.preflight and job.folder.stopped.exists():
        os._exit(0)  # the next step of a shell script, which would find no trained model
    sys.path.append(job.root)
    spawned = "--multiprocessing-fork" in sys.argv
    session = Session(job, buffered=not spawned)
    _finish_at_exit(session)
    if observed and spawned:
        _observe_once_named(session)
    elif observed:
        session.observe(f"rank {rank()}" if rank() else "")
    if os.path.isfile(sys.argv[0]):
        session.tracker.note(sys.argv[0])
    return session


def _observe_once_named(session: Session) -> None:
    """A spawned worker learns its name, such as `SpawnPoolWorker-2`, before it loads any code."""
    from multiprocessing import spawn

    prepare = spawn.prepare

    def observe_and_prepare(data: Any) -> None:
        session.observe(f"{data['name']} of rank {rank()}")
        prepare(data)

    spawn.prepare = observe_and_prepare


def _finish_at_exit(session: Session) -> None:
    exit_now, report = os._exit, sys.excepthook

    def finish() -> None:
        try:
            session.finish()
        except Exception:  # Python would print it and still exit with status 0
            traceback.print_exc()
            exit_now(1)

    def finish_and_exit(status: int) -> NoReturn:
        finish()
        exit_now(status)

    def end_preflight_quietly(
        kind: type[BaseException], error: BaseException, trace: TracebackType | None
    ) -> None:
        # Status 0, or a launcher would kill the other ranks before they have reported.
        if session.observer is not None and session.observer.stopped:
            finish_and_exit(0)
        report(kind, error, trace)

    os._exit = finish_and_exit
    sys.excepthook = end_preflight_quietly
    atexit.register(finish)
