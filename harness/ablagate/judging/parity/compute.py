"""The checks on what was computed: `modules`, `flops`, `backward` and `precision`."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache, partial

from ablagate.evidence.observation import Process
from ablagate.evidence.series import divergence
from ablagate.judging.parity.findings import Finding, counted, differences, flop
from ablagate.judging.parity.pair import Pair, explain


def modules(pair: Pair) -> Finding:
    one, other = pair.one.calls, pair.other.calls
    ours, theirs = (calls.count + calls.evaluation_count for calls in (one, other))
    if not ours and not theirs:
        return Finding("absent", "no arm called a module that owns parameters")
    if ours and theirs and one.compiled != other.compiled:
        why = "only one arm is compiled, which hides the shapes of its calls"
        return Finding("unobserved", why, provisional=pair.partial)
    coverage = "shapes in compiled code are seen at its boundary" if one.compiled else None
    if pair.tolerance("modules") and _count_within_tolerance(pair):
        detail = f"{ours:,} against {counted(theirs, 'call')}, {pair.allowance('modules')}"
        return pair.over_shared(Finding("match", detail, "only the number of calls is compared"))
    series = (one.training, other.training)
    if where := divergence(*series):
        detail = explain(series, where, _call_difference, "other calls, shapes or modes")
        provisional = pair.partial and pair.tolerance("modules") > 0
        return Finding("mismatch", detail, provisional=provisional)
    if pair.whole and one.evaluation != other.evaluation:
        how = _call_difference(one.evaluation_kinds, other.evaluation_kinds)
        return Finding("mismatch", f"in evaluation: {how or 'other shapes or modes'}")
    detail = f"{counted(min(ours, theirs), 'call')}, with equal shapes and modes"
    return pair.over_shared(Finding("match", detail, coverage), series)


def _count_within_tolerance(pair: Pair) -> bool:
    """Equal counts need no tolerance, which therefore excuses no other shape or mode."""
    one, other = pair.one, pair.other
    counts = [(one.calls.count * max(1, other.updates), other.calls.count * max(1, one.updates))]
    if pair.whole:
        counts.append((one.calls.evaluation_count, other.calls.evaluation_count))
    differ = any(ours != theirs for ours, theirs in counts)
    return differ and all(pair.within("modules", *both) for both in counts)


def _call_difference(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    totals = (
        f"{one['calls']} against {other['calls']} calls" if one["calls"] != other["calls"] else ""
    )
    # A note that ends in "..." lists only its first kinds of call.
    ours = [kind for kind in sorted(one) if kind not in other and kind != "..."]
    theirs = [kind for kind in sorted(other) if kind not in one and kind != "..."]
    recounted = [
        kind for kind in sorted(one) if kind != "calls" and one[kind] != other.get(kind, one[kind])
    ]
    if ours and theirs and not totals:
        how = f"{ours[0]} against {theirs[0]}"
    elif kinds := recounted + ours * ("..." not in other) + theirs * ("..." not in one):
        how = f"{kinds[0]} {one.get(kinds[0], 0)} against {other.get(kinds[0], 0)} times"
    else:
        how = ""
    return "; ".join(filter(None, (totals, how)))


def _work(check: str, pair: Pair) -> Finding:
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
    if where := divergence(*series):
        each = f"{flop(*means)} an update"
        if not tolerant or not pair.within(check, *totals):
            if where.first > 1 or means[0] == means[1]:
                each = explain(series, where, _work_difference, "other amounts of work")
            return Finding("mismatch", each, coverage, provisional=pair.partial and tolerant)
        detail = f"{each}, {pair.allowance(check)}"
    else:
        detail = f"{flop(means[0])} an update"
    passes = (one.passes, other.passes)
    # Arms may divide equal work among passes differently, but not begin to in mid-run.
    if inside and not tolerant and (where := divergence(*passes)) and where.first > 1:
        return Finding("mismatch", explain(passes, where, differences, "more passes"), coverage)
    if pair.whole and not pair.unequal_length:
        if not pair.within(check, *after):
            return Finding("mismatch", f"{flop(*after)} in evaluation", coverage)
        if not pair.trains:
            close = f", {pair.allowance(check)}" if after[0] != after[1] else ""
            detail = flop(*dict.fromkeys(after)) + close
    if not any(after) and not any(span[2 + inside] for span in (*one.spans, *other.spans)):
        nothing = "matrix work in a backward pass" if inside else "matrix work"
        return Finding("absent", f"no arm did {nothing}", coverage)
    return pair.over_shared(Finding("match", detail, coverage))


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


def _work_difference(one: Mapping[str, str], other: Mapping[str, str]) -> str:
    return flop(int(one["flop"]), int(other["flop"]))


def _coverage(pair: Pair, traced: int) -> str | None:
    calls = min(process.work.evaluation_calls for process in (pair.one, pair.other))
    if not pair.trains:
        return f"traced {counted(calls, 'model call')}, which is all" if calls else None
    text = f"traced {traced:,} of {counted(pair.shared, 'update')}"
    if not pair.whole:
        return f"{text} that both made, without evaluation"
    return f"{text} and {counted(calls, 'evaluation call')}" if calls else text


flops = partial(_work, "flops")
backward = partial(_work, "backward")


def precision(pair: Pair) -> Finding:
    one, other = pair.one, pair.other
    series = (one.precision, other.precision)
    if where := divergence(*series):
        return Finding("mismatch", explain(series, where, differences, "the precision differs"))
    after = (one.evaluation_precision, other.evaluation_precision)
    if all(after) and after[0] != after[1]:
        return Finding(
            "mismatch", f"in evaluation: {differences(*after)}", provisional=pair.partial
        )
    note = _precision(one) or _precision(other)
    if not note:
        return Finding("absent", "no arm ran a torch model")
    words = [f"{note.get('dtype', 'no weights')} on {note.get('device', 'any device')}"]
    words += [f"{note['autocast']} autocast"] * (note["autocast"] != "off")
    return Finding("match", ", ".join([*words, counted(int(note["threads"]), "thread")]))


def _precision(process: Process) -> Mapping[str, str]:
    return process.precision.note_at(1) or process.evaluation_precision
