"""Keeps what models draw from moving the random numbers that the script draws.

torch's CPU generator has two states here. One is in place while a model is called or its weights
are drawn, and the other at all other times. When the first module is made after a seed was set,
the models keep the stream and the script moves to a new one. So weights begin as they would
unobserved, and dropout or one more layer shifts no batch.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from threading import get_ident, main_thread
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, default_generator, nn

from ablagate.observe.digests import digest_text
from ablagate.observe.patches import Patches
from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.tensors import digest_weight
from ablagate.observe.seeding import generator

_SEED_BYTES = 8
"""A generator's state begins with the seed that `torch.initial_seed` reports."""
_FRAMES = 16
_MOST_DRAWS = 1 << 16
_get_state, _set_state = default_generator.get_state, default_generator.set_state


class Streams:
    def __init__(self) -> None:
        self.inside = False
        """Whether the models' state is in place."""
        self.thread = main_thread().ident
        """A swap on any other would race with this one's draws."""
        self.noise: WeakSet[torch.UntypedStorage] = WeakSet()
        """What the script drew itself."""
        self.recipes: dict[str, str] = {}
        """The digest of each draw of weights, to its distribution."""
        self.shapes: set[torch.Size] = set()
        self.digest = 0
        """Of all those draws, in order."""
        self._weights: WeakSet[torch.UntypedStorage] = WeakSet()
        self.seeded()

    def seeded(self) -> None:
        if not self.inside:
            self._other = generator(torch.initial_seed(), "models").get_state()
            self._whole = True

    def split(self) -> None:
        """A module is being made."""
        if self._whole and not self.inside and get_ident() == self.thread:
            self._whole, self._other = False, _get_state()
            state = generator(0, digest_weight(self._other)).get_state()
            state[:_SEED_BYTES] = self._other[:_SEED_BYTES]
            _set_state(state)

    def swap(self) -> None:
        state, self._other, self.inside = self._other, _get_state(), not self.inside
        _set_state(state)

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self.inside or get_ident() != self.thread:
            return function(*args, **kwargs)
        self.swap()
        try:
            return function(*args, **kwargs)
        finally:
            self.swap()

    def registered(self, module: nn.Module, name: str, parameter: Tensor | None) -> None:
        if type(parameter) is nn.Parameter and private.has_storage(parameter):
            self._weights.add(parameter.untyped_storage())

    def draw(self, fill: Callable[[], Any], tensor: Tensor, recipe: str) -> Any:
        """`fill` is `uniform_` or `normal_`, which `rand` and `randn` also end in."""
        if not private.has_storage(tensor):
            return fill()
        storage = tensor.untyped_storage()
        if storage not in self._weights and (self.inside or not _initialising()):
            if not self.inside:
                self.noise.add(storage)
            return fill()
        self.split()
        result = self.run(fill)
        if len(self.recipes) > _MOST_DRAWS:
            return result
        # Without its recipe, a tensor only has to be equal in both arms.
        with contextlib.suppress(Exception):
            self.recipes[digest := digest_weight(tensor)] = recipe
            self.shapes.add(tensor.shape)
            self.digest = digest_text(f"{self.digest} {digest}")
        return result

    def install(self, patches: Patches) -> None:
        """A saved state stands for both, so checkpointing and `fork_rng` still repeat a model."""
        get_state, set_state = torch.get_rng_state, torch.set_rng_state

        @uncompiled
        @functools.wraps(get_state)
        def get_both() -> Tensor:
            state = get_state()
            state.ablagate = (self._other, self.inside, self._whole)  # type: ignore[attr-defined]
            return state

        @uncompiled
        @functools.wraps(set_state)
        def set_both(new_state: Tensor) -> None:
            set_state(new_state)
            if both := getattr(new_state, "ablagate", None):
                other, self.inside, self._whole = both
                self._other = other.cpu()
            elif not self.inside:  # A copy. What the models draw must still follow from it.
                self._other = generator(1, digest_weight(new_state)).get_state()

        for module in (torch, torch.random):
            patches.replace(module, "get_rng_state", get_both)
            patches.replace(module, "set_rng_state", set_both)


def _initialising() -> bool:
    """Whether `torch.nn.init` or a module's constructor is running."""
    frame: Any = sys._getframe(1)
    for _ in range(_FRAMES):
        if (frame := frame.f_back) is None:
            break
        if frame.f_globals is vars(nn.init):
            return True
        if frame.f_code.co_name == "__init__" and isinstance(frame.f_locals.get("self"), nn.Module):
            return True
    return False
