"""Turn what a trial passes to `t.record` and `t.log` into plain Python values.

Values are copied at once, so a buffer that the trial reuses cannot change what it recorded, and a
bad value raises at the line that recorded it.
"""

import math
import numbers
import struct
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

Columns = dict[str, list[Any]]

_PLAIN = frozenset({bool, int, float, str, type(None)})


@dataclass
class Rows:
    groups: dict[tuple[str, ...], Columns] = field(default_factory=dict)
    """The rows of calls that named the same columns."""
    narrow: set[str] = field(default_factory=set)
    """Columns that came as numbers of 32 bits or fewer."""
    kinds: set[tuple[str, type]] = field(default_factory=set)
    """Each column with each type that it has held."""

    def add(self, given: dict[str, Any]) -> None:
        """Add all of one call's rows, or none."""
        size = None
        for name, value in given.items():
            if (name, type(value)) not in self.kinds:
                given[name] = value = self._checked(name, value)
                if type(value) is list:
                    if size is not None and len(value) != size:
                        sizes = {k: len(v) for k, v in given.items() if type(v) is list}
                        raise ValueError(f"t.record: the columns differ in length: {sizes}.")
                    size = len(value)
        if size == 0:
            return
        names = tuple(given)
        group = self.groups.get(names)
        if group is None:
            group = self.groups[names] = {name: [] for name in names}
        for name, value in given.items():
            if size is None:
                group[name].append(value)
            else:
                group[name] += value if type(value) is list else [value] * size

    def _checked(self, name: str, value: Any) -> Any:
        """One plain value, or a flat list of them."""
        value = self._plain(name, value)
        types = set(map(type, value)) if type(value) is list else {type(value)}
        if not types <= _PLAIN:
            value = [_single(f"t.record: `{name}`", self._plain(name, each)) for each in value]
            types = set(map(type, value))
        if name == "item" and type(None) in types:
            raise ValueError("t.record: an `item` is None. Give each a number or a name.")
        for kind in types:
            if (name, kind) not in self.kinds:
                held = {kind, *(other for column, other in self.kinds if column == name)}
                if str in held and held & {bool, int, float}:
                    raise TypeError(f"t.record: `{name}` holds both text and numbers.")
                self.kinds.add((name, kind))
        return value

    def _plain(self, name: str, value: Any) -> Any:
        if _is_narrow(value):
            self.narrow.add(name)
        return _plain(f"t.record: `{name}`", value)


def logged(name: str, value: Any) -> float:
    """A 32-bit float becomes the decimal that it prints as, so that 0.35 - 0.30 is a tie."""
    what = f"t.log: `{name}`"
    plain = _plain(what, value)
    if type(plain) is list and len(plain) != 1:
        raise TypeError(f"{what} has {len(plain)} values. Use t.record for per-item results.")
    number = _single(what, plain)
    if number is None or type(number) is str:
        raise TypeError(f"{what} is {number!r}, not a number.")
    if type(number) is float and _is_narrow(value) and math.isfinite(number):
        for digits in range(1, 10):
            short = float(f"{number:.{digits}g}")
            if struct.pack("f", short) == struct.pack("f", number):
                return short
    return float(number)


def _is_narrow(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "itemsize", 8) <= 4


def _plain(what: str, value: Any) -> Any:
    """A plain value or a list, whose elements may be anything."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif hasattr(value, "to_pylist"):
        value = value.to_pylist()
    if type(value) in _PLAIN or type(value) is list:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, Iterable) and not isinstance(value, Mapping | Set | bytes):
        return list(value)
    raise TypeError(f"{what} is a {type(value).__name__}. Use numbers, booleans or text.")


def _single(what: str, value: Any) -> Any:
    while type(value) is list:
        if len(value) != 1:
            raise ValueError(f"{what} has {len(value)} values for one item. Reduce or flatten it.")
        value = _plain(what, value[0])
    return value
