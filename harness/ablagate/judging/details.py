"""What a report shows of the evidence behind the gates. None of it decides anything."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ablagate.evidence.arrays import Array
from ablagate.evidence.records import Evidence
from ablagate.judging.claims import Claims
from ablagate.judging.data import estimates
from ablagate.judging.data.errors import EvidenceError
from ablagate.judging.data.readings import Reading
from ablagate.judging.data.selection import Selector
from ablagate.judging.verdict import CurveResult, Flips
from ablagate.study.language.expression import terms
from ablagate.study.plan import Gate, Study
from ablagate.study.reads import base_terms, metric_of

MAX_CURVES = 4
MAX_ARMS = 8
MAX_BINS = 100
MAX_FLIPS = 3
ITEMS_EACH_WAY = 5


def trained_once(study: Study, evidence: Evidence, gates: Sequence[Gate]) -> tuple[str, ...]:
    """An arm that trained once is named only where what is built on it has several seeds."""
    found: dict[str, None] = {}
    for key in study.trials_for(gates):
        for earlier in study.prerequisites(key).values():
            arm, seen = (
                study.arms[earlier.arm],
                earlier in evidence and evidence[earlier].observation,
            )
            hidden = arm.role == "step" or study.arms[key.arm].seeds[1:]
            if hidden and not arm.seeds[1:] and seen and seen.updates:
                found[arm.name] = None
    return tuple(found)


def curves(selector: Selector, gates: Sequence[Gate]) -> Iterator[CurveResult]:
    """Of the arms that `gates` read. The curves that they read come first."""
    study, frames = selector.reader.study, selector.reader.frames
    read = [term for gate in gates for term in terms(gate.claim)]
    metrics = (metric_of(study, base) for term in read for base in base_terms(study, term))
    wanted = [metric.curve.curve if metric.curve else metric.name for metric in metrics]
    has = {name: None for trial in frames.evidence.values() for name in trial.curves}
    names = [*dict.fromkeys(name for name in (*wanted, *has) if name in has)][:MAX_CURVES]
    for name in names:
        for view in [*dict.fromkeys(selector.target(term).view for term in read)][:MAX_ARMS]:
            keys = [view.at(seed) for seed in study.arms[view.arm].seeds]
            if all(key in frames.evidence and name in frames.evidence[key].curves for key in keys):
                runs = [frames.curves.run(key, name) for key in keys]
                columns = _binned([(run.steps, run.values) for run in runs])
                if columns.shape[1] > 1 and not np.array_equal(runs[0].steps, runs[0].values):
                    yield CurveResult(name, str(view), *map(tuple, columns.tolist()))


def _binned(runs: Sequence[tuple[Array, Array]]) -> Array:
    """Rows of steps, mean, least and most, wherever every run has finite points."""
    fewest = min((steps for steps, _ in runs), key=len)
    ends = fewest[np.unique(np.linspace(0, len(fewest) - 1, MAX_BINS).astype(int))]

    def means(steps: Array, values: Array) -> Array:
        bins, size = np.searchsorted(ends, steps), len(ends) + 1
        found: Array = np.bincount(bins, values, size) / np.bincount(bins, minlength=size)
        return found[:-1]

    each = np.array([means(*run) for run in runs])
    rows: Array = np.array([means(fewest, fewest), each.mean(0), each.min(0), each.max(0)])
    return rows[:, np.isfinite(rows).all(0)]


def flips(selector: Selector, gates: Sequence[Gate]) -> tuple[Flips, ...]:
    """For the first few pairs of arms that a gate compares on one column of the same items."""
    found: dict[object, Flips] = {}
    for gate in gates:
        read = terms(gate.claim)
        if len(found) < MAX_FLIPS and len(read) == 2 and frozenset(read) not in found:
            with suppress(EvidenceError):
                claims = Claims(selector, replace(gate, each=()))
                readings = estimates.readings(*(claims.read(term, ()) for term in read))
                if each := _flips(readings, [str(claims.targets[term]) for term in read]):
                    found[frozenset(read)] = each
    return tuple(found.values())


def _flips(readings: Sequence[Reading], arms: Sequence[str]) -> Flips | None:
    if len(readings) != 2 or not all(r.sampled and r.metric.mean for r in readings):
        return None
    one, other = readings
    (ours, *more), (theirs, *others) = one.parts, other.parts
    alike = ours.layout is theirs.layout and np.array_equal(ours.rows, theirs.rows)
    if more or others or not alike or one.metric.mean != other.metric.mean:
        return None
    first, second = (part.values(0).mean(axis=0, dtype=float) for part in (ours, theirs))
    gaps = first - second
    higher, lower = np.flatnonzero(gaps > 0), np.flatnonzero(gaps < 0)
    largest = [
        places[np.argsort(-np.abs(gaps[places]), kind="stable")[:ITEMS_EACH_WAY]]
        for places in (higher, lower)
    ]
    items = tuple(
        (ours.layout.describe(ours.rows[at]), float(first[at]), float(second[at]))
        for at in (*largest[0], *largest[1][::-1])
    )
    counts = len(higher), len(gaps) - len(higher) - len(lower), len(lower)
    percent = one.columns[0].success == other.columns[0].success == 1
    return Flips((arms[0], arms[1]), one.columns[0].name, percent, counts, items)
