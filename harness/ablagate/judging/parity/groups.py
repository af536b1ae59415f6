"""Runs the measured checks over the trials of one parity group, seed by seed."""

from __future__ import annotations

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from ablagate.evidence.observation import Observation, Process
from ablagate.evidence.records import Evidence, TrialEvidence
from ablagate.evidence.series import Series
from ablagate.judging.parity import compute, data, evaluation, init, training, weights
from ablagate.judging.parity.findings import Finding, mismatch, unobserved
from ablagate.judging.parity.health import health
from ablagate.judging.parity.pair import Pair
from ablagate.judging.parity.waivers import waiver_name
from ablagate.study.language.expression import arm_at
from ablagate.study.parity import ParityGroup, shared_sweeps
from ablagate.study.plan import Study, TrialKey

COMPARISONS: dict[str, Callable[[Pair], Iterable[Finding]]] = {
    "parameters": weights.parameters,
    "trained": weights.trained,
    "init": init.init,
    "data": data.data,
    "updates": training.updates,
    "optimizer": training.optimizer,
    "gradients": training.gradients,
    "modules": compute.modules,
    "flops": compute.flops,
    "backward": compute.backward,
    "precision": compute.precision,
    "evaluation": evaluation.evaluation,
}
"""A check is its function, its row here, and its version in `study.checks`."""
_PER_PROCESS = ("data", "updates", "modules", "flops", "backward")
"""The checks on which arms with different numbers of processes cannot match."""
_FIRST_RELEASE = (*_PER_PROCESS, "parameters", "trained", "init", "optimizer", "precision")
"""Version 1 of these ends at its first finding, has no aspects, and trusts an idle trial."""
_EVERY_PAIR_UP_TO = 16
_NOT_LIBRARIES = ("platform", "ablagate")


@dataclass(frozen=True, eq=False)
class _Seen:
    """All that a comparison is told of a trial, but for its name. Like trials share one."""

    observation: Observation
    environment: Mapping[str, str]
    intervenes: bool


def measure(study: Study, group: ParityGroup, evidence: Evidence) -> dict[str, list[Finding]]:
    """For each check, its gravest finding first, then one of each other kind of failure."""
    by_seed = defaultdict(list)
    for key in evidence:
        if key.arm in group.arms:
            by_seed[key.seed].append(key)
    found: dict[str, dict[object, Finding]] = defaultdict(dict)
    shared = shared_sweeps(study.arms[name].sweep for name in group.arms)
    shared = shared if study.rules["optimizer"] > 1 else {}
    for index, seed in enumerate(sorted(by_seed)):
        keys = sorted(by_seed[seed], key=lambda key: (group.arms.index(key.arm), str(key)))
        seen, compared = _seen(study, keys, evidence), set()
        for one, other in _point_for_point(keys, shared, evidence):
            case = seen[one], seen[other], _apart_unseen(evidence[one], evidence[other])
            if case in compared:
                continue  # It could only repeat the findings of an earlier pair.
            compared.add(case)
            for check, finding in _compare(study, group, (one, other), *case):
                kind = (
                    finding.gravity,
                    finding.aspect,
                    finding.causes,
                    waiver_name(check, finding),
                )
                if earlier := found[check].get(kind):
                    if earlier.gap is not None and (
                        finding.gap is None or finding.gap > earlier.gap
                    ):
                        found[check][kind] = replace(earlier, gap=finding.gap)
                    continue
                fact = finding.fact
                if finding.status == "mismatch" and index:
                    fact = ("seed", seed, fact)
                if finding.status == "mismatch" and keys[2:]:
                    fact = ("arms", arm_at(*one[:2]), arm_at(*other[:2]), fact)
                found[check][kind] = replace(finding, fact=fact)
    return {check: _gravest_first(findings.values()) for check, findings in found.items()}


def each_by_itself(keys: Iterable[TrialKey], evidence: Evidence) -> list[Finding]:
    """`health`, which needs no second arm."""
    found: dict[object, Finding] = {}
    for key in sorted(keys, key=lambda key: (key.seed, str(key))):
        observation = evidence[key].observation or Observation()
        if unseen := _unseen("health", False, (key,), (observation,)):
            found.setdefault(unseen.gravity, unseen)
            continue
        for process in observation.processes:
            for finding in health(
                process, stopped=observation.stopped, alone=not observation.processes[-1].rank
            ):
                fact = ("arm", str(key), finding.fact) if finding.fails else finding.fact
                found.setdefault((finding.gravity, finding.aspect), replace(finding, fact=fact))
    return _gravest_first(found.values())


def _gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.gravity, reverse=True)


