"""Turn the messages of a job that ended well into evidence."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from ablagate.evidence import curves
from ablagate.evidence.clock import now
from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.execute.cache.identity import Snapshot, Used
from ablagate.execute.crashes import Unusable
from ablagate.execute.dependencies import dependencies
from ablagate.execute.items import results_digest, table_of
from ablagate.execute.recipes import templates
from ablagate.execute.results import results_files
from ablagate.observe import merge, unobserved
from ablagate.runtime import command, libraries
from ablagate.runtime.job import Job
from ablagate.runtime.journal import Message, read_journals
from ablagate.study.plan import Arm

_NO_PYTHON = (
    "no Python process reported: the command is another program, or a Python that is older than "
    "3.11, was started with -I, -E or -S, or lost its PYTHONPATH"
)


class Collected(NamedTuple):
    trial: TrialEvidence
    """Without the results that a command left. Its origin lacks what only the runner knows."""
    used: Used
    results: dict[str, str]
    unsteady: list[str]


def collect(job: Job, arm: Arm, snapshot: Snapshot, touched: list[str]) -> Collected:
    processes = finished_journals(job)
    ran = Job.load(job.path)
    results = results_files(ran, job.folder)
    messages = [message for process in processes for message in process]
    if any(sum(message.unsaved for message in process) for process in processes):
        raise Unusable("had a process that was killed before it saved what it recorded")
    logs = _logs(processes)
    # Process ids are arbitrary, so the order of rows must not follow them.
    if (
        sum(
            any(message.rows and message.rows.groups for message in process)
            for process in processes
        )
        > 1
    ):
        processes.sort(key=lambda p: [(n.rank, repr(n.rows.groups)) for n in p if n.rows])
    recorded = [message.rows for process in processes for message in process if message.rows]
    try:
        items = table_of(recorded)
    except ValueError as error:
        raise Unusable(str(error)) from None
    versions: dict[str, dict[str, str | None]] = {}
    environment = libraries.interpreter() | ({"gpu": ran.gpu} if ran.gpu else {})
    for message in sorted(messages, key=lambda message: sum(map(len, message.libraries.values()))):
        environment |= message.interpreter
        for site, used in message.libraries.items():
            versions.setdefault(snapshot.site_name(ran.original(site)), {}).update(used)
            environment |= used
    tracked = curves.joined(
        (m.rank, name, *points)
        for m in messages
        if m.tracked
        for name, points in m.tracked.points.items()
    )
    found = dependencies(replace(ran, path=job.path), messages, touched, snapshot)
    origin = Origin(
        identity="",
        results=results_digest(items, logs, tracked),
        code=dict(sorted(found.code.items())),
        inputs=dict(sorted(found.reads.items())),
        leaks=dict(sorted(found.leaks.items())),
        environment=dict(sorted(environment.items())),
        finished=now(),
    )
    evidence = TrialEvidence(
        items, logs, _observation(messages), _read_keys(job, arm, messages), None, origin, tracked
    )
    versions = {site: dict(sorted(used.items())) for site, used in sorted(versions.items())}
    return Collected(
        evidence, Used(versions, found.modules, origin.inputs), results, found.unsteady
    )


def collect_preflight(job: Job, arm: Arm) -> TrialEvidence:
    messages = [message for process in finished_journals(job) for message in process]
    return TrialEvidence(
        observation=_observation(messages), config_read=_read_keys(job, arm, messages)
    )


def finished_journals(job: Job) -> list[list[Message]]:
    """Each process's messages, if the trial ran to its end."""
    try:
        processes = read_journals(job.folder.journals)
    except FileNotFoundError:
        raise Unusable("had its folder removed while it ran") from None
    if job.run is not None and not any(
        message.returned for messages in processes for message in messages
    ):
        raise Unusable("exited before its function returned")
    return processes


def _observation(messages: list[Message]) -> Observation:
    if blind := next((message.blind for message in messages if message.blind), None):
        return unobserved(blind)
    seen = [message.observation for message in messages if message.observation is not None]
    if not seen:
        return unobserved(_NO_PYTHON)
    merged = merge(seen)
    if any(message.leader for message in messages) or any(
        process.active for process in merged.processes
    ):
        return merged
    return unobserved("no Python process ran a model, and the command also runs other programs")


def _read_keys(job: Job, arm: Arm, messages: list[Message]) -> frozenset[str]:
    asked = (key for message in messages for key in message.read if isinstance(key, str))
    return frozenset(command.keys_read(templates(arm), job.config)).union(asked)


def _logs(processes: Iterable[list[Message]]) -> dict[str, float]:
    """Where ranks of a distributed job log the same name, the lowest rank's value stands."""
    standing: dict[str, tuple[int, float]] = {}
    finals = [{k: (n.rank, v) for n in process for k, v in n.logs.items()} for process in processes]
    for name, (rank, value) in sorted(pair for final in finals for pair in final.items()):
        first = standing.setdefault(name, (rank, value))
        if first[0] == rank and repr(first[1]) != repr(value):
            raise Unusable(f"logged different values of `{name}` from different processes")
    return {name: value for name, (_, value) in standing.items()}
