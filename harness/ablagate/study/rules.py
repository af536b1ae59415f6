"""The named rules by which verdicts are decided. A version, once released, never changes."""

from ablagate.study import checks

BOUNDS = 2
"""Today's version of the statistical method."""
_LATER = ("validity", "reach", "one-seed")
"""Rules of `judging` that an earlier plan does not name, and is judged without."""


def latest() -> dict[str, int]:
    """What a new verdict is decided by. This release also knows each earlier version."""
    return {"bounds": BOUNDS, **dict.fromkeys(_LATER, 1), **checks.VERSIONS}
