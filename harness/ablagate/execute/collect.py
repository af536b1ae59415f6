"""Turn the messages of a job that ended well into evidence."""

import os
from collections.abc import Iterable

import pyarrow as pa

from ablagate.evidence.clock import now
from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.execute import named_files
from ablagate.execute.cache.identity import Snapshot, Used
from ablagate.execute.crashes import Unusable
from ablagate.execute.items import results_digest, table_of
from ablagate.execute.recipes import templates
from ablagate.execute.worker import output
from ablagate.importers.outputs import read_results
from ablagate.observe import merge, unobserved
from ablagate.runtime import command, libraries
from ablagate.runtime.job import Job
from ablagate.runtime.journal import Message, read_journals
from ablagate.runtime.recording import Rows
from ablagate.study.plan import Arm
from ablagate.study.results import Results

_NO_PYTHON = (
    "no Python process reported: the command is another program, or a Python that is older than "
    "3.11, was started with -I, -E or -S, or lost its PYTHONPATH"
)


def collect(job: Job, arm: Arm, snapshot: Snapshot) -> tuple[TrialEvidence, Used]:
    """The origin lacks its identity, and what only the runner knows."""
    processes = finished_journals(job)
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
        if arm.results is not None:
            found = reported(job, arm.results)
            logs |= found.logs
            if (table := found.items) is not None:
                narrow = {field.name for field in table.schema if field.type == pa.float32()}
                recorded.append(Rows({tuple(table.column_names): table.to_pydict()}, narrow))
        items = table_of(recorded)
    except ValueError as error:
        raise Unusable(str(error)) from None
    versions: dict[str, dict[str, str | None]] = {}
    environment = libraries.interpreter()
    for message in sorted(messages, key=lambda message: sum(map(len, message.libraries.values()))):
        environment |= message.interpreter
        for site, used in message.libraries.items():
            versions.setdefault(snapshot.site_name(site), {}).update(used)
            environment |= used
    code, files = _code(messages, snapshot), {}
    for name, text in named_files.unchanged(job):
        if text is not None:
            code.setdefault(name, snapshot.digest(name, text))
        elif name not in code:
            files[name] = snapshot.digest_now(name)
    origin = Origin(
        identity="",
        results=results_digest(items, logs),
        code=dict(sorted(code.items())),
        environment=dict(sorted(environment.items())),
        finished=now(),
    )
    evidence = TrialEvidence(
        items, logs, _observation(messages), _read_keys(job, arm, messages), None, origin
    )
    versions = {site: dict(sorted(used.items())) for site, used in sorted(versions.items())}
    return evidence, Used(versions, _modules(messages, code, snapshot), files)


def reported(job: Job, results: Results) -> TrialEvidence:
    """What a command left as its results. Raises ValueError with a phrase about the command."""
    if (path := command.results_path(job)) is None:
        printed = job.folder.stdout.read_bytes() if job.folder.stdout.exists() else b""
        return read_results(results, {}, output.plain(printed))
    if command.shared_results_path(job):
        name, path = os.path.relpath(path, job.root), job.folder.captured / path.name
    else:
        name = f"{{dir}}/{path.relative_to(job.folder.files)}"
    if not path.is_file():
        raise ValueError(f"did not write its results to {name}")
    return read_results(results, {name: path}, "")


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


def _code(messages: list[Message], snapshot: Snapshot) -> dict[str, str]:
    code: dict[str, str] = {}
    written = {file for message in messages for file in message.written}
    for message in messages:
        for file, content in (*message.code.items(), *message.named.items()):
            if file in written:
                continue
            name = snapshot.name(file)
            digest = snapshot.digest(name, content)
            # A shell reads its script as it goes, so that must still be as it was at the start.
            moved_on = file in message.named and snapshot.on_disk(name) != digest
            if code.setdefault(name, digest) != digest or moved_on:
                raise Unusable(f"may have mixed two versions of {name}, which changed as it ran")
    return code


def _modules(messages: list[Message], code: dict[str, str], snapshot: Snapshot) -> dict[str, str]:
    """Less those that were found but are not its code: only probed for, or generated."""
    found = {
        snapshot.name(k): snapshot.name(v)
        for message in messages
        for k, v in message.modules.items()
    }
    return {place: file for place, file in found.items() if not file or file in code}
