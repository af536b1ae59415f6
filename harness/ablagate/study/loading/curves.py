"""The keys of a metric that reads a curve."""

import math
import re

from pydantic import Field

from ablagate.study.curves import CurveValue, Take
from ablagate.study.loading.document import Document, KeyPath
from ablagate.study.loading.values import Spec, Text

_TARGET = re.compile(r"\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


class CurveSpec(Spec):
    curve: Text | None = Field(None, description="The curve to take one number from.")
    take: Take | None = Field(None, description="Which number; by default the last.")
    at: float | None = Field(None, allow_inf_nan=False, description="Its value at this step.")
    reach: Text | None = Field(None, description="The first step at which it is, say, '<= 3.28'.")
    window: int = Field(1, ge=1, description="Average each point with those before: this many.")


def build_curve(doc: Document, path: KeyPath, spec: CurveSpec) -> CurveValue | None:
    given = spec.model_fields_set
    if spec.curve is None:
        if stray := sorted(given & {*CurveSpec.keys()}):
            fix = "For example: {curve: loss, take: last, window: 20}."
            raise doc.error((*path, stray[0]), f"`{stray[0]}` goes with `curve`.", fix)
        return None
    if len(ways := sorted(given & {"take", "at", "reach"})) > 1:
        message = f"Both `{ways[0]}` and `{ways[1]}` are set."
        raise doc.error((*path, ways[1]), message, "Keep one, or write two metrics.")
    if stray := sorted(given & {"macro", "where", "cluster"}):
        fix = "To read only some rows of a log, set `where` in `results` or `table`."
        raise doc.error((*path, stray[0]), f"A curve has no items, so no `{stray[0]}`.", fix)
    if spec.take in ("mean", "area") and spec.window > 1:
        fix = "For the mean of the last points, write `take: last`."
        raise doc.error((*path, "window"), f"`{spec.take}` reads the whole curve.", fix)
    reach = None
    if spec.reach:
        target = _TARGET.fullmatch(spec.reach)
        if not target or not math.isfinite(float(target[2])):
            fix = 'Write a comparison and a number, in quotes: reach: "<= 3.28".'
            raise doc.error((*path, "reach"), f"`{spec.reach:.60}` is not a target.", fix)
        if "unit" in given:
            message = "`reach` gives a step, which has no `unit`."
            raise doc.error((*path, "unit"), message, "Write the target as the curve has it.")
        reach = f"{target[1]} {float(target[2])!r}"
    return CurveValue(spec.curve, spec.take if ways else "last", spec.at, reach, spec.window)
