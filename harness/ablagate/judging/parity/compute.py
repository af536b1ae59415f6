"""The checks on what was computed: `modules`, `flops`, `backward` and `precision`."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache, partial

from ablagate.evidence.series import divergence
from ablagate.judging.findings import Fact
from ablagate.judging.parity.findings import Finding, absent, match, mismatch, parted, unobserved
from ablagate.judging.parity.pair import Pair


def modules(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.calls, pair.other.calls
    ours, theirs = (calls.count + calls.evaluation_count for calls in (one, other))
    if not ours and not theirs:
        yield absent("no modules")
        return
    yield from _modes(pair)
    if ours and theirs and one.compiled != other.compiled:
        yield unobserved("one compiled", provisional=pair.partial, aspect="shapes")
        return
    if pair.tolerance("modules") and _count_within_tolerance(pair):
        fact = pair.allowed("modules", ("call counts", ours, theirs))
        yield pair.over_shared(match(*fact, coverage=("counts only",)))
        return
    series, coverage = (one.training, other.training), ("boundary",) * one.compiled
    if pair.divided and not divergence(one.weighed, other.weighed):
        coverage = ("by examples",)
    elif where := divergence(*series):
        aspect = "calls" if divergence(one.counts, other.counts) else "shapes"
        provisional = pair.partial and pair.tolerance("modules") > 0
        fact = parted("calls", *series, where)
        yield pair.from_episodes(mismatch(*fact, aspect=aspect, provisional=provisional))
    if pair.whole and one.evaluation != other.evaluation:
        if pair.rules["modules"] > 1 and one.evaluation_weighed == other.evaluation_weighed:
            coverage = coverage or ("by examples",) * (
                one.evaluation_count != other.evaluation_count
            )
        else:
            aspect = "shapes" if one.evaluation_count == other.evaluation_count else "calls"
            fact = ("calls", (one.evaluation_kinds, other.evaluation_kinds))
            yield pair.from_scoring(mismatch("in evaluation", fact, aspect=aspect))
    yield pair.over_shared(match("modules", min(ours, theirs), coverage=coverage), series)


def _modes(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.calls, pair.other.calls
    if where := divergence(one.modes, other.modes):
        yield mismatch(*parted("settings", one.modes, other.modes, where), aspect="modes")
    for role, mode in sorted(one.other_modes.items()):
        if (theirs := other.other_modes.get(role, mode)) != mode:
            yield mismatch("modes", role, mode, theirs, aspect="modes", provisional=pair.partial)


def _count_within_tolerance(pair: Pair) -> bool:
    """Equal counts need no tolerance, which therefore excuses no other shape or mode."""
    one, other = pair.one, pair.other
    counts = [(one.calls.count * max(1, other.updates), other.calls.count * max(1, one.updates))]
    if pair.whole:
        counts.append((one.calls.evaluation_count, other.calls.evaluation_count))
    differ = any(ours != theirs for ours, theirs in counts)
    return differ and all(pair.within("modules", *both) for both in counts)


def _work(check: str, pair: Pair) -> Iterator[Finding]:
    inside = check == "backward"
    one, other = pair.one.work, pair.other.work
    series = (one.backward, other.backward) if inside else (one.forward, other.forward)
    after = [work.evaluation_backward if inside else work.evaluation for work in (one, other)]
    spans = [
        both for both in zip(one.spans, other.spans, strict=False) if both[0][:2] == both[1][:2]
    ]
    totals, means = zip(
        *(_estimate(tuple(both[arm] for both in spans), inside) for arm in (0, 1)), strict=True
    )
    coverage = _coverage(pair, sum(both[0][1] for both in spans))
    tolerant = pair.tolerance(check) > 0
    fact: Fact = ("flop each", means[:1])
    if where := divergence(*series):
        fact = ("flop each", means)
        if not tolerant or not pair.within(check, *totals):
            late = where.first > 1 or means[0] == means[1]
            how = parted("work", *series, where) if late else fact
            terms = {"provisional": pair.partial and tolerant, "gap": pair.gap(totals)}
            yield pair.from_episodes(mismatch(*how, coverage=coverage, **terms))
        fact = pair.allowed(check, fact)
    unusual = [work.unusual if work.unusual <= pair.shared else 0 for work in (one, other)]
    if unusual[0] != unusual[1] and not (inside or tolerant or where):
        update = min(filter(None, unusual))
        yield pair.from_episodes(unobserved("untraced", pair.names[unusual.index(update)], update))
    passes = (one.passes, other.passes)
    # Arms may divide equal work among passes differently, but not begin to in mid-run.
    if inside and not tolerant and (where := divergence(*passes)) and where.first > 1:
        yield mismatch(*parted("passes", *passes, where), coverage=coverage)
    if pair.whole and not pair.unequal_length:
        if not pair.within(check, *after):
            gap = pair.gap((after[0], after[1]))
            finding = mismatch("in evaluation", ("flop", after), coverage=coverage, gap=gap)
            yield pair.from_scoring(finding)
        if not pair.trains:
            fact = ("flop", after) if after[0] == after[1] else pair.allowed(check, ("flop", after))
    if not any(after) and not any(span[2 + inside] for span in (*one.spans, *other.spans)):
        yield absent(f"no {check}", coverage=coverage)
    else:
        yield pair.over_shared(match(*fact, coverage=coverage))


@lru_cache(maxsize=256)  # matched trials have equal spans, and each is in many pairs
def _estimate(spans: tuple[tuple[int, int, int, int], ...], inside: bool) -> tuple[Fraction, float]:
    """The work of all updates, and of a typical one. The first also holds what came before it."""
    total, done = Fraction(0), 0
    for last, traced, *work in spans:
        total += Fraction(work[inside] * (last - done), traced)
        done = last
    if done > 1:
        return total, float((total - spans[0][2 + inside]) / (done - 1))
    return total, float(total)


def _coverage(pair: Pair, traced: int) -> Fact:
    calls = min(process.work.evaluation_calls for process in (pair.one, pair.other))
    if not pair.trains:
        return ("traced calls", calls) if calls else ()
    return ("traced" if pair.whole else "traced shared", traced, pair.shared, calls)


flops = partial(_work, "flops")
backward = partial(_work, "backward")


def precision(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one, pair.other
    series = (one.precision, other.precision)
    if where := divergence(*series):
        yield mismatch(*parted("settings", *series, where))
    after = (one.evaluation_precision, other.evaluation_precision)
    if all(after) and after[0] != after[1]:
        yield mismatch("in evaluation", ("settings", after), provisional=pair.partial)
    if note := series[0].note_at(1) or after[0] or series[1].note_at(1) or after[1]:
        formats = note.get("dtype", "no weights"), note.get("device", "any device")
        yield match("precision", *formats, note["autocast"], int(note["threads"]))
    else:
        yield absent("no model")
