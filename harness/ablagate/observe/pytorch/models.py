"""What is remembered of each module that is called at top level, for as long as it lives."""

from __future__ import annotations

import weakref
from dataclasses import dataclass

from torch import nn

from ablagate.observe.pytorch.calls import Formats, formats_of
from ablagate.observe.pytorch.private import count_edits
from ablagate.observe.pytorch.tensors import size
from ablagate.observe.pytorch.weights import Weight, WeightLog, unwrap


@dataclass(eq=False)
class Model:
    module: weakref.ref[nn.Module]
    formats: Formats
    weights: list[Weight]
    editable: list[nn.Parameter]
    """Its parameters that count their edits."""
    edits: int = 0
    trained: bool = False
    checked_at: int = -1
    """The value of `Models.optimized` when `trained` was last found false."""


class Models:
    def __init__(self, weights: WeightLog) -> None:
        self.known: dict[int, Model] = {}
        self.met: set[int] = set()
        """The ids of the first few."""
        self.optimized = 0
        """How often an optimizer has been seen to take on parameters."""
        self._weights = weights
        self._trained: list[tuple[type, list[int]]] = []
        """The builds of the trained models, which outlive them."""

    def meet(self, module: nn.Module) -> Model | None:
        """None for a module without parameters, such as a loss."""
        if not (formats := formats_of(module.parameters())):
            return None
        self._weights.adopt([module])
        key = id(module)
        if len(self.met) < 4:
            self.met.add(key)
        editable = [one for one in module.parameters() if size(one) and not one.is_inference()]

        def freed(_: object) -> None:
            self.known.pop(key, None)
            editable.clear()  # The log of scoring holds a `Model` for longer.

        reference = weakref.ref(module, freed)
        model = self.known[key] = Model(reference, formats, self._weights.of(module), editable)
        return model

    def forget(self, *_: object, **__: object) -> None:
        """Some module was altered, so each is looked at anew when it is next called."""
        self.known.clear()

    def look_for_edits(self, model: Model | None) -> None:
        """At every call, while nothing is trained."""
        edits = sum(map(count_edits, model.editable)) if model else -1
        if not model or edits != model.edits or self._weights.aliases.held:
            self._weights.read_edited()
        if model:
            model.edits = edits

    def is_trained(self, model: Model | None) -> bool:
        """Whether a model, or one that it is a copy of, is being trained. None is compiled code."""
        if model is None or (module := model.module()) is None:
            return self.optimized > 0
        if not model.trained and model.checked_at != self.optimized:
            model.checked_at = self.optimized
            kind, sizes = type(unwrap(module)), _sizes(module)
            others = (other for other in self._weights.modules.values() if type(other) is kind)
            alike = [other for other in list(others) if _sizes(other) == sizes]
            model.trained = (kind, sizes) in self._trained
            if not model.trained and any(map(self._weights.is_optimized, [module, *alike])):
                model.trained = True
                self._trained.append((kind, sizes))
        return model.trained


def _sizes(module: nn.Module) -> list[int]:
    return [size(parameter) for parameter in module.parameters()]
