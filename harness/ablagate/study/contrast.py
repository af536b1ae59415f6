"""Which arms a study sets against each other, and how they differ."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ablagate.study.expression import Term, leanings
from ablagate.study.plan import Arm, Gate, Study

ENTRY_POINT = "(entry point)"

Contrast = tuple[tuple[str, tuple[str, ...]], ...]
"""Each key in which two arms differ, with those of its values that are text. Sorted."""

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def opposed(gate: Gate) -> Iterator[tuple[Term, Term]]:
    """The pairs of terms that `gate` compares: in `a - max(b, c)`, not b with c."""
    for (one, lean), (other, other_lean) in itertools.combinations(leanings(gate.claim).items(), 2):
        if (one.arm, one.at) != (other.arm, other.at) and lean * other_lean <= 0:
            yield one, other


def contrasts(study: Study, gate: Gate) -> dict[Contrast, int]:
    """The contrasts that `gate` tests, each with its rank.

    Rank 0 is between matched arms, 1 involves an intervention, 2 a reference or a step, and 3 is
    an arm against a constant, whose contrast is its own text settings. A study is about its
    contrasts of lowest rank: the others, such as a shuffle, recur across unrelated mechanisms.
    """
    found: dict[Contrast, int] = {}
    for pair in opposed(gate):
        arms = [study.arms[term.arm] for term in pair]
        rank = max(2 if arm.role in ("reference", "step") else bool(arm.parent) for arm in arms)
        one, other = (_settings(arm, term) for arm, term in zip(arms, pair, strict=True))
        differing = {
            key: _texts(one.get(key, []) + other.get(key, []))
            for key in one.keys() | other.keys()
            if json.dumps(one.get(key)) != json.dumps(other.get(key))
        }
        if entry := _entry_difference(*arms):
            differing[ENTRY_POINT] = entry
        contrast = tuple(sorted(differing.items()))
        found[contrast] = min(int(rank), found.get(contrast, rank))
    if not found:
        for term in leanings(gate.claim):
            settings = _settings(study.arms[term.arm], term)
            named = ((key, _texts(values)) for key, values in settings.items())
            found[tuple(sorted(pair for pair in named if pair[1]))] = 3
    return found


def describe(contrast: Contrast) -> str:
    """`dropout, variant (base, gated)`."""
    parts = (f"{key} ({', '.join(texts)})" if texts else key for key, texts in contrast)
    return ", ".join(parts) or "no config key"


def flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of a nested config, under its dotted key."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _settings(arm: Arm, term: Term) -> dict[str, list[Any]]:
    """Each key to the values that it may have in the trials and labels that `term` reads."""
    fixed = {key: [value] for key, value in (*flattened(arm.config), *term.at)}
    return fixed | {key: list(arm.sweep[key]) for key in arm.sweep.keys() - dict(term.at).keys()}


def _texts(values: list[Any]) -> tuple[str, ...]:
    flat = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return tuple(sorted({v for v in flat if isinstance(v, str) and not _NUMBER.fullmatch(v)}))


def _entry_difference(one: Arm, other: Arm) -> tuple[str, ...]:
    """The words in which two entry points differ, without numbers or the names of files."""
    if (one.run, one.command) == (other.run, other.command):
        return ()
    words: list[set[str]] = []
    for arm in (one, other):
        parts = arm.command or [(arm.run or "").rpartition(":")[2]]
        words.append({word for part in parts for word in part.split("=")})
    differing = [word for word in words[0] ^ words[1] if not word.endswith((".py", ".sh"))]
    # The flag before a differing value says what differs: `--dropout 0.5` against `--dropout 0`.
    flags = [
        flag
        for arm in (one, other)
        for flag, value in itertools.pairwise("=".join(arm.command or ()).split("="))
        if value in differing and flag.startswith("-") and _NUMBER.fullmatch(value)
    ]
    return _texts(differing + flags) or ("its file",)
