"""Which arms a study sets against each other, and how they differ."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ablagate.study.expression import Term, directions
from ablagate.study.plan import Arm, Gate, Study

ENTRY_POINT = "(entry point)"

Contrast = tuple[tuple[str, tuple[str, ...]], ...]
"""Each key in which two arms differ, with those of its values that are text. Sorted."""
Settings = dict[str, list[Any]]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_OPTION = re.compile(r"(?:--?|\+*(?=[\w.]+=))([A-Za-z][\w.-]*)(?:=(.*))?", re.DOTALL)


def opposed(gate: Gate) -> Iterator[tuple[Term, Term]]:
    """The pairs of terms that `gate` compares: in `a - max(b, c)`, not b with c."""
    for (one, direction), (other, other_direction) in itertools.combinations(
        directions(gate.claim).items(), 2
    ):
        if (one.arm, one.at) != (other.arm, other.at) and direction * other_direction <= 0:
            yield one, other


def contrasts(study: Study, gate: Gate) -> dict[Contrast, int]:
    """The contrasts that `gate` tests, each with its rank.

    Rank 0 is between matched arms, 1 involves an intervention, 2 a reference or a step, and 3 is
    an arm against a constant, whose contrast is all its settings.
    """
    found: dict[Contrast, int] = {}
    for pair in opposed(gate):
        arms = [study.arms[term.arm] for term in pair]
        rank = max(2 if arm.role in ("reference", "step") else bool(arm.parent) for arm in arms)
        one, other = (_settings(arm, term) for arm, term in zip(arms, pair, strict=True))
        contrast = tuple(
            (key, _texts(key, one.get(key, []) + other.get(key, [])))
            for key in sorted(one.keys() | other.keys())
            if json.dumps(one.get(key)) != json.dumps(other.get(key))
        )
        found[contrast] = min(int(rank), found.get(contrast, rank))
    if not found:
        for term in directions(gate.claim):
            settings = _settings(study.arms[term.arm], term)
            found[tuple((key, _texts(key, settings[key])) for key in sorted(settings))] = 3
    return found


def ranked(study: Study) -> dict[Contrast, int]:
    """Every contrast that the study's gates test, with its lowest rank."""
    found = [pair for gate in study.gates for pair in contrasts(study, gate).items()]
    return dict(sorted(found, key=lambda pair: -pair[1]))


def main(ranks: Mapping[Contrast, int]) -> set[Contrast]:
    """What a study is about. Those of higher rank, such as a shuffle, recur across mechanisms."""
    lowest = min(ranks.values())
    return {contrast for contrast, rank in ranks.items() if rank == lowest}


def contains(whole: Contrast, part: Contrast) -> bool:
    """Whether `whole` has every difference of `part`, which has some."""
    texts = dict(whole)
    return bool(part) and all(key in texts and {*some} <= {*texts[key]} for key, some in part)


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


def _settings(arm: Arm, term: Term) -> Settings:
    """Each key to the values that it may have in the trials and labels that `term` reads."""
    settings: Settings = {key: [value] for key, value in flattened(arm.config)}
    settings |= {key: list(values) for key, values in arm.sweep.items()}
    settings |= {key: [value] for key, value in term.at}
    # `--drop-rate 0.5` written into a command is the same setting as `drop_rate: 0.5`.
    return {key.replace("-", "_"): values for key, values in (_entry(arm) | settings).items()}


def _entry(arm: Arm) -> Settings:
    """A command's own options by name, and the rest of the entry point word by word."""
    found: Settings = {ENTRY_POINT: [arm.run] if arm.run else []}
    values = found[ENTRY_POINT]
    for index, word in enumerate(arm.command or ()):
        if index and (option := _OPTION.fullmatch(word)):
            values = found.setdefault(option[1], [])
            values += [option[2]] if option[2] else []
        elif word.endswith((".py", ".sh")):
            values = found[ENTRY_POINT]
            values.append(word)
        elif word != "{flags}":
            values.append(word)
    return found


def _texts(key: str, values: list[Any]) -> tuple[str, ...]:
    """Those that are text. The names of files and modules are left out of an entry point."""
    flat = (each for value in values for each in (value if isinstance(value, list) else [value]))
    texts = {each for each in flat if isinstance(each, str) and not _NUMBER.fullmatch(each)}
    if key == ENTRY_POINT:
        texts = {text.rpartition(":")[2] for text in texts if not text.endswith((".py", ".sh"))}
    return tuple(sorted(texts))
