"""Measure a running trial, without a change to its code or its mathematics."""

from ablagate.observe.merging import merge, unobserved
from ablagate.observe.observer import PRELOAD, Observer, warm_up
from ablagate.observe.preflight import PreflightOver
from ablagate.observe.seeding import generator, rng

__all__ = [
    "PRELOAD",
    "Observer",
    "PreflightOver",
    "generator",
    "merge",
    "rng",
    "unobserved",
    "warm_up",
]
