"""Turn the notes of a job that ended well into evidence."""

from collections.abc import Iterable

from ablagate.evidence.clock import now
from ablagate.evidence.observation import Observation
from ablagate.evidence.records import Origin, TrialEvidence
from ablagate.execute import command, libraries, mentions
from ablagate.execute.crashes import Unusable
from ablagate.execute.identity import Snapshot, Used
from ablagate.execute.items import results_digest, table_of
from ablagate.execute.job import Job
from ablagate.execute.notes import Note, read_notes
from ablagate.execute.recipes import templates
from ablagate.execute.results import read_results
from ablagate.observe import merge, unobserved
from ablagate.study.plan import Arm

_NO_PYTHON = (
    "no Python process reported: the command is another program, or a Python that is older than "
    "3.11, was started with -I, -E or -S, or lost its PYTHONPATH"
)


def collect(job: Job, arm: Arm, snapshot: Snapshot) -> tuple[TrialEvidence, Used]:
    """The origin lacks its identity, and what only the runner knows."""
    processes = finished_notes(job)
    notes = [note for process in processes for note in process]
    if any(sum(note.unsaved for note in process) for process in processes):
        raise Unusable("had a process that was killed before it saved what it recorded")
    logs = _logs(processes)
    # Process ids are arbitrary, so the order of rows must not follow them.
    if sum(any(note.rows and note.rows.groups for note in process) for process in processes) > 1:
        processes.sort(key=lambda p: [(n.rank, repr(n.rows.groups)) for n in p if n.rows])
    recorded = [note.rows for process in processes for note in process if note.rows]
    try:
        if arm.results is not None:
            rows, reported = read_results(job, arm.results)
            recorded.append(rows)
            logs |= reported
        items = table_of(recorded)
    except ValueError as error:
        raise Unusable(str(error)) from None
    versions: dict[str, dict[str, str | None]] = {}
    environment = libraries.interpreter()
    for note in sorted(notes, key=lambda note: sum(map(len, note.libraries.values()))):
        environment |= note.interpreter
        for site, used in note.libraries.items():
            versions.setdefault(snapshot.site_name(site), {}).update(used)
            environment |= used
    code, files = _code(notes, snapshot), {}
    for name, text in mentions.unchanged(job):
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
        items, logs, _observation(notes), _read_keys(job, arm, notes), None, origin
    )
    versions = {site: dict(sorted(used.items())) for site, used in sorted(versions.items())}
    return evidence, Used(versions, _modules(notes, code, snapshot), files)


def collect_preflight(job: Job, arm: Arm) -> TrialEvidence:
    notes = [note for process in finished_notes(job) for note in process]
    return TrialEvidence(observation=_observation(notes), config_read=_read_keys(job, arm, notes))


def finished_notes(job: Job) -> list[list[Note]]:
    """Each process's notes, if the trial ran to its end."""
    try:
        processes = read_notes(job.folder.notes)
    except FileNotFoundError:
        raise Unusable("had its folder removed while it ran") from None
    if job.run is not None and not any(note.returned for notes in processes for note in notes):
        raise Unusable("exited before its function returned")
    return processes


def _observation(notes: list[Note]) -> Observation:
    if blind := next((note.blind for note in notes if note.blind), None):
        return unobserved(blind)
    seen = [note.observation for note in notes if note.observation is not None]
    if not seen:
        return unobserved(_NO_PYTHON)
    merged = merge(seen)
    if any(note.leader for note in notes) or any(process.active for process in merged.processes):
        return merged
    return unobserved("no Python process ran a model, and the command also runs other programs")


def _read_keys(job: Job, arm: Arm, notes: list[Note]) -> frozenset[str]:
    asked = (key for note in notes for key in note.read if isinstance(key, str))
    return frozenset(command.keys_read(templates(arm), job.config)).union(asked)


def _logs(processes: Iterable[list[Note]]) -> dict[str, float]:
    """Where ranks of a distributed job log the same name, the lowest rank's value stands."""
    standing: dict[str, tuple[int, float]] = {}
    finals = [{k: (n.rank, v) for n in process for k, v in n.logs.items()} for process in processes]
    for name, (rank, value) in sorted(pair for final in finals for pair in final.items()):
        first = standing.setdefault(name, (rank, value))
        if first[0] == rank and repr(first[1]) != repr(value):
            raise Unusable(f"logged different values of `{name}` from different processes")
    return {name: value for name, (_, value) in standing.items()}


def _code(notes: list[Note], snapshot: Snapshot) -> dict[str, str]:
    code: dict[str, str] = {}
    written = {file for note in notes for file in note.written}
    for note in notes:
        for file, content in (*note.code.items(), *note.named.items()):
            if file in written:
                continue
            name = snapshot.name(file)
            digest = snapshot.digest(name, content)
            # A shell reads its script as it goes, so that must still be as it was at the start.
            moved_on = file in note.named and snapshot.on_disk(name) != digest
            if code.setdefault(name, digest) != digest or moved_on:
                raise Unusable(f"may have mixed two versions of {name}, which changed as it ran")
    return code


def _modules(notes: list[Note], code: dict[str, str], snapshot: Snapshot) -> dict[str, str]:
    """Less those that were found but are not its code: only probed for, or generated."""
    found = {snapshot.name(k): snapshot.name(v) for note in notes for k, v in note.modules.items()}
    return {place: file for place, file in found.items() if not file or file in code}
