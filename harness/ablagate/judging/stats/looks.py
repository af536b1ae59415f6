"""Bounds that hold at every look of a sequential study at once, and so at whichever it stops.

By look n of at most N, the looks have spent sqrt(n / N) of the risk. Under no effect, the t
statistic of n seeds is a function of u = sum(x) / sqrt(sum(x * x)), and one more seed turns u into
u cos(a) + sin(a), where the angle a has a density proportional to cos(a)^(n - 1) whatever came
before. So the law of u among the studies that have not stopped is followed exactly, on a grid.
"""

import math
from dataclasses import replace
from functools import cache

import numpy as np

from ablagate.judging.stats.quantiles import tail
from ablagate.study.plan import Looks, Study

RISK = 0.05
"""What signed levels add up to."""
_CELLS, _ANGLES = 400, 48


def with_levels(study: Study) -> Study:
    """`study`, with the level of each look filled in if registration has not yet fixed it."""
    if study.looks is None or study.looks.levels:
        return study
    return replace(
        study, looks=replace(study.looks, levels=levels(study.looks.min, study.looks.max))
    )


def risk_at(looks: Looks, seeds: int, risk: float) -> float:
    """The risk of one bound at the look after `seeds`, for `risk` over all the looks.

    Looks overlap less far out in the tail, so a smaller risk takes a little less than its share.
    """
    share = risk / RISK
    return looks.levels[min(max(seeds, looks.min), looks.max) - looks.min] * min(
        share, math.pow(share, 1.15)
    )


@cache
def levels(first: int, last: int) -> tuple[float, ...]:
    u, mass = np.array([-1.0, 1.0]), np.array([0.5, 0.5])
    found, spent = [], 0.0
    for n in range(2, last + 1):
        # Cells even in arcsin(u / sqrt(n)) are fine enough where t is large and seeds are few.
        edge = min(math.pi / 2, 7 / math.sqrt(n))
        count = _ANGLES if n > 4 else 4000 if n == 2 else 4 * _ANGLES
        angle = np.linspace(-edge, edge, 2 * count + 1)[1::2]
        weight = np.cos(angle) ** (n - 2)
        turned = np.outer(u, np.cos(angle)) + np.sin(angle)
        place = (np.arcsin(np.clip(turned / math.sqrt(n), -1, 1)) / edge + 1) * _CELLS / 2
        cell = np.clip(place, 0, _CELLS - 1).astype(int).ravel()
        mass = np.bincount(cell, np.outer(mass, weight / weight.sum()).ravel(), _CELLS)
        edges = np.linspace(-edge, edge, _CELLS + 1)
        u = math.sqrt(n) * np.sin((edges[1:] + edges[:-1]) / 2)
        if n >= first:
            due = RISK * math.sqrt(n / last) - spent
            above = np.append(0, np.cumsum(mass[::-1]))
            t = math.sqrt(n - 1) * math.tan(np.interp(due, above, edges[::-1]))
            found.append(float(f"{tail(n - 1, t):.3g}"))
            mass, spent = np.diff(np.maximum(above, due))[::-1], spent + due
    return tuple(found)
