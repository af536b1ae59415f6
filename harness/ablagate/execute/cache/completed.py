"""The trials that a run holds so far, and the rule by which it takes one from the cache."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from ablagate.evidence.records import TrialEvidence
from ablagate.evidence.sharing import sharing
from ablagate.execute.cache.identity import Conditions
from ablagate.execute.cache.store import Cache, CachedTrial, read_entry, remove
from ablagate.execute.crashes import Unusable, unreadable
from ablagate.execute.recipes import Recipes
from ablagate.execute.results import with_results
from ablagate.runtime.job import Job
from ablagate.study.plan import TrialKey

DAMAGED = "its cache entry was damaged"


class CompletedTrials:
    def __init__(self, recipes: Recipes, cache: Cache) -> None:
        self.recipes = recipes
        self.cache = cache
        self.evidence: dict[TrialKey, TrialEvidence] = {}
        self._entries: dict[TrialKey, CachedTrial] = {}
        self._firsts: dict[str, TrialEvidence] = {}
        arms = recipes.study.arms.values()
        self._read_by_others = {name for arm in arms for name in (arm.parent, *arm.needs)}

    def put(self, key: TrialKey, entry: CachedTrial, trial: TrialEvidence) -> None:
        """Raises TrialCrashed if its results cannot be read as the study says."""
        kept = {name: path for name, (path, _) in entry.results.items()}
        results = self.recipes.study.arms[key.arm].results
        try:
            trial = with_results(trial, results, entry.folder.path, kept)
        except ValueError as error:
            raise unreadable(key, str(error), entry.folder.path) from None
        self.evidence[key] = sharing(trial, self._firsts.setdefault(key.arm, trial))
        if key.arm in self._read_by_others:
            self._entries[key] = entry

    def folders(self) -> dict[TrialKey, Path]:
        """The files of each trial here that others read."""
        return {key: entry.folder.files for key, entry in self._entries.items()}

    def missing_prerequisites(self, key: TrialKey) -> set[TrialKey]:
        earlier = self.recipes.study.prerequisites(key).values()
        return {each for each in earlier if each not in self._entries}

    def prerequisites(self, key: TrialKey) -> dict[str, CachedTrial]:
        earlier = self.recipes.study.prerequisites(key)
        return {name: self._entries[each] for name, each in earlier.items()}

    def check_prerequisites(self, key: TrialKey) -> None:
        """Refuse a trial whose prerequisites are no longer as they were, and undo any additions."""
        for name, entry in self.prerequisites(key).items():
            if altered := entry.altered_files():
                for added in set(altered) - entry.files.keys():
                    (entry.folder.files / added).unlink(missing_ok=True)
                raise Unusable(
                    f"or a trial beside it altered the files of `{name}` ({altered[0]}), "
                    "which are for reading only"
                )

    def conditions(self, key: TrialKey) -> Conditions:
        return self.recipes.conditions(key, self.prerequisites(key))

    def job(self, key: TrialKey, path: Path) -> Job:
        earlier = {name: entry.folder.files for name, entry in self.prerequisites(key).items()}
        return self.recipes.job(key, path, earlier)

    def take(self, key: TrialKey, *, tidy: bool = False) -> list[str]:
        """Take the oldest sound entry that holds today, or say why the newest does not.

        `tidy` removes damaged entries and failed attempts, and needs the lock on the slot.
        """
        conditions = self.conditions(key)
        entries, reasons = [], []
        for folder in self.cache.attempts(self.recipes.slot(key)):
            if entry := read_entry(folder):
                entries.append(entry)
            elif not folder.ticket.exists():
                if folder.entry.exists():
                    reasons = [DAMAGED]
                if tidy:
                    remove(folder.path)
        for entry in sorted(entries, key=lambda entry: entry.origin.finished):
            reasons = [f"{name} was not its own" for name in entry.origin.leaks]
            reasons += self.recipes.snapshot(key.arm).changes_since(entry.origin.code, entry.used)
            reasons += self.recipes.other_gpu(entry.origin)
            reasons += conditions.changes_since(entry.conditions)
            if reasons:
                continue
            if self.adopt(key, entry):
                return []
            reasons = [DAMAGED]
            if tidy:
                remove(entry.folder.path)
        return reasons

    def take_all(self, keys: Iterable[TrialKey]) -> None:
        """Take those that are cached. Each key comes after its prerequisites."""
        for key in keys:
            if key not in self.evidence and not self.missing_prerequisites(key):
                self.take(key)

    def adopt(self, key: TrialKey, entry: CachedTrial) -> bool:
        trial = entry.load()
        if trial is not None:
            self.put(key, entry, replace(trial, origin=replace(entry.origin, reused=True)))
        return trial is not None

    def submitted(self, key: TrialKey) -> Iterator[Job]:
        """The jobs for this trial that an earlier run left on a cluster."""
        for folder in self.cache.attempts(self.recipes.slot(key)):
            if folder.ticket.exists() and not folder.entry.exists():
                job = Job.load(folder.path)
                if job.folder == folder:  # the project has not moved
                    yield job
