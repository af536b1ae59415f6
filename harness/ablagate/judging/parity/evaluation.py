"""The `evaluation` check: the arms were scored on the same rows, in any order and batches."""

from collections.abc import Iterator

from ablagate.judging.parity.findings import Finding, absent, match, mismatch, unobserved
from ablagate.judging.parity.pair import Pair


def evaluation(pair: Pair) -> Iterator[Finding]:
    one, other = pair.one.scoring, pair.other.scoring
    if pair.intervenes:
        return
    if not one.elements and not other.elements:
        yield absent("no scoring")
        return
    if not one.rows and not other.rows:
        yield pair.from_acting(unobserved("no scoring inputs", provisional=pair.partial))
        return
    coverage = ("one in", one.one_in) if one.one_in > 1 else ()
    terms = {"coverage": coverage, "provisional": pair.partial}
    if not pair.whole and not pair.partial:
        # One arm validated more often, and perhaps once more as it stopped.
        if not (_holds(one.last, other.last) or _holds(other.last, one.last)):
            yield pair.from_acting(mismatch("scored last", aspect="inputs", **terms))
        yield pair.over_shared(match("scored last alike", coverage=("last round",)))
        return
    if one.inputs != other.inputs:
        rows = (
            ("rows differ", one.rows) if one.rows == other.rows else ("rows", one.rows, other.rows)
        )
        yield pair.from_acting(mismatch(*rows, aspect="inputs", **terms))
    elif one.last != other.last:
        yield pair.from_acting(mismatch("scored last", aspect="inputs", **terms))
    elif any(other.labels.get(kind, digest) != digest for kind, digest in one.labels.items()):
        yield pair.from_acting(mismatch("labels differ", aspect="labels", **terms))
    labelled = not one.labels.keys().isdisjoint(other.labels)
    yield match("scored" if labelled else "scored unlabelled", one.rows, **terms)


def _holds(larger: str, smaller: str) -> bool:
    """Whether one set holds another, by the least digests of each."""
    ours, theirs = larger.split(), smaller.split()
    return bool(ours and theirs) and {one for one in theirs if one <= ours[-1]} <= {*ours}