def _seen(study: Study, keys: list[TrialKey], evidence: Evidence) -> dict[TrialKey, _Seen]:
    found, recent = {}, deque[_Seen](maxlen=_EVERY_PAIR_UP_TO)
    for key in keys:
        observation, origin = evidence[key].observation or Observation(), evidence[key].origin
        new = _Seen(
            replace(observation, processes=tuple(map(_without_effects, observation.processes))),
            origin.environment if origin else {},
            study.arms[key.arm].parent is not None,
        )
        found[key] = next((old for old in recent if vars(old) == vars(new)), new)
        if found[key] is new:
            recent.append(new)
    return found


def _without_effects(process: Process) -> Process:
    """Matched arms are meant to differ in what they compute and learn. No comparison sees that."""
    return replace(
        process,
        weights=replace(
            process.weights, final="", saved="", learned="", sums={}, learned_buffers={}
        ),
        steps=replace(process.steps, operators=Series(), first_gradient=0.0, moved=()),
        scoring=replace(process.scoring, outputs="", functions=()),
    )


def _point_for_point(
    keys: list[TrialKey], shared: Container[str], evidence: Evidence
) -> Iterable[tuple[TrialKey, TrialKey]]:
    """Two trials meet only if they agree on each key that several arms sweep."""
    points = {key: {name: value for name, value in key.point if name in shared} for key in keys}

    def agree(one: Mapping[str, object], other: Mapping[str, object]) -> bool:
        return all(other.get(name, value) == value for name, value in one.items())

    distinct = {tuple(point.items()): point for point in points.values() if point} or {(): {}}
    met = (
        pair
        for point in distinct.values()
        for pair in _pairs([key for key in keys if agree(points[key], point)], evidence)
    )
    return dict.fromkeys(pair for pair in met if agree(points[pair[0]], points[pair[1]]))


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
    study: Study,
    group: ParityGroup,
    keys: tuple[TrialKey, TrialKey],
    left: _Seen,
    right: _Seen,
    apart_unseen: bool,
) -> Iterator[tuple[str, Finding]]:
    one, other = left.observation, right.observation
    rules, names = study.rules, (arm_at(*keys[0][:2]), arm_at(*keys[1][:2]))
    intervenes = left.intervenes or right.intervenes
    pairs = [
        Pair(ours, theirs, group, rules, names, intervenes, (one.stopped, other.stopped))
        for ours, theirs in zip(one.processes, other.processes, strict=False)
    ]
    counts = (len(one.processes), len(other.processes))
    for check, compare in COMPARISONS.items():
        if check not in rules:
            continue
        first = rules[check] == 1 and check in _FIRST_RELEASE
        if unseen := _unseen(check, first, keys, (one, other)):
            yield check, unseen
            continue
        if counts[0] != counts[1] and check in _PER_PROCESS:
            yield check, mismatch("processes", *counts, provisional=one.stopped or other.stopped)
        if check in ("updates", "flops") and not first and apart_unseen:
            yield check, unobserved("outside torch", *names)
        for pair in pairs:
            for finding in compare(pair):
                if pairs[-1].one.rank and finding.fails:
                    finding = replace(finding, fact=("rank", pair.one.rank, finding.fact))
                if first:
                    yield check, replace(finding, aspect="", causes=(), advised="")
                    break
                yield check, finding
    for name, version in sorted(left.environment.items() - right.environment.items()):
        if name in right.environment and name not in _NOT_LIBRARIES:
            aspect = ("gpu" if name == "gpu" else "versions") * (rules["precision"] > 1)
            fact = ("versions", name, version, right.environment[name])
            yield "precision", mismatch(*fact, aspect=aspect)


def _unseen(
    check: str, first: bool, keys: tuple[TrialKey, ...], observations: tuple[Observation, ...]
) -> Finding | None:
    for key, observation in zip(keys, observations, strict=True):
        if not observation.processes:
            return unobserved("no trial", key.arm)
        for process in observation.processes:
            if why := process.unseen.get(check):
                # What a stopped trial had not yet done with torch, it may do later.
                provisional = observation.stopped and not process.updates
                provisional = provisional and not process.data.batches.length
                return unobserved("arm", key.arm, why, provisional=provisional)
            if not first and not process.active:
                return unobserved("no torch", key.arm)
    return None


def _apart_unseen(one: TrialEvidence, other: TrialEvidence) -> bool:
    """Whether two trials did just the same with their models, and still have other results."""
    if not (one.origin and other.origin) or one.origin.results == other.origin.results:
        return False
    processes = one.observation.processes if one.observation else ()
    # Of tensors that pass through no model, only the sizes are known.
    return one.observation == other.observation and any(each.model_calls for each in processes)
