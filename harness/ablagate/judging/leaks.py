"""Trials that read what was not theirs to read."""

from collections.abc import Iterable, Iterator

from ablagate.evidence.records import Evidence
from ablagate.study.plan import TrialKey

_WHY = {
    "borrowed": "read {}, which another trial wrote. Have each write under its own folder, or list "
    "the folder in `shared` if it holds downloads or prepared data",
    "resumed": "read {} and then rewrote it, so it went on from an earlier run. Delete that file, "
    "or list it in `inputs` if every trial is to start from it",
    "foreign": "ran the working tree's {}, and not its own. Reach it by a relative path",
}


def leaks(evidence: Evidence, keys: Iterable[TrialKey]) -> Iterator[str]:
    for key in keys:
        origin = evidence[key].origin if key in evidence else None
        for name, kind in origin.leaks.items() if origin else ():
            yield f"{key} {_WHY[kind].format(name)}."
