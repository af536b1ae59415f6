"""The `config` check: what sets arms and seeds apart did something."""

from __future__ import annotations

import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.study.plan import Study, TrialKey

_UNSET = object()


def among_arms(study: Study, evidence: Evidence, arms: Sequence[str]) -> Finding:
    trials: dict[str, list[TrialKey]] = {arm: [] for arm in arms}
    for key in sorted((key for key in evidence if key.arm in trials), key=str):
        trials[key.arm].append(key)
    read = {arm: _read(evidence, keys) for arm, keys in trials.items()}
    values = {arm: _values(study, keys) for arm, keys in trials.items()}
    differing: set[str] = set()
    for one, other in itertools.combinations_with_replacement(arms, 2):
        for name in sorted({*values[one], *values[other]}):
            ours, theirs = values[one].get(name), values[other].get(name)
            if ours != theirs or len(ours or ()) > 1:
                differing.add(name)
                holders = [arm for arm in dict.fromkeys((one, other)) if name in values[arm]]
                if not any(name in read[arm] for arm in holders):
                    return mismatch("unread", name, holders)
    for problem in _identical(evidence, trials):
        return problem
    if differing:
        return match("read", sorted(differing), len(differing))
    if sum(_ending(evidence[key]) is not None for keys in trials.values() for key in keys) > 1:
        return match("distinct")
    return absent("no keys")


def against_parent(study: Study, evidence: Evidence, name: str, keys: list[TrialKey]) -> Finding:
    """An intervention must read what it changes. Finding no effect is then a fair result."""
    parent = study.arms[study.arms[name].parent or name]
    changed = [
        setting
        for setting, values in sorted(_values(study, keys).items())
        if values != {_canonical(parent.config.get(setting, _UNSET))}
    ]
    if unread := [setting for setting in changed if setting not in _read(evidence, keys)]:
        return mismatch("unread", unread[0], [name])
    return match("read", changed, len(changed)) if changed else absent("no keys")


def _read(evidence: Evidence, keys: list[TrialKey]) -> frozenset[str]:
    return frozenset().union(*(evidence[key].config_read for key in keys))


def _values(study: Study, keys: list[TrialKey]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for arm, point in {key[:2] for key in keys}:
        for name, value in study.arms[arm].config_at(point).items():
            values[name].add(_canonical(value))
    return dict(values)


def _canonical(value: Any) -> str:
    return "" if value is _UNSET else json.dumps(value, sort_keys=True, default=str)


def _ending(trial: TrialEvidence) -> tuple[Any, ...] | None:
    """The final weights and the results of a trial that trained."""
    processes = trial.observation.processes if trial.observation else ()
    if not any(process.updates and process.weights.changed for process in processes):
        return None
    weights = tuple(frozenset(process.weights.final.split()) for process in processes)
    return weights, trial.origin.results if trial.origin else None


def _identical(evidence: Evidence, trials: dict[str, list[TrialKey]]) -> Iterator[Finding]:
    """Arms count as identical only if they are at every seed and point.

    A mechanism such as early stopping may well do nothing at some of them.
    """
    endings: dict[str, dict[int, set[Any]]] = {}
    for arm, keys in trials.items():
        by_seed = endings[arm] = defaultdict(set)
        seen: dict[Any, TrialKey] = {}
        for key in keys:
            ending = _ending(evidence[key])
            by_seed[key.seed].add(ending)
            earlier = seen.setdefault((key.point, ending), key)
            if ending is not None and earlier != key:
                yield mismatch("same seeds", arm, earlier.seed, key.seed)
        alike = all(len(found) == 1 and None not in found for found in by_seed.values())
        if alike and len({key.point for key in keys}) > 1:
            yield mismatch("same points", arm)
    for one, other in itertools.combinations(trials, 2):
        if endings[one] == endings[other] and all(None not in e for e in endings[one].values()):
            yield mismatch("same arms", one, other)
