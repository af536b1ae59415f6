"""The `config` check: what sets arms and seeds apart did something."""

from __future__ import annotations

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ablagate.evidence.observation import Process
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.study.plan import Study, TrialKey

_UNSET = object()
_ROUNDING = 1e-4
"""Of the distance that the weights moved in their first updates."""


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
    untried = _untried(evidence, trials) if study.rules["config"] > 1 else ()
    for problem in itertools.chain(_identical(evidence, trials), untried):
        if not _idle_edit(study, evidence, trials, problem):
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


def fixed_seeds(study: Study, evidence: Evidence) -> Iterator[tuple[str, Finding]]:
    """In a preflight: arms that set the same seeds at two of the study's, and then ran alike."""
    for one, other in itertools.combinations(evidence, 2):
        pairs = _side_by_side(evidence[one], evidence[other]) if one[:2] == other[:2] else []
        if pairs and all(
            ours.seeds == theirs.seeds != ()
            and (ours.weights.learned == theirs.weights.learned != "" or _rounding(ours, theirs))
            for ours, theirs in pairs
        ):
            yield (
                one.arm,
                mismatch("fixed seed", one.arm, pairs[0][0].seeds[0], one.seed, other.seed),
            )


def retraced(then: TrialEvidence, now: TrialEvidence) -> bool:
    """Whether a trial, run again, trained as it had, but for nondeterministic rounding."""
    pairs = _side_by_side(then, now)
    return bool(pairs) and all(_rounding(ours, theirs) for ours, theirs in pairs)


def _read(evidence: Evidence, keys: list[TrialKey]) -> frozenset[str]:
    return frozenset().union(*(evidence[key].config_read for key in keys))


def _values(study: Study, keys: list[TrialKey]) -> dict[str, set[str]]:
    values = defaultdict(set)
    for arm, point in {key[:2] for key in keys}:
        config = study.arms[arm].config_at(point)
        if study.rules["config"] == 1:  # a swept key was never nested
            config = {**study.arms[arm].config, **dict(point)}
        for name, value in config.items():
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


def _idle_edit(
    study: Study, evidence: Evidence, trials: dict[str, list[TrialKey]], problem: Finding
) -> bool:
    """Commits or patches that ran other code and trained alike show an edit without effect."""
    if not study.changes or problem.fact[0] not in ("same arms", "by rounding"):
        return False
    one, other = (evidence[trials[arm][0]].origin for arm in problem.fact[1:3])
    return one is not None and other is not None and one.code != other.code


def _untried(evidence: Evidence, trials: dict[str, list[TrialKey]]) -> Iterator[Finding]:
    """Differences that came to nothing, though the trials are not identical bit for bit."""

    def always(test: Callable[[Process, Process], bool], keys: Iterator[Any]) -> bool:
        return all(
            (pairs := _side_by_side(*(evidence[key] for key in both)))
            and all(itertools.starmap(test, pairs))
            for both in keys
        )

    for arm, keys in trials.items():
        for one, other in itertools.pairwise(keys):
            if one.point == other.point and always(_rounding, iter([(one, other)])):
                yield mismatch("seeds by rounding", arm, one.seed, other.seed)
    for ours, theirs in itertools.combinations(trials.values(), 2):
        if [key[1:] for key in ours] == [key[1:] for key in theirs]:
            names = ours[0].arm, theirs[0].arm
            if always(_without_effect, zip(ours, theirs, strict=True)):
                yield mismatch("no gradient", *names)
            if always(_rounding, zip(ours, theirs, strict=True)):
                yield mismatch("by rounding", *names, aspect="rounding")


def _side_by_side(*trials: TrialEvidence) -> list[tuple[Process, Process]]:
    """The processes of two trials that trained."""
    ours, theirs = (
        [one for one in observation.processes if one.updates] if observation else []
        for observation in (trial.observation for trial in trials)
    )
    return list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else []


def _scored_alike(one: Process, other: Process) -> bool:
    ours, theirs = one.scoring, other.scoring
    return (ours.inputs, ours.functions) == (theirs.inputs, theirs.functions)


def _without_effect(one: Process, other: Process) -> bool:
    """Whether training computed other things, and still ended in the same model."""
    other_work = (one.steps.operators, one.work.forward) != (
        other.steps.operators,
        other.work.forward,
    )
    same_weights = one.weights.learned == other.weights.learned != ""
    same_outputs = one.scoring.outputs == other.scoring.outputs
    trained = bool(one.weights.learned and other.weights.learned)
    same = same_outputs and (same_weights or (trained and one.scoring.outputs not in ("", "0.0")))
    return other_work and same and _scored_alike(one, other)


def _rounding(one: Process, other: Process) -> bool:
    """Whether both ran the same, and parted only as nondeterministic kernels make runs part."""
    ran = [
        (
            each.weights.initial,
            each.data,
            each.optimizer,
            each.calls,
            each.work,
            each.precision,
            each.steps.operators,
            each.steps.edits.keys(),
        )
        for each in (one, other)
    ]
    ours, theirs = one.steps.moved, other.steps.moved
    if not ours or not theirs or ran[0] != ran[1] or not _scored_alike(one, other):
        return False
    return 0 < math.dist(ours, theirs) <= _ROUNDING * math.hypot(*ours)
