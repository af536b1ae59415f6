"""Runs the measured checks over the trials of one parity group, seed by seed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.judging.parity import compute, training, weights
from ablagate.judging.parity.findings import Finding, counted
from ablagate.judging.parity.pair import Pair
from ablagate.study.checks import MEASURED_CHECKS
from ablagate.study.expression import arm_at
from ablagate.study.parity import ParityGroup
from ablagate.study.plan import TrialKey

_CHECKS: dict[str, Callable[[Pair], Finding]] = {
    "parameters": weights.parameters,
    "trained": weights.trained,
    "init": weights.init,
    "data": training.data,
    "updates": training.updates,
    "optimizer": training.optimizer,
    "modules": compute.modules,
    "flops": compute.flops,
    "backward": compute.backward,
    "precision": compute.precision,
}
_PER_PROCESS = ("data", "updates", "modules", "flops", "backward")
"""The checks on which arms with different numbers of processes cannot match."""
_EVERY_PAIR_UP_TO = 16
_NOT_LIBRARIES = ("platform", "ablagate")


def measure(group: ParityGroup, evidence: Evidence) -> dict[str, list[Finding]]:
    """For each check, its gravest finding first, then one of each other kind of failure."""
    by_seed = defaultdict(list)
    for key in evidence:
        if key.arm in group.arms:
            by_seed[key.seed].append(key)
    found: dict[str, dict[object, Finding]] = defaultdict(dict)
    for index, seed in enumerate(sorted(by_seed)):
        keys = sorted(by_seed[seed], key=lambda key: (group.arms.index(key.arm), str(key)))
        for one, other in _pairs(keys, evidence):
            context = [f"{arm_at(*one[:2])} against {arm_at(*other[:2])}"] * (len(keys) > 2)
            context += [f"seed {seed}"] * (index > 0)
            for check, finding in _compare(group, evidence, one, other):
                if finding.gravity not in found[check]:
                    if context and finding.status == "mismatch":
                        finding = replace(finding, detail=f"{', '.join(context)}: {finding.detail}")
                    found[check][finding.gravity] = finding
    return {
        check: sorted(found[check].values(), key=lambda finding: finding.gravity, reverse=True)
        for check in MEASURED_CHECKS
        if check in found
    }


def _pairs(keys: list[TrialKey], evidence: Evidence) -> Iterator[tuple[TrialKey, TrialKey]]:
    """Every pair. In a large sweep: each with the first and the next, and the extremes."""
    if len(keys) <= _EVERY_PAIR_UP_TO:
        yield from itertools.combinations(keys, 2)
        return
    yield from ((keys[0], key) for key in keys[1:])
    yield from itertools.pairwise(keys[1:])
    amounts = {key: _amounts(evidence[key].observation or Observation()) for key in keys}
    for column in zip(*amounts.values(), strict=True):
        yield keys[column.index(min(column))], keys[column.index(max(column))]


def _amounts(observation: Observation) -> list[int]:
    """What a tolerance may apply to."""
    rows = [
        (
            *(
                one.weights.total,
                one.weights.trainable,
                max(one.weights.trained.values(), default=0),
            ),
            *(one.updates, one.data.examples, one.calls.count, one.calls.evaluation_count),
            *(sum(span[part] for span in one.work.spans) for part in (2, 3)),
            one.work.evaluation,
        )
        for one in observation.processes
    ]
    return [sum(column) for column in zip(*rows, strict=True)] or [0] * 10


def _compare(
    group: ParityGroup, evidence: Evidence, *keys: TrialKey
) -> Iterator[tuple[str, Finding]]:
    one, other = (evidence[key].observation or Observation() for key in keys)
    pairs = [
        Pair(ours, theirs, group, (one.stopped, other.stopped))
        for ours, theirs in zip(one.processes, other.processes, strict=False)
    ]
    counts = (len(one.processes), len(other.processes))
    for check, compare in _CHECKS.items():
        if unseen := _unseen(check, keys, (one, other)):
            yield check, unseen
            continue
        if counts[0] != counts[1] and check in _PER_PROCESS:
            detail = f"{counts[0]} against {counted(counts[1], 'process')} at work"
            yield check, Finding("mismatch", detail, provisional=one.stopped or other.stopped)
        for pair in pairs:
            finding = compare(pair)
            if len(pairs) > 1 and finding.fails:
                finding = replace(finding, detail=f"rank {pair.one.rank}, {finding.detail}")
            yield check, finding
    if versions := _other_versions(*(evidence[key] for key in keys)):
        yield "precision", Finding("mismatch", versions)


def _unseen(
    check: str, keys: tuple[TrialKey, ...], observations: tuple[Observation, Observation]
) -> Finding | None:
    for key, observation in zip(keys, observations, strict=True):
        if not observation.processes:
            return Finding("unobserved", f"{key.arm} was not observed")
        for process in observation.processes:
            if why := process.unseen.get(check):
                # What a stopped trial had not yet done with torch, it may do later.
                provisional = observation.stopped and not process.updates
                provisional = provisional and not process.data.batches.length
                return Finding("unobserved", f"{key.arm}: {why}", provisional=provisional)
    return None


def _other_versions(one: TrialEvidence, other: TrialEvidence) -> str | None:
    if one.origin is None or other.origin is None:
        return None
    for name, version in sorted(one.origin.environment.items()):
        theirs = other.origin.environment.get(name, version)
        if theirs != version and name not in _NOT_LIBRARIES:
            return f"{name} {version} against {theirs}"
    return None
