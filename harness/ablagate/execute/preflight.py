"""Run each matched arm for a few updates, in scratch folders, keeping only what was observed."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ablagate.evidence.records import TrialEvidence
from ablagate.execute import crashes
from ablagate.execute.cache.completed import CompletedTrials
from ablagate.execute.collect import collect_preflight
from ablagate.execute.crashes import Unusable
from ablagate.execute.schedule import Schedule, Task, Work
from ablagate.observe import unobserved
from ablagate.runtime.job import Ending, Job
from ablagate.runtime.session import torch_marker
from ablagate.study.parity import shared_sweeps
from ablagate.study.plan import TrialKey

SECONDS_WITH_TORCH = 60.0
SECONDS_WITHOUT = 10.0
"""How long to wait for those updates. A trial with torch that takes longer is left to the run."""


class Preflight:
    def __init__(
        self,
        completed: CompletedTrials,
        schedule: Callable[[Work], Schedule],
        scratch: Path,
        updates: int,
    ) -> None:
        self._updates = updates
        self._completed = completed
        self._recipes = completed.recipes
        self._study = completed.recipes.study
        self._schedule = schedule(self)
        self._scratch = scratch
        self._evidence: dict[TrialKey, TrialEvidence] = {}
        self._crashes: list[crashes.Crash] = []

    def run(self) -> dict[TrialKey, TrialEvidence]:
        keys = self._firsts()
        self._completed.take_all([*self._study.with_prerequisites(keys)])
        keys = [key for key in keys if not self._completed.missing_prerequisites(key)]
        if all(
            key in self._completed.evidence or any(self._completed.submitted(key)) for key in keys
        ):
            return {}
        self._try(keys)
        # Only a second seed can show that the one a script sets is always the same.
        again = [other for key in keys if (other := self._next_seed(key))][:1]
        self._try(again)
        return {key: self._evidence[key] for key in (*keys, *again) if key in self._evidence}

    def _try(self, keys: list[TrialKey]) -> None:
        for key in keys:
            self._schedule.add(key)
        self._schedule.drain()
        if self._crashes:
            raise crashes.crashed(
                self._study, sorted(self._crashes, key=lambda c: keys.index(c.key))
            )

    def _next_seed(self, key: TrialKey) -> TrialKey | None:
        """If `key` trained, after setting a seed that need not be the trial's own."""
        arm, seen = self._study.arms[key.arm], self._evidence.get(key)
        processes = seen.observation.processes if seen and seen.observation else ()
        seeds = {seed for process in processes if process.updates for seed in process.seeds}
        if arm.reseed or not seeds or not arm.seeds[1:] or (key.seed and seeds == {str(key.seed)}):
            return None
        other = key._replace(seed=next(seed for seed in arm.seeds if seed != key.seed))
        return None if self._completed.missing_prerequisites(other) else other

    def job(self, key: TrialKey) -> Job:
        job = self._completed.job(key, self._scratch / "preflight" / os.urandom(4).hex())
        torch = self._recipes.sources(self._study.arms[key.arm]).torch
        limit = SECONDS_WITH_TORCH if torch else SECONDS_WITHOUT
        return replace(job, preflight=self._updates, timeout=min(limit, job.timeout or limit))

    def still_needed(self, key: TrialKey) -> bool:
        return True

    def ended(self, task: Task, ending: Ending) -> None:
        arm = self._study.arms[task.key.arm]
        stopped = task.job.folder.stopped.exists()
        if ending.timed_out and not stopped and task.job.timeout != arm.resources.timeout:
            if not self._recipes.sources(arm).torch and not torch_marker(task.job).exists():
                why = f"it had not imported torch after {task.job.timeout:g} seconds"
                self._evidence[task.key] = TrialEvidence(observation=unobserved(why))
            return
        try:
            self._completed.check_prerequisites(task.key)
            if ending.failure is not None and not stopped:
                raise Unusable(ending.failure)
            self._evidence[task.key] = collect_preflight(task.job, arm)
        except Unusable as error:
            self._crashes.append(crashes.Crash(task.key, str(error), ending.tail))

    def _firsts(self) -> list[TrialKey]:
        """The first trial of each arm that the first stage reads and that parity holds.

        Arms that sweep one key begin at a value that they share.
        """
        study = self._study
        gates = study.gates if study.claims else study.stages[0].gates
        matched = {name for group in study.parity for name in group.arms}
        wanted = matched & {name for gate in gates for name in gate.arms}
        shared = shared_sweeps(study.arms[name].sweep for name in study.arms if name in wanted)
        trials: dict[str, list[TrialKey]] = {}
        for key in study.trials_for(gates):
            if key.arm in wanted:
                trials.setdefault(key.arm, []).append(key)

        def apart(key: TrialKey) -> int:
            return sum(shared.get(name, value) != value for name, value in key.point)

        return [min(keys, key=apart) for keys in trials.values()]
