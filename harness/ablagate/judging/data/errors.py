"""Evidence from which no answer follows."""

from collections.abc import Mapping


class EvidenceError(Exception):
    """It voids the run if a gate or validity check meets it, and is a note on a diagnostic.

    The message names arm, seed and item, and never a gate's value: a void shows no results.
    """


def spelled(labels: Mapping[str, object]) -> str:
    """`family=binding depth=5`."""
    return " ".join(f"{name}={value}" for name, value in labels.items())


class NotFinite(EvidenceError):
    """A value that is read is empty, NaN or infinite."""
