"""What `t.track` has been given, at 16 bytes a point."""

import math
from array import array
from dataclasses import dataclass, field
from typing import Any

from ablagate.runtime.recording import logged


@dataclass
class Tracked:
    points: dict[str, tuple["array[float]", "array[float]"]] = field(default_factory=dict)
    """Each name's steps and values."""

    def add(self, step: Any, values: dict[str, Any]) -> None:
        try:
            at, numbers = logged("step", step), [logged(*pair) for pair in values.items()]
        except (TypeError, ValueError) as error:
            raise type(error)(str(error).replace("t.log", "t.track", 1)) from None
        if not math.isfinite(at):
            raise ValueError(f"t.track: the step is {at}.")
        for name, number in zip(values, numbers, strict=True):
            if name not in self.points:
                self.points[name] = array("d"), array("d")
            self.points[name][0].append(at)
            self.points[name][1].append(number)
