"""Values along a run, point by point in the order in which they were written.

Nothing is sorted, merged or left out here: what a repeated step or a NaN means is for judging.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from ablagate.evidence.arrays import from_numpy, to_numpy

SCHEMA = pa.schema({"step": pa.float64(), "value": pa.float64()})
Curve: TypeAlias = pa.Table
"""At least one row of SCHEMA. A series that came without steps has that column empty."""


def curve(steps: ArrayLike | None, values: ArrayLike) -> Curve:
    points = from_numpy(np.asarray(values, float))
    if steps is None:
        return pa.table([pa.nulls(len(points), pa.float64()), points], schema=SCHEMA)
    return pa.table([from_numpy(np.asarray(steps, float)), points], schema=SCHEMA)


def joined(parts: Iterable[tuple[int, str, ArrayLike, ArrayLike]]) -> dict[str, Curve]:
    """From pieces of rank, name, steps and values. Of one name, the lowest rank's stand."""
    ranks: dict[str, dict[int, list[Curve]]] = {}
    for rank, name, steps, values in parts:
        ranks.setdefault(name, {}).setdefault(rank, []).append(curve(steps, values))
    return {
        name: pa.concat_tables(pieces[min(pieces)]).combine_chunks()
        for name, pieces in sorted(ranks.items())
    }


def digest(curves: Mapping[str, Curve]) -> bytes:
    """Equal for bit-identical curves, and empty for none."""
    return b"".join(
        hashlib.sha256(name.encode() + to_numpy(column).tobytes()).digest()
        for name in sorted(curves)
        for column in curves[name].columns
    )
