"""Which arms a study sets against each other, and how they differ."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from ablagate.study.language.expression import Point, Term, directions
from ablagate.study.plan import Arm, Gate, Study, TrialKey
from ablagate.study.reads import base_terms, column_names, metric_of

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


class Comparison:
    """Two arms that a gate sets against each other, or one that it sets against a constant."""

    def __init__(self, study: Study, gate: Gate, terms: list[Term]) -> None:
        self.gate, self._study, self._terms = gate.name, study, terms
        self._arms = arms = [study.arms[term.arm] for term in terms]
        self._sides = sides = [_settings(study.arms[term.arm], term.at) for term in terms]
        for arm, side in zip(arms, sides, strict=True):
            if change := study.changes.get(arm.name):
                side |= {f"the code of {name}": [*edits] for name, edits in change.edits.items()}
        one, other = sides[0], sides[1] if sides[1:] else {}
        self.contrast: Contrast = tuple(
            (key, _texts(key, one.get(key, []) + other.get(key, [])))
            for key in sorted(one.keys() | other.keys())
            if repr(one.get(key)) != repr(other.get(key))  # 1 is not 1.0, nor true
        )
        ranks = (2 if arm.role in ("reference", "step") else int(bool(arm.parent)) for arm in arms)
        self.rank = max(ranks) if other else 3
        """0 between matched arms, 1 with an intervention, 2 with a reference or a step, 3 alone."""

    def repeats(self, other: "Comparison") -> bool:
        """Whether the two differ only in numbers."""
        same = self.contrast == other.contrast and self._setting == other._setting
        return same and not self._columns.isdisjoint(other._columns)

    @cached_property
    def _setting(self) -> set[tuple[str, str]]:
        """Whatever else is set in the arms and their prerequisites, and is no number."""
        trials = self._study.with_prerequisites(TrialKey(arm.name, (), 0) for arm in self._arms)
        used = [self._study.arms[key.arm] for key in trials]
        return {("inputs", path) for arm in used for path in arm.inputs} | {
            (key, text)
            for side in (*self._sides, *(_settings(a, ()) for a in used if a not in self._arms))
            for key, all_ in side.items()
            for text in (*_texts(key, all_), *(str(v) for v in all_ or [True] if type(v) is bool))
        }

    @cached_property
    def _columns(self) -> set[str]:
        bases = (base for term in self._terms for base in base_terms(self._study, term))
        return {name for base in bases for name in column_names(metric_of(self._study, base))}


def comparisons(study: Study, gates: Iterable[Gate]) -> list[Comparison]:
    return [
        Comparison(study, gate, terms)
        for gate in gates
        for terms in [*map(list, opposed(gate))] or [[term] for term in directions(gate.claim)]
    ]


def main(found: Iterable[Comparison]) -> set[Contrast]:
    """What a study is about. Those of higher rank, such as a shuffle, recur across mechanisms."""
    ranks = sorted((each.rank, each.contrast) for each in found)
    return {contrast for rank, contrast in ranks if rank == ranks[0][0]}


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


def _settings(arm: Arm, at: Point) -> Settings:
    """Each key to the values that it may have in the trials and labels that `at` picks."""
    settings: Settings = {key: [value] for key, value in flattened(arm.config)}
    settings |= {key: list(values) for key, values in arm.sweep.items()}
    settings |= {arm.match.by: list(arm.match.within)} if arm.match else {}
    settings |= {key: [value] for key, value in at}
    settings |= {f"${name}": [value] for name, value in arm.env.items()}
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
