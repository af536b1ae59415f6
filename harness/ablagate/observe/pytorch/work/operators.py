"""The operators behind a loss, read from its graph, which changes nothing in how they run."""

from __future__ import annotations

import re
from collections import Counter
from functools import cache
from typing import Any

from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.work.formulas import FORMULAS

_PLUMBING = re.compile(
    r"accumulate_grad|(unsafe_)?view|reshape.*|t|transpose|permute|expand|(un)?squeeze|clone|alias"
    r"|to_copy|as_strided|copy.*"
)
_NOT_SETTINGS = re.compile(r"sym|sizes|numel|type|layout|opt|^(dim|keepdim|max_[qk]|philox.*)$")
_MOST_KINDS = 48


def operators(loss: object) -> Counter[str]:
    """Each operator with its settings, as in `elu alpha=1 scale=1`, to how often it ran."""
    found: Counter[str] = Counter()
    for node in _nodes(loss):
        name, settings, has_operand = _layout(node.__class__)
        if name:
            for label, attribute in settings:
                if isinstance(value := getattr(node, attribute), (int, float, str, tuple)):
                    name += f" {label}={setting(value)}"
            if has_operand and (number := _operand(node)) is not None:
                name += f" by={setting(number)}"
            found[name] += 1
    if len(found) > _MOST_KINDS:  # Settings that differ from layer to layer.
        return Counter(name.partition(" ")[0] for name in found.elements())
    return found


def matrix_operators(loss: object) -> int:
    names = (_layout(node.__class__)[0] for node in _nodes(loss))
    return sum(name in FORMULAS or f"_{name}" in FORMULAS or name == "attention" for name in names)


def _nodes(loss: object) -> list[Any]:
    nodes = [node for node in (getattr(loss, "grad_fn", None),) if node is not None]
    seen = set(nodes)
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier is not None and earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return nodes


def setting(value: object) -> str:
    if isinstance(value, tuple):
        return "x".join(map(setting, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value).lower()


@cache
def _layout(kind: type) -> tuple[str, tuple[tuple[str, str], ...], bool]:
    """A node's name, its saved values that are no tensors, and whether it may hold a factor."""
    words = re.sub(r"Backward\d*$", "", kind.__name__)
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", words).lower().removeprefix("native_")
    names = [one.removeprefix("_saved_") for one in dir(kind) if one.startswith("_saved_")]
    settings = tuple(
        (one, f"_saved_{one}")
        for one in names
        if not hasattr(kind, f"_raw_saved_{one}") and not _NOT_SETTINGS.search(one)
    )
    name = "attention" if name.startswith("scaled_dot_product") else name
    return "" if _PLUMBING.fullmatch(name) else name, settings, hasattr(kind, "_raw_saved_other")


def _operand(node: Any) -> object:
    """The plain number by which a node multiplied or divided, if it can be read harmlessly."""
    tensor = private.saved(node, "other")
    if tensor is None or tensor.ndim or not tensor.is_cpu or tensor.requires_grad:
        return None
    return tensor.item()
