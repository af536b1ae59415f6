"""`ablagate cache`: the size of a project's trial cache, and pruning it."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ablagate.errors import Refusal
from ablagate.execute.cache.files import walk
from ablagate.execute.cache.identity import Snapshot
from ablagate.execute.cache.locks import cache_lock, live_runs
from ablagate.execute.cache.store import Cache, CachedTrial, read_entry, remove
from ablagate.ledger.store import recorded_identities
from ablagate.runtime.job import CACHE, Folder


@dataclass(frozen=True)
class CacheReport:
    """The cache as it is now, and what a prune has just removed. Sizes are in bytes."""

    trials: int = 0
    size: int = 0
    recorded: int = 0
    """How many of the trials a verdict rests on; `diagnose` reads their files."""
    prunable: int = 0
    """The size that a prune would free."""
    removed: int = 0
    freed: int = 0

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        done = f"Removed {self.removed:,} trials and freed {_size(self.freed)}. "
        return (done if self.removed or self.freed else "") + (
            f"The cache holds {self.trials:,} trials in {_size(self.size)}. Verdicts rest on "
            f"{self.recorded:,} of them, and pruning would free {_size(self.prunable)}."
        )


def cache(root: Path, prune: bool = False, everything: bool = False) -> CacheReport:
    """Short of `everything`, a prune keeps what verdicts rest on and runs can resume from."""
    root = root.resolve()
    folder = root / CACHE
    if not folder.is_dir():
        return CacheReport()
    if not (prune or everything):
        return _report(root)
    with cache_lock(root):
        if live_runs(root):
            raise Refusal("A run is using the cache.", fix="Prune it when that run has ended.")
        store = Cache(folder)
        entries = {attempt: read_entry(attempt) for attempt in store.every_attempt()}
        doomed = list(entries if everything else _spent(root, entries, recorded_identities(root)))
        freed = sum(_bytes(attempt.path) for attempt in doomed)
        for attempt in doomed:
            remove(attempt.path)
            with contextlib.suppress(OSError):  # the slot holds another attempt
                attempt.path.parent.rmdir()
        if not any(attempt.ticket.exists() for attempt in entries):
            for helper in (
                "bytecode",
                "locks",
                "slurm",
                "work",
                "blobs",
            ):
                remove(folder / helper)
        for helper in ("marks", "pilots") * everything:
            remove(folder / helper)
        removed = sum(entries[attempt] is not None for attempt in doomed)
        return _report(root, removed=removed, freed=freed)


def _report(root: Path, **pruned: int) -> CacheReport:
    entries = {attempt: read_entry(attempt) for attempt in Cache(root / CACHE).every_attempt()}
    finished = list(filter(None, entries.values()))
    recorded = recorded_identities(root) if finished else set()
    return CacheReport(
        trials=len(finished),
        size=sum(_bytes(attempt.path) for attempt in entries),
        recorded=sum(entry.identity in recorded for entry in finished),
        prunable=sum(_bytes(attempt.path) for attempt in _spent(root, entries, recorded)),
        **pruned,
    )


def _spent(
    root: Path, entries: dict[Folder, CachedTrial | None], recorded: set[str]
) -> Iterator[Folder]:
    """Failed attempts, and unrecorded trials that are out of date or older than their verdict."""
    today = Snapshot(root)
    decided: dict[str, str] = {}
    for entry in filter(None, entries.values()):
        if entry.identity in recorded:
            study = entry.origin.study
            decided[study] = max(decided.get(study, ""), entry.origin.finished)
    for attempt, found in entries.items():
        if found is None:
            if not attempt.ticket.exists():
                yield attempt
        elif found.identity not in recorded and (
            found.origin.finished <= decided.get(found.origin.study, "")
            or any(today.changes_since(found.origin.code, found.used))
        ):
            yield attempt


def _bytes(folder: Path) -> int:
    try:
        return sum(status.st_size for _, status in walk(folder, follow_links=False))
    except OSError:  # a run is changing it
        return 0


def _size(count: int) -> str:
    unit, scale = next((u for u in (("GB", 1e9), ("MB", 1e6)) if count >= u[1]), ("kB", 1e3))
    return f"{count / scale:,.1f} {unit}"
