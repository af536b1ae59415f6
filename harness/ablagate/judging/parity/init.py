"""The `init` check: tensors that both arms have began alike.

They are equal or, where one arm has drawn more random numbers, draws from one distribution.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from ablagate.evidence.observation import Weights
from ablagate.judging.parity.findings import Finding, absent, match, mismatch
from ablagate.judging.parity.pair import Pair

_STANDARD_ERRORS = 6


def init(pair: Pair) -> Iterator[Finding]:
    if pair.rules["init"] == 1:
        yield _by_name(pair)
        return
    one, other = pair.one.weights, pair.other.weights
    shifted = one.draws != other.draws and pair.one.seeds == pair.other.seeds
    left = [dict(one.initial), dict(other.initial)]
    equal = len(_take(left, lambda side, name: left[side][name]))
    recipes = [_recipes(one), _recipes(other)] if shifted else [{}, {}]
    drawn = len(_take(left, lambda side, name: recipes[side].get(left[side][name])))
    paired = _take(left, lambda _, name: name) + _renamed(left, everything=not equal + drawn)
    names = sorted(
        ours.partition("[")[0]
        for ours, theirs in paired
        if not (shifted and _alike(one.spreads.get(ours), other.spreads.get(theirs), ours))
    )
    compared = equal + drawn + len(paired)
    if names:
        provisional = pair.partial and not pair.shared
        yield mismatch("init differs", len(names), compared, names, provisional=provisional)
    elif equal < compared:
        yield match("drawn alike", compared, compared - equal)
    else:
        yield match("init", compared) if compared else absent("no shared tensors")


def _take(
    left: list[dict[str, str]], key: Callable[[int, str], str | None]
) -> list[tuple[str, str]]:
    """Pair off and remove tensors with equal shapes and keys, namesakes first."""
    ours, theirs = (
        {name: (_shape(name), found) for name in sorted(left[side]) if (found := key(side, name))}
        for side in (0, 1)
    )
    pairs = [(name, name) for name in ours if theirs.get(name) == ours[name]]
    waiting = defaultdict(list)
    for name in theirs:
        if theirs[name] != ours.get(name):
            waiting[theirs[name]].append(name)
    for name in ours:
        if ours[name] != theirs.get(name) and waiting[ours[name]]:
            pairs.append((name, waiting[ours[name]].pop(0)))
    for one, other in pairs:
        del left[0][one], left[1][other]
    return pairs


def _renamed(left: list[dict[str, str]], *, everything: bool) -> list[tuple[str, str]]:
    """A wrapper adds to a tensor's name. If nothing else pairs, the same shapes are enough."""
    if everything and sorted(map(_shape, left[0])) == sorted(map(_shape, left[1])):
        return _take(left, lambda _, name: _shape(name))
    waiting = defaultdict(list)
    for name in sorted(left[1]):
        waiting[_shape(name)].append((name, _words(name)))
    pairs = []
    for name in sorted(left[0]):
        words, candidates = _words(name), waiting[_shape(name)]
        for index, (other, theirs) in enumerate(candidates):
            if words < theirs or theirs < words:
                pairs.append((name, other))
                del candidates[index]
                break
    return pairs


def _recipes(weights: Weights) -> dict[str, str]:
    return {one: recipe for recipe, digests in weights.drawn.items() for one in digests.split()}


def _alike(one: tuple[float, float] | None, other: tuple[float, float] | None, name: str) -> bool:
    """Whether two means and deviations could be those of samples from one distribution."""
    if one is None or other is None:
        return False
    error = _STANDARD_ERRORS / math.sqrt(math.prod(map(int, _shape(name).split("x"))))
    spread = math.hypot(one[1], other[1])
    return abs(one[0] - other[0]) <= error * spread and abs(math.log(one[1] / other[1])) <= error


def _by_name(pair: Pair) -> Finding:
    """Version 1."""
    one, other = pair.one.weights.initial, pair.other.weights.initial
    if one.keys() != other.keys() and sorted(one.values()) == sorted(other.values()):
        return match("init", len(one))
    shared, provisional = [name for name in one if name in other], pair.partial and not pair.shared
    if not shared and one and sorted(map(_shape, one)) == sorted(map(_shape, other)):
        return mismatch("renamed differ", len(one), provisional=provisional)
    if names := sorted(name.partition("[")[0] for name in shared if one[name] != other[name]):
        return mismatch("init differs", len(names), len(shared), names, provisional=provisional)
    return match("init", len(shared)) if shared else absent("no shared tensors")


def _shape(name: str) -> str:
    return name.rpartition("[")[2].partition("]")[0]


def _words(name: str) -> set[str]:
    """The parts of a name, with a mark for each that recurs."""
    parts = re.split(r"\.", name.partition("[")[0])
    return {f"{part} {parts[:index].count(part)}" for index, part in enumerate(parts)}
