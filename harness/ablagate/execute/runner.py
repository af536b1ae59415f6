"""Run a study's trials, reusing what the cache holds."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Self

from ablagate.errors import InputError
from ablagate.evidence.records import TrialEvidence
from ablagate.execute import crashes
from ablagate.execute.backends.executor import Executor, executor_named
from ablagate.execute.batch import Batch
from ablagate.execute.cache.completed import CompletedTrials
from ablagate.execute.cache.locks import RunFolder
from ablagate.execute.cache.store import Cache
from ablagate.execute.events import Event, Notify
from ablagate.execute.preflight import Preflight
from ablagate.execute.recipes import Recipes, check_templates
from ablagate.execute.schedule import Schedule, Work
from ablagate.observe.preflight import UPDATES
from ablagate.study.plan import Study, TrialKey

__all__ = ["Event", "Runner"]


class Runner:
    """A context manager. All the evidence that it returns comes from one version of the code."""

    def __init__(
        self,
        study: Study,
        jobs: int | None = None,
        on: str = "local",
        notify: Notify | None = None,
        fresh: bool = False,
    ) -> None:
        """`fresh` uses a throwaway cache."""
        if jobs is not None and jobs < 1:
            raise InputError(f"`jobs` is {jobs}.", fix="Give 1 or more, or leave it out.")
        self._recipes = Recipes(study)
        self._open_executor = executor_named(on)
        self._executor: Executor | None = None
        self._jobs, self._on, self._fresh = jobs, on, fresh
        self._notify = notify or (lambda event: None)
        self._planned: set[TrialKey] = set()
        for arm in study.arms.values():
            check_templates(arm)

    def __enter__(self) -> Self:
        with self._guarded():
            self._run_folder = RunFolder(self._recipes.root)
        self._begin()
        for ref, commit in self._recipes.snapshots.moved.items():
            why = f"`{ref}` has moved, and runs as registered, at {commit[:7]}. Amend to follow it"
            self._notify(Event("note", None, why))
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._stop_executor(cancel=kind is None)
        self._batch.close()
        self._recipes.snapshots.close()
        self._run_folder.close()

    def turn_to(self, study: Study) -> Self:
        """Go on with another study of the project, on the same snapshot and workers."""
        if study.arms != self._recipes.study.arms:
            for arm in study.arms.values():
                check_templates(arm)
            if self._batch.busy:  # with trials ahead, which are no longer wanted
                self._stop_executor(cancel=True)
            self._batch.close()
            self._recipes, self._planned = Recipes(study, self._recipes.snapshots), set()
            self._begin()
        return self

    def preflight(self, updates: int = UPDATES) -> dict[TrialKey, TrialEvidence]:
        """What a few updates show of each matched arm; nothing if the cache holds them all."""
        quiet = functools.partial(self._schedule, notify=lambda _: None)
        with self._guarded():
            return Preflight(self._completed, quiet, self._run_folder.scratch, updates).run()

    def run(
        self,
        keys: Iterable[TrialKey],
        later: Iterable[TrialKey] = (),
        maybe: Iterable[TrialKey] = (),
    ) -> dict[TrialKey, TrialEvidence]:
        """The evidence of `keys` and their prerequisites.

        Spare room goes to `later`, and to a few of `maybe` if `jobs` was given. They go on between
        calls, and are cancelled at the end. Raises TrialCrashed only after every trial that could
        still run has ended.
        """
        study, evidence = self._recipes.study, self._completed.evidence
        wanted = study.with_prerequisites(keys)
        extra = itertools.islice(maybe, self._jobs - 1 if self._jobs else 0)
        ahead = study.with_prerequisites([*later, *extra])
        for key in dict.fromkeys((*wanted, *ahead)):
            if key not in self._planned:
                self._planned.add(key)
                self._notify(Event("planned", key))
                if key in evidence:
                    self._notify(Event("reused", key))
        with self._guarded():
            self._batch.run(list(wanted), list(ahead))
        return {key: evidence[key] for key in wanted}

    def adopt(self, key: TrialKey, identity: str) -> TrialEvidence | None:
        """Take that entry as `key`'s result, whatever the code says today. None if it is gone."""
        if any(self._completed.adopt(key, entry) for entry in self._completed.cache.find(identity)):
            return self._completed.evidence[key]
        return None

    def _begin(self) -> None:
        folder = self._run_folder.scratch if self._fresh else self._run_folder.folder
        self._completed = CompletedTrials(self._recipes, Cache(folder))
        self._batch = Batch(self._completed, self._schedule, self._notify, self._on)

    def _schedule(self, work: Work, notify: Notify | None = None) -> Schedule:
        notify = notify or self._notify
        return Schedule(work, self._recipes, self._started_executor, self._run_folder, notify)

    def _started_executor(self) -> Executor:
        if self._executor is None:
            self._executor = self._open_executor(self._recipes.root, self._jobs)
        return self._executor

    def _stop_executor(self, cancel: bool = False) -> None:
        executor, self._executor = self._executor, None
        if executor is not None:
            executor.close(cancel)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Leave no job running after an error, and explain a disk that fails."""
        try:
            yield
        except BaseException as error:
            self._stop_executor()
            if isinstance(error, OSError):
                raise crashes.cache_failed(error) from error
            raise
