"""From the processes of a trial to its observation."""

from collections.abc import Sequence
from dataclasses import replace

from ablagate.evidence.observation import Observation, Process
from ablagate.study.checks import MEASURED_CHECKS


def unobserved(why: str) -> Observation:
    """The observation of a program into which no observer could be put."""
    return Observation(processes=(Process(unseen=dict.fromkeys(MEASURED_CHECKS, why)),))


def merge(observations: Sequence[Observation]) -> Observation:
    """One observation for the Python processes of a command, in whichever order they are given.

    Launchers and loader workers, which did no work of their own, are left out. Ranks hold copies
    of one model, so the counts are those of the lowest rank; only `flops` adds up all of them.
    """
    stopped = any(observation.stopped for observation in observations)
    latest = sorted(filter(lambda part: part.processes, observations), key=_unseen, reverse=True)
    # What a fork said in case it would be killed gives way to what it said at its end.
    by_start = {part.processes[0].started or id(part): part for part in latest}
    parts = sorted(by_start.values(), key=lambda p: (p.processes[0].rank, p.processes[0].started))
    if not parts:
        return replace(unobserved("no Python process left a measurement"), stopped=stopped)
    working = [part for part in parts if any(process.active for process in part.processes)]
    parts = working or [max(parts, key=_unseen)]
    lowest = [part for part in parts if part.processes[0].rank == parts[0].processes[0].rank]
    return Observation(
        parameters=_sum([part.parameters for part in lowest]),
        updates=_sum([part.updates for part in lowest]),
        calls=_sum([part.calls for part in lowest]),
        flops=_sum([part.flops for part in parts]),
        processes=tuple(replace(one, started=0) for part in parts for one in part.processes),
        stopped=stopped,
    )


def _unseen(observation: Observation) -> int:
    return len(observation.processes[0].unseen)


def _sum(counts: list[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
