"""The `frozen` check: a `from` arm used its parent's final weights, and changed none.

A parent's final weights are those of every model that it held at the end, and of checkpoints that
it scored or saved after its last update. So an average or a best checkpoint counts; a stale one
does not.
"""

from __future__ import annotations

from collections.abc import Iterator

from ablagate.evidence.observation import Process
from ablagate.evidence.records import Evidence
from ablagate.judging.parity.findings import Finding, absent, match, mismatch, unobserved
from ablagate.study.plan import Study, TrialKey


def frozen(study: Study, evidence: Evidence, key: TrialKey) -> Finding:
    own = _processes(evidence, key)
    parent = study.arms[key.arm].parent
    if not own:
        return unobserved("no trial", key.arm)
    if study.rules["frozen"] > 1 and not any(process.active for process in own):
        return unobserved("no torch", key.arm)
    for process in own:
        if process.weights.changed:
            kind = "trained on" if process.updates else "changed"
            return mismatch(kind, key.arm, process.weights.changed, process.updates)
        if why := process.unseen.get("parameters"):
            return unobserved("arm", key.arm, why)
    used = {name: digest for one in own for name, digest in one.weights.initial.items()}
    if not used:
        if any(process.work.evaluation for process in own):
            return unobserved("bare tensors", key.arm)
        return absent("ran no model", key.arm)
    sources = [process for one in _ancestry(study, key) for process in _processes(evidence, one)]
    handed = {
        digest for one in sources for digest in f"{one.weights.final} {one.weights.saved}".split()
    }
    trained = (_processes(evidence, one) for one in _ancestry(study, key))
    whole = {
        total for one in trained if any(p.updates for p in one) for total in _sums(one).values()
    }
    resharded = {name for name, one in _sums(own).items() if one in whole}
    strange = sorted(
        name.partition("[")[0] for name in used.keys() - resharded if used[name] not in handed
    )
    if strange and (not sources or any("parameters" in process.unseen for process in sources)):
        return unobserved("parent unseen", parent)
    direct = _processes(evidence, study.prerequisites(key)[parent or ""])
    untrained = {digest for one in direct for digest in one.weights.initial.values()}
    learned = any(one.updates and one.weights.changed for one in direct)
    if learned and untrained.issuperset(used.values()):
        return mismatch("before training", key.arm, parent)
    if strange:
        return mismatch("not final", len(strange), len(used), key.arm, parent, strange)
    if not handed.issuperset(digest for one in own for digest in one.weights.statistics.split()):
        return mismatch("statistics", key.arm, parent)
    learned_buffers = {
        name for one in direct if one.updates for name in one.weights.learned_buffers
    }
    handed.update(digest for one in sources for digest in one.weights.learned_buffers.values())
    for process in own:
        for name, digest in sorted(process.weights.buffers.items()):
            if name in learned_buffers and digest not in handed:
                return mismatch("buffer", key.arm, name.partition("[")[0], parent)
    return match("frozen", len(used), parent)


def _sums(processes: tuple[Process, ...]) -> dict[str, int]:
    """A checksum of each tensor that does not depend on how ranks share it."""
    sums: dict[str, int] = {}
    for process in processes:
        for name, part in process.weights.sums.items():
            # Ranks that hold a tensor whole agree on its digest.
            copy = (
                name in sums
                and process.weights.initial.get(name) == processes[0].weights.initial.get(name)
                and not process.updates
            )
            sums[name] = sums.get(name, 0) + part * (not copy)
    return sums


def _processes(evidence: Evidence, key: TrialKey) -> tuple[Process, ...]:
    observation = evidence[key].observation if key in evidence else None
    return observation.processes if observation else ()


def _ancestry(study: Study, key: TrialKey) -> Iterator[TrialKey]:
    """The trials whose final weights `key` may use: its ancestors, and what any of them needs."""
    for name, earlier in study.prerequisites(key).items():
        yield earlier
        if name == study.arms[key.arm].parent:
            yield from _ancestry(study, earlier)
