"""The process that starts trials, keeps their output, and kills all that they leave behind.

It reads one JSON request a line and answers each with a process id, then an `Ending`. It runs none
of the project's code, so every fork of it is a clean process. When its driver goes away, however
abruptly, its input closes and it stops every trial.
"""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import time

from ablagate.execute.worker.output import MAX_LOG_BYTES, MAX_STDOUT_BYTES, Log
from ablagate.execute.worker.preload import preload
from ablagate.execute.worker.watcher import Watcher
from ablagate.execute.worker.workspaces import Workspaces
from ablagate.runtime import child, environment, processes
from ablagate.runtime.job import Ending, Job, failure_of

_CHUNK = 1 << 16
_SECONDS_TO_SHOW_STACK = 0.25


class Running:
    """One trial's process and output."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.pid = 0
        self.process: subprocess.Popen[bytes] | None = None
        self.watcher = Watcher(job)
        self.log = Log(job.folder.log, MAX_LOG_BYTES)
        self.stdout = Log(job.folder.stdout, MAX_STDOUT_BYTES)
        self.pipes: dict[int, tuple[Log, ...]] = {}
        self.started = time.monotonic()
        self.deadline = None if job.timeout is None else self.started + job.timeout
        self.timed_out = False

    def pipe(self, *logs: Log) -> int:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        self.pipes[reader] = logs
        return writer

    def serve(self, descriptor: int) -> bool:
        """False once nothing more will come from it."""
        return self.pump(descriptor) if descriptor in self.pipes else self.watcher.serve()

    def descriptors(self) -> list[int]:
        listener = self.watcher.listener
        return [*self.pipes, *([listener.descriptor] if listener else [])]

    def pump(self, reader: int) -> bool:
        """Move some output to the logs, and say whether there was any."""
        try:
            data = os.read(reader, _CHUNK)
        except BlockingIOError:
            return False
        for log in self.pipes[reader] if data else ():
            log.write(data)
        return bool(data)

    def enforce_deadline(self, now: float) -> None:
        if self.deadline is None or now < self.deadline:
            return
        if self.timed_out or self.job.run is None:
            processes.kill_group(self.pid)
            self.deadline = None
        else:
            os.kill(self.pid, child.SHOW_STACK)
            self.deadline = now + _SECONDS_TO_SHOW_STACK
        self.timed_out = True

    def ending(self, code: int, workspaces: Workspaces) -> Ending:
        failure = self.watcher.failure or failure_of(code)
        if self.timed_out:
            failure = f"ran past its timeout of {self.job.timeout:g} s"
        elif failure is None and not self.stdout.complete:
            failure = "printed results that could not be saved; the disk may be full"
        seconds, touched = time.monotonic() - self.started, []
        try:
            self.watcher.close()
            touched = workspaces.take_back(self.job)
        except OSError as error:
            failure = failure or f"left files that could not be kept: {error}"
        # A traceback should lead to the file that can be mended.
        tail = self.log.tail().replace(self.job.root, self.job.project)
        return Ending(self.job.path, failure, tail, seconds, self.timed_out, touched=touched)


class Supervisor:
    def __init__(self, requests: int, answers: int, *, fork: bool) -> None:
        self._requests, self._answers, self._fork = requests, answers, fork
        self._running: dict[int, Running] = {}
        self._workspaces = Workspaces()
        self._selector = selectors.PollSelector()
        self._signals, self._wakeup = os.pipe()

    def serve(self) -> None:
        os.set_blocking(self._wakeup, False)
        signal.set_wakeup_fd(self._wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._selector.register(self._requests, selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)
        try:
            self._loop()
        finally:
            for pid in self._running:
                processes.kill_group(pid)
            processes.kill_orphans(spared=())
            self._workspaces.close()

    def _loop(self) -> None:
        unread = b""
        while True:
            deadlines = [t.deadline for t in self._running.values() if t.deadline is not None]
            wait = min(min(deadlines) - time.monotonic(), 3600) if deadlines else None
            ready = self._selector.select(wait)
            for key, _ in ready:
                if key.data is not None and not key.data.serve(key.fd):
                    self._selector.unregister(key.fd)
            for key, _ in ready:
                if key.fd == self._signals:
                    if signal.SIGTERM in os.read(key.fd, _CHUNK):
                        return
                    self._reap()
                elif key.fd == self._requests:
                    if not (data := os.read(key.fd, _CHUNK)):
                        return
                    *lines, unread = (unread + data).split(b"\n")
                    for line in lines:
                        self._start(**json.loads(line))
            for trial in self._running.values():
                trial.enforce_deadline(time.monotonic())

    def _start(self, path: str, devices: str | None) -> None:
        try:
            trial = Running(self._workspaces.lend(Job.load(path), devices))
            errors = trial.pipe(trial.log)
            output = trial.pipe(trial.log, trial.stdout) if trial.job.keeps_stdout else errors
            trial.pid = self._launch(trial, devices, output, errors)
        except OSError as error:
            self._answer(vars(Ending(path, f"could not start: {error}")))
            return
        for writer in {output, errors}:
            os.close(writer)
        trial.watcher.listen()
        for descriptor in trial.descriptors():
            self._selector.register(descriptor, selectors.EVENT_READ, trial)
        self._running[trial.pid] = trial
        self._answer({"path": path, "pid": trial.pid})

    def _launch(self, trial: Running, devices: str | None, output: int, errors: int) -> int:
        # Libraries read variables as they load, and so does Python.
        if not self._fork or (trial.job.run and trial.job.env):
            trial.process = subprocess.Popen(
                environment.python(
                    "runtime.child", trial.job.path, *([] if devices is None else [devices])
                ),
                env=os.environ | environment.declared(trial.job),
                cwd=trial.job.start,
                stdout=output,
                stderr=errors,
                start_new_session=True,
                **trial.watcher.popen_options(),
            )
            return trial.process.pid
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            trial.watcher.attach()
            processes.bind_to_parent()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            os.dup2(output, 1)
            os.dup2(errors, 2)
            readers = (fd for each in (trial, *self._running.values()) for fd in each.descriptors())
            ours = (self._requests, self._answers, self._signals, self._wakeup)
            for descriptor in {*ours, *readers, output, errors}:
                os.close(descriptor)
            child.main(trial.job, devices)
        finally:
            os._exit(1)

    def _reap(self) -> None:
        for pid, trial in list(self._running.items()):
            reaped, status = os.waitpid(pid, os.WNOHANG)
            if not reaped:
                continue
            del self._running[pid]
            processes.kill_group(pid)
            processes.kill_orphans(spared=self._running)
            for descriptor in trial.descriptors():
                with contextlib.suppress(KeyError):
                    self._selector.unregister(descriptor)
            for reader in trial.pipes:
                while trial.pump(reader):
                    pass
                os.close(reader)
            self._answer(vars(trial.ending(os.waitstatus_to_exitcode(status), self._workspaces)))

    def _answer(self, message: dict[str, object]) -> None:
        with open(self._answers, "w", closefd=False) as answers:
            print(json.dumps(message), file=answers)


def main(start: str, *modules: str) -> None:
    processes.bind_to_parent()  # while it imports, it cannot see its input close
    requests, answers = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if start == "fork":
        preload(modules)
    processes.outlive_parent()
    with contextlib.suppress(BrokenPipeError):
        Supervisor(requests, answers, fork=start == "fork").serve()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
