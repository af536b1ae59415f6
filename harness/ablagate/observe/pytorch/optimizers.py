"""The class and settings of the optimizers at every update.

A step only checks whether the settings have changed, and copies them if so. They are put into
words later, many updates at a time.
"""

from __future__ import annotations

import inspect
import itertools
import math
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ablagate.evidence.series import Note, Recorder, Series
from ablagate.observe.digests import digest_text
from ablagate.observe.pytorch.tensors import size

_IMMUTABLE = (float, int, bool, str, type(None))
_PLATEAU = (
    *("mode", "factor", "patience", "threshold", "threshold_mode"),
    *("cooldown", "eps", "min_lrs", "last_epoch"),
)
_MASK = 2**64 - 1
_LONGEST_TEXT = 80
_MOST_GROUPS = 8
"""In a note. The digest covers every group."""

_Groups = list[dict[str, Any]]
Clip = tuple[str, object] | None


@dataclass(eq=False)
class Settings:
    """What is known of one optimizer."""

    kind: str
    names: frozenset[str]
    """The keys of a group that are settings."""
    attributes: dict[str, str]
    """The arguments of its constructor that it keeps as attributes, to their names there."""
    groups: _Groups | None = None
    """A copy of its groups, or None if they must be read anew."""
    shown: _Groups = field(default_factory=list)
    """That copy, with what can change in place read out and a reactive schedule taken out."""
    tensors: int = 0
    stepped_at: int = 0
    first_update: int = 0
    """An optimizer that is made anew in mid-run has lost its state."""
    clip: Clip = None
    outside: dict[str, str] = field(default_factory=dict)
    """Settings that are in no group: those attributes, and a reactive schedule's."""
    lowered: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By group: the rate that a reactive schedule set, and the rate without that schedule."""
    spelled: _Groups = field(default_factory=list)
    texts: dict[tuple[int, str], tuple[str, int]] = field(default_factory=dict)
    digest: int = 0
    changed: set[str] = field(default_factory=set)
    """The names of the settings that were put into other words since this was last cleared."""

    def read(self, optimizer: Optimizer, *, may_wait: bool) -> None:
        """Reading a rate that lies on an accelerator waits for it, so only a sample does."""
        before = self.shown
        self.groups = self.shown = list(map(dict, optimizer.param_groups))
        for index, group in enumerate(self.shown):
            for name in self.names.intersection(group):
                value = group[name]
                if type(value) not in _IMMUTABLE and not _is_immutable(value):
                    self.groups = None
                    waits = isinstance(value, torch.Tensor) and not value.is_cpu and not may_wait
                    group[name] = before[index][name] if waits and before[index:] else _text(value)
        for name, attribute in self.attributes.items():
            self.outside[name] = _text(getattr(optimizer, attribute, None))
        if self.outside:
            self.shown = list(map(dict, self.shown))
            self.shown[0] |= self.outside
            for index, (actual, nominal) in self.lowered.items():
                if _text(self.shown[index]["lr"]) == _text(actual):
                    self.shown[index]["lr"] = nominal

    def spell(self, update: int, groups: _Groups, clip: Clip) -> int:
        """Put the settings into words where they differ from the last, and return their digest."""
        if not self.first_update or clip != self.clip:
            self.first_update, self.clip = self.first_update or update, clip
            self._put(0, "began at update", str(self.first_update))
            self._put(0, "gradient clipping", f"{clip[0]} {_text(clip[1])}" if clip else "none")
        if groups is not self.spelled:
            for index, (group, old) in enumerate(itertools.zip_longest(groups, self.spelled)):
                for name, value in (group or {}).items():
                    fresh = not old or old.get(name, ...) is not value
                    if fresh and (name in self.names or name in self.outside):
                        self._put(index, name, _text(value))
            self.spelled = groups
        return self.digest

    def _put(self, index: int, name: str, text: str) -> None:
        part = digest_text(f"{index} {name} {text}")
        self.digest += part - self.texts.get((index, name), ("", 0))[1]
        self.texts[index, name] = text, part
        self.changed.add(name)

    def note(self) -> Note:
        texts = {
            f"group {index + 1} {name}" if index else name: text
            for (index, name), (text, _) in self.texts.items()
            if index < _MOST_GROUPS
        }
        return {"class": self.kind, **texts}


class OptimizerLog:
    def __init__(self) -> None:
        self.groups: list[int] = []
        self.known: dict[int, Settings] = {}
        self.due: list[tuple[int, Settings, _Groups, Clip]] = []
        """Each step's update, optimizer, settings and clipping. Several may step in one update."""
        self.clip: Clip = None
        """How gradients were clipped since the latest step."""
        self.members = 0
        self._series = Recorder()
        self._stepped: list[Settings] = []
        self._each: dict[str, Recorder] = {}

    def meet(self, optimizer: Optimizer) -> Settings:
        if id(optimizer) not in self.known:
            names = frozenset(optimizer.defaults or optimizer.param_groups[0]) - {"params"}
            kind = type(optimizer).__name__
            attributes = _attributes(optimizer, names)
            self.known[id(optimizer)] = Settings(kind, names, attributes, digest=digest_text(kind))
            weakref.finalize(optimizer, self.known.pop, id(optimizer)).atexit = False
        return self.known[id(optimizer)]

    def clipped(self, how: str, limit: object) -> None:
        """An infinite limit only measures the norm. One that is a tensor follows the gradients."""
        if not isinstance(limit, (int, float)):
            self.clip = (how, "adaptive")
        elif limit != math.inf:
            self.clip = (how, limit)

    def note_groups(self, optimizer: Optimizer, name: Callable[[torch.Tensor], str]) -> None:
        if len(self.groups) < 4 * _MOST_GROUPS:
            groups = optimizer.param_groups[:_MOST_GROUPS]
            self.groups += [sum(map(size, group["params"])) for group in groups]
            names = [sorted(map(name, group["params"])) for group in optimizer.param_groups]
            self.members = digest_text(f"{self.members} {names}")

    def plateau(self, schedule: ReduceLROnPlateau, rates: list[float]) -> None:
        """Let a reactive schedule's own settings stand for what it did to `rates`."""
        settings = self.meet(schedule.optimizer)
        settings.outside |= {f"plateau {name}": _text(getattr(schedule, name)) for name in _PLATEAU}
        settings.groups = None
        for index, group in enumerate(schedule.optimizer.param_groups):
            actual, nominal = settings.lowered.get(index, (None, 0.0))
            before = nominal if rates[index] == actual else rates[index]
            settings.lowered[index] = (float(group["lr"]), before)

    def record(self) -> None:
        """Call between updates only."""
        stepped: list[Settings] = []

        def describe(_: int) -> Note:
            return {
                f"optimizer {index + 1} {name}" if index else name: text
                for index, settings in enumerate(stepped[:_MOST_GROUPS])
                for name, text in settings.note().items()
            }

        for _, steps in itertools.groupby(self.due, key=lambda step: step[0]):
            digest = 0
            stepped.clear()
            for update, settings, groups, clip in steps:
                digest = (digest * 31 + settings.spell(update, groups, clip)) & _MASK
                stepped.append(settings)
            self._series.add(digest, describe)
            if stepped != self._stepped or stepped[0].changed or stepped[1:]:
                self._record_each(stepped)
        self.due.clear()

    def finish(self) -> tuple[Series, dict[str, str | Series]]:
        """All the settings together, and each by itself."""
        self.record()
        each: dict[str, str | Series] = {}
        for name, recorder in self._each.items():
            recorder.length = self._series.length
            series = recorder.series()
            constant = len(series.runs) == 1
            each[name] = next(iter(series.notes.values())).get(name, "") if constant else series
        return self._series.series(), each

    def _record_each(self, stepped: list[Settings]) -> None:
        names = {name for settings in stepped for name in settings.changed}
        if stepped != self._stepped:
            names |= {"class", *self._each}
        for name in names:
            values = [one.kind for one in stepped] if name == "class" else _values(stepped, name)
            text = ", ".join(values) if len({*values}) > 1 else "".join(values[:1])
            if len(text) > _LONGEST_TEXT:
                text = f"{text[:_LONGEST_TEXT]}... ({digest_text(text) >> 32:08x})"
            recorder = self._each.setdefault(name, Recorder())
            recorder.length = self._series.length - 1
            recorder.add(digest_text(text), lambda _: {name: text})  # noqa: B023
        for settings in stepped:
            settings.changed.clear()
        self._stepped = stepped.copy()


def _attributes(optimizer: Optimizer, in_groups: frozenset[str]) -> dict[str, str]:
    held = vars(optimizer)
    return {
        name: attribute
        for name in inspect.signature(type(optimizer).__init__).parameters.keys() - in_groups
        for attribute in (f"_{name}", name)
        if attribute in held and _is_immutable(held[attribute]) and not callable(held[attribute])
    }


def _values(stepped: list[Settings], name: str) -> list[str]:
    """A setting in each group that has it."""
    places = ((one, (index, name)) for one in stepped for index in range(len(one.spelled)))
    return [one.texts[place][0] for one, place in places if place in one.texts]


def _is_immutable(value: object) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return isinstance(value, _IMMUTABLE) or callable(value)


def _text(value: Any) -> str:
    """A setting in words, in which 0 and 0.0, or 0.3 and 0.1 * 3, are the same."""
    if isinstance(value, float) or type(value) is int:
        return f"{value:.12g}"
    if isinstance(value, (tuple, list)):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, (*_IMMUTABLE, torch.dtype)):
        return str(value) or "''"
    if hasattr(value, "tolist"):
        return _text(value.tolist())
    return str(getattr(value, "__name__", type(value).__name__))
