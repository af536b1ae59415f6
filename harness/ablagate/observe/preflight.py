"""How much of a trial a preflight runs."""

UPDATES = 5
CALLS = 32
"""Top-level model calls, in a trial that has made no optimizer."""
BATCHES = 32
"""Marked batches, in a trial in which nothing else can be seen."""


class PreflightOver(BaseException):
    """Ends a trial once its preflight has seen enough. `except Exception` lets it through."""
