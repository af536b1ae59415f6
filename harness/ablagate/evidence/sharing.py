"""Hold once in memory what the trials of one arm have in common, which is most of their records."""

from dataclasses import replace
from typing import Any

from ablagate.evidence.records import TrialEvidence


def sharing(trial: TrialEvidence, earlier: TrialEvidence) -> TrialEvidence:
    """An equal of `trial`, made of `earlier`'s objects wherever the two agree."""
    return replace(
        trial,
        observation=_shared(trial.observation, earlier.observation),
        config_read=_shared(trial.config_read, earlier.config_read),
        origin=_shared(trial.origin, earlier.origin),
    )


def _shared(new: Any, old: Any) -> Any:
    if type(new) is not type(old):
        return new
    if new == old:
        return old
    if type(new) is tuple and len(new) == len(old):
        return tuple(map(_shared, new, old))
    if names := getattr(new, "__dataclass_fields__", None):
        return type(new)(
            **{name: _shared(getattr(new, name), getattr(old, name)) for name in names}
        )
    return new
