"""Bring a set of trials to an end: from the cache where it holds them, else by running them."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ablagate.errors import TrialCrashed
from ablagate.execute import crashes
from ablagate.execute.cache.completed import CompletedTrials
from ablagate.execute.cache.files import digest_of
from ablagate.execute.cache.identity import OURS
from ablagate.execute.cache.store import remove, seal
from ablagate.execute.collect import collect
from ablagate.execute.crashes import Unusable
from ablagate.execute.events import Event, Notify
from ablagate.execute.schedule import Schedule, Task, Work
from ablagate.runtime.job import Ending, Job
from ablagate.study.plan import TrialKey

MAX_REASONS = 3


class Batch:
    def __init__(
        self,
        completed: CompletedTrials,
        schedule: Callable[[Work], Schedule],
        notify: Notify,
        on: str,
    ) -> None:
        self._completed = completed
        self._recipes = completed.recipes
        self._study = completed.recipes.study
        self._schedule = schedule(self)
        self._notify = notify
        self._on = on
        self._added: set[TrialKey] = set()
        self._awaited: set[TrialKey] = set()
        self._ready: deque[TrialKey] = deque()
        self._dependents: defaultdict[TrialKey, list[TrialKey]] = defaultdict(list)
        self._crashes: list[crashes.Crash] = []
        self._stop: TrialCrashed | None = None
        """What ends the run, once the trials that are under way have finished."""

    def run(self, keys: list[TrialKey], ahead: list[TrialKey]) -> None:
        """Complete `keys`, and use spare room for `ahead`. Prerequisites are among them.

        A crash ahead counts only once that trial is asked for.
        """
        for key in (*keys, *ahead):
            if key not in self._added and key not in self._completed.evidence:
                self._added.add(key)
                missing = self._completed.missing_prerequisites(key)
                for earlier in missing:
                    self._dependents[earlier].append(key)
                if not missing:
                    self._ready.append(key)
        self._admit()
        self._awaited = {key for key in keys if key not in self._completed.evidence}
        self._schedule.drain(until=lambda: not self._awaited and not self._stop)
        if self._stop:
            raise self._stop
        if self._awaited:
            order = {key: position for position, key in enumerate((*keys, *ahead))}
            failed = sorted(self._crashes, key=lambda crash: order.get(crash.key, len(order)))
            raise crashes.crashed(self._study, failed)

    @property
    def busy(self) -> bool:
        return self._schedule.busy

    def close(self) -> None:
        self._schedule.release()

    def job(self, key: TrialKey) -> Job:
        job = self._completed.job(key, self._completed.cache.new_attempt(self._recipes.slot(key)))
        return replace(job, conditions=self._token(key))

    def still_needed(self, key: TrialKey) -> bool:
        reasons = self._completed.take(key, tidy=True)
        if key in self._completed.evidence:
            self._done(key, "reused")
            self._admit()
            return False
        if reasons:
            more = f" and {len(reasons) - MAX_REASONS} more" if reasons[MAX_REASONS:] else ""
            self._notify(Event("redone", key, ", ".join(reasons[:MAX_REASONS]) + more))
        return True

    def ended(self, task: Task, ending: Ending) -> None:
        try:
            self._completed.check_prerequisites(task.key)
            if ending.failure is not None:
                raise Unusable(ending.failure)
            self._keep(task, ending)
        except Unusable as error:
            task.job.folder.ticket.unlink(missing_ok=True)
            if task.resumed:  # it may have failed on code that has been fixed since
                self._schedule.add(task.key)
                return
            remove(task.job.folder.journals)
            self._crashes.append(
                crashes.Crash(task.key, str(error), ending.tail, task.job.folder.log)
            )
            self._notify(Event("failed", task.key, str(error)))
        except TrialCrashed as error:
            self._stop = self._stop or error
            self._schedule.halt()
            self._notify(Event("failed", task.key, error.message))
        self._admit()

    def _admit(self) -> None:
        while self._ready:
            key = self._ready.popleft()
            self._completed.take(key)
            if key in self._completed.evidence:
                self._done(key, "reused")
            elif not any(self._schedule.resume(key, job) for job in self._submitted(key)):
                self._schedule.add(key)

    def _done(self, key: TrialKey, how: Literal["reused", "finished"]) -> None:
        self._notify(Event(how, key))
        self._awaited.discard(key)
        later = self._dependents.pop(key, ())
        self._ready += (each for each in later if not self._completed.missing_prerequisites(each))

    def _token(self, key: TrialKey) -> str:
        return digest_of(vars(self._completed.conditions(key)))

    def _submitted(self, key: TrialKey) -> list[Job]:
        return [job for job in self._completed.submitted(key) if job.conditions == self._token(key)]

    def _keep(self, task: Task, ending: Ending) -> None:
        key, snapshot = task.key, self._recipes.snapshot(task.key.arm)
        arm = self._study.arms[key.arm]
        conditions = self._completed.conditions(key)
        then = self._recipes.snapshots.as_of(arm, task.job.manifest)
        trial, used, results, changes = collect(task.job, arm, then, ending.touched)
        assert trial.origin is not None
        if self._on == "ray":  # a later run can check only this machine's libraries
            names = sorted({library for site in used.versions.values() for library in site})
            ours = {name: snapshot.version(OURS, name) for name in names}
            used = replace(used, versions={OURS: ours})
        changes += snapshot.inputs_changed(arm.inputs)
        if not changes:
            origin = replace(
                trial.origin,
                inputs=used.reads | conditions.inputs,
                study=self._study.name,
                executor=self._on,
                retries=task.retries,
            )
            trial = replace(trial, seconds=round(ending.seconds, 4), origin=origin)
            entry = seal(task.job.folder, trial, conditions, used, results)
            if not task.resumed:
                snapshot.meet(origin.code, used)
            changes = list(snapshot.changes_since(origin.code, used))
        if not changes:
            self._completed.put(key, entry, replace(entry.evidence, items=trial.items))
            self._done(key, "finished")
        elif task.resumed:
            self._schedule.add(key)
        else:
            raise crashes.changed_during_run(changes[:MAX_REASONS])
