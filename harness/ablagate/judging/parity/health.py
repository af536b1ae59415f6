"""The `health` check: each trial, by itself, is a real experiment."""

from collections.abc import Iterator
from dataclasses import replace

from ablagate.evidence.observation import Observation, Process, Scoring
from ablagate.judging.parity.findings import Finding, absent, match, mismatch

_DUPLICATES = 0.02
"""The share of test rows that may recur in the training data, as they do in many real data sets."""


def health(process: Process, *, stopped: bool, alone: bool) -> Iterator[Finding]:
    faults, scoring = process.faults, process.scoring
    if faults.nan_weight:
        yield mismatch("nan weight", faults.nan_weight, aspect="finite")
    elif faults.infinite_loss:
        yield mismatch("infinite loss", faults.infinite_loss, aspect="finite")
    elif scoring.nan:
        yield mismatch("nan output", aspect="finite")
    if faults.stray:
        yield mismatch("stray", faults.stray, aspect="trained")
    elif faults.idle:
        yield mismatch("idle", process.steps.passes, aspect="trained", provisional=stopped)
    elif faults.stale:
        yield mismatch("stale", aspect="trained", provisional=stopped)
    if faults.missed_load:
        yield mismatch("missed load", faults.missed_load, aspect="load")
    # A pass over the training set in train mode may only renew normalisation statistics.
    counted = [one for one in scoring.passes if one.kind != "trained"] or scoring.passes
    if any(one.dropout for one in counted):
        yield mismatch("dropout", aspect="dropout", provisional=stopped)
    if leak := _leak(scoring, alone):
        yield replace(leak, aspect="leakage", provisional=stopped, causes=("data.on_policy",))
    yield match("healthy") if process.model_calls or process.updates else absent("no model")


def diverged(observation: Observation | None) -> bool:
    """Whether a trial's weights, losses or outputs stopped being finite."""
    return any(
        one.faults.nan_weight or one.faults.infinite_loss or one.scoring.nan
        for one in (observation.processes if observation else ())
    )


def _leak(scoring: Scoring, alone: bool) -> Finding | None:
    """A mixed pass may be of the training set, while this process has not met all of that."""
    passes = [one for one in scoring.passes if one.trained or one.fresh]
    kinds, mixed = {one.kind for one in passes}, [one for one in passes if one.kind == "mixed"]
    if kinds == {"trained"}:
        return mismatch("all trained")
    fresh = sum(one.fresh for one in passes)
    exhausted = alone and 3 * scoring.novel_until <= 2 * scoring.update
    many = sum(min(one.trained, one.fresh) for one in mixed) > _DUPLICATES * fresh
    if many and (exhausted or "fresh" not in kinds):
        trained = sum(one.trained for one in mixed)
        return mismatch("mixed", trained, trained + sum(one.fresh for one in mixed))
    return None
