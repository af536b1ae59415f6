"""When two labels are the same: by what they say, whatever type a file or a trial gave them."""

import math

import numpy as np

from ablagate.study.language.expression import Scalar


def plain(value: Scalar) -> Scalar:
    """`value` as a person would write it: 5.0 is 5, NaN is empty, and a float32's 0.1 is 0.1."""
    if not isinstance(value, float):
        return value
    if not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if value.is_integer():
        return int(value)
    single = np.float32(value)
    widened = float(single) == value and len(repr(value)) > 15
    return float(str(single)) if widened else value


def spelling(value: Scalar) -> str | None:
    """Equal for labels that are the same: 5, 5.0 and "5"; true, 1 and "true"."""
    if (value := plain(value)) is None:
        return None
    text = str(value)
    return {"true": "1", "false": "0"}.get(text.lower(), text)
