"""Start tasks as the executor has room and their locks are free, and start again those it loses."""

import bisect
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from filelock import FileLock

from ablagate.execute.backends.executor import Executor
from ablagate.execute.cache.locks import RunFolder
from ablagate.execute.cache.store import remove
from ablagate.execute.events import Event, Notify
from ablagate.execute.recipes import Recipes
from ablagate.runtime.job import Ending, Job
from ablagate.study.plan import TrialKey

MAX_RETRIES = 3
_POLL_SECONDS = 0.2
_LOOKAHEAD = 32
_LOCKS_TRIED = 32
"""How many locked trials to pass over before waiting, since the rest are probably locked too."""


@dataclass
class Task:
    key: TrialKey
    job: Job
    retries: int = 0
    resumed: bool = False
    lock: FileLock | None = None


class Work(Protocol):
    """What a schedule asks of whoever wants trials run."""

    def job(self, key: TrialKey) -> Job:
        """A job in a new folder, not yet saved."""

    def still_needed(self, key: TrialKey) -> bool:
        """Asked while the trial's slot is locked, just before it starts."""

    def ended(self, task: Task, ending: Ending) -> None: ...


class Schedule:
    def __init__(
        self,
        work: Work,
        recipes: Recipes,
        executor: Callable[[], Executor],
        run_folder: RunFolder,
        notify: Notify,
    ) -> None:
        self._work = work
        self._recipes = recipes
        self._executor = executor
        self._run_folder = run_folder
        self._notify = notify
        self._queues: dict[tuple[int, int | None], deque[TrialKey]] = {}
        self._locked_out: deque[TrialKey] = deque()
        self._announced: set[str] = set()
        self._running: dict[str, Task] = {}
        self._halted = False
        self._filling = recipes.lacks_shared_data()
        """The first trial runs alone, or two would download into one folder."""

    def add(self, key: TrialKey) -> None:
        arm = self._recipes.study.arms[key.arm]
        queue = self._queues.setdefault((arm.resources.cpus, self._recipes.gpus(arm)), deque())
        bisect.insort(queue, key, key=lambda each: each.seed)

    def resume(self, key: TrialKey, job: Job) -> bool:
        """Take up a job that an earlier run left on a cluster."""
        task = Task(key, job, resumed=True)
        if self._lock(task) and self._executor().resume(job):
            self._running[job.path] = task
            self._notify(Event("waiting", key, "for the job that an earlier run submitted"))
            self._notify(Event("started", key))
            return True
        self._unlock(task)
        return False

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def halt(self) -> None:
        """Start nothing more; `drain` returns once the running tasks have ended."""
        self._halted = True

    def drain(self, until: Callable[[], bool] = lambda: False) -> None:
        """Work until nothing is left, or `until` holds. Then tasks may still be running."""
        try:
            while not until() and (
                self._running
                or (not self._halted and (self._locked_out or any(self._queues.values())))
            ):
                self._start_what_fits()
                if (self._running or self._locked_out) and not until():
                    for ending in self._executor().wait(_POLL_SECONDS):
                        self._end(ending)
                while self._locked_out:
                    self.add(self._locked_out.popleft())
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        for task in self._running.values():
            self._unlock(task)

    def _start_what_fits(self) -> None:
        for resources, queue in list(self._queues.items()):
            while self._may_start() and (key := self._next(queue, resources)):
                task = Task(key, self._work.job(key))
                if not self._lock(task):
                    self._locked_out.append(key)
                    if len(self._locked_out) >= _LOCKS_TRIED:
                        break
                elif self._work.still_needed(key):
                    self._start(task)
                    self._notify(Event("started", key))
                else:
                    self._unlock(task)

    def _next(self, queue: deque[TrialKey], resources: tuple[int, int | None]) -> TrialKey | None:
        """A later seed may have a free GPU of its model where the first has none."""
        for key in itertools.islice(queue, _LOOKAHEAD if resources[1] else 1):
            if self._executor().has_room(*resources, key.seed):
                queue.remove(key)
                return key
        return None

    def _may_start(self) -> bool:
        return not self._halted and not (self._filling and self._running)

    def _start(self, task: Task) -> None:
        self._running[task.job.path] = task
        task.job.save()
        self._executor().start(task.job)

    def _end(self, ending: Ending) -> None:
        task = self._running.pop(ending.path)
        if ending.lost and task.retries < MAX_RETRIES:
            remove(task.job.folder.path)
            self._notify(Event("retried", task.key, f"it {ending.failure}"))
            self._start(Task(task.key, self._work.job(task.key), task.retries + 1, lock=task.lock))
            return
        self._filling = self._filling and ending.failure is not None
        try:
            self._work.ended(task, ending)
        finally:
            self._unlock(task)

    def _lock(self, task: Task) -> bool:
        if task.job.preflight:
            return True
        slot = self._recipes.slot(task.key)
        task.lock = self._run_folder.try_lock(slot)
        if task.lock is None and slot not in self._announced:
            self._announced.add(slot)
            self._notify(Event("waiting", task.key, "for another run, which is doing this trial"))
        return task.lock is not None

    def _unlock(self, task: Task) -> None:
        if task.lock is not None:
            task.lock.release()
            task.lock = None
