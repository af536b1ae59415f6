"""Quantiles of Student's t and of the sign test.

scipy has both, and is their reference in the tests, but importing it takes a third of the time
that `verify` has.
"""

import math
from functools import lru_cache
from itertools import count
from statistics import NormalDist

_SERIES_FROM = 10_000
"""Degrees of freedom from which the series in 1/df is the more accurate way."""


@lru_cache(maxsize=4096)
def quantile(df: float, risk: float) -> float:
    """Student's t, with `risk` above it. `df` is 1 or more, and `risk` at most a half."""
    if risk < 1e-100:
        return math.inf
    t = -NormalDist().inv_cdf(risk)
    if df >= _SERIES_FROM or not t:  # Abramowitz and Stegun, 26.7.5.
        s = t * t
        terms = (s + 1) / 4, ((5 * s + 16) * s + 3) / 96, (((3 * s + 19) * s + 17) * s - 15) / 384
        return t * (1 + sum(term / df**power for power, term in enumerate(terms, 1)))
    # The tail's log is concave in log t, so Newton's method converges from the normal's quantile.
    for _ in range(50):
        log_tail, steepness = _tail(df, t)
        step = (log_tail - math.log(risk)) / steepness
        t *= math.exp(step)
        if abs(step) < 1e-9:
            break
    return t


def tail(df: float, t: float) -> float:
    """The chance above a positive `t`."""
    return math.exp(_tail(df, t)[0])


def sign_rank(size: int, risk: float) -> int:
    """The largest k for which the k-th of `size` values bounds their median; 0 if none does."""
    rank, ways, below = 0, 1, 1
    while below / 2**size <= risk:
        ways = ways * (size - rank) // (rank + 1)
        rank, below = rank + 1, below + ways
    return rank


def _tail(df: float, t: float) -> tuple[float, float]:
    """The log of the chance above `t`, and how fast that falls with log t."""
    a, odds = df / 2, t * t / df
    log_beta = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    log_height = math.log(odds) / 2 - (a + 0.5) * math.log1p(odds) - log_beta  # t times its density
    if t > 1.5:
        ratio = _beta_fraction(a, 0.5, 1 / (1 + odds)) / df
        return log_height + math.log(ratio), 1 / ratio
    height = math.exp(log_height)
    tail = 0.5 - height * _beta_fraction(0.5, a, odds / (1 + odds))
    return math.log(tail), height / tail


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta function's continued fraction (26.5.8 there), by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for m in count():
        before = value
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        even = (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2))
        for term in (odd, even):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            value *= upper * lower
        if not abs(value / before - 1) > 1e-14:
            break
    return 1 / value
