"""Turn a study's trials into slots, conditions and jobs, none of which holds an arm's name."""

import functools
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, replace
from pathlib import Path

from ablagate.errors import InputError
from ablagate.evidence.records import Origin
from ablagate.execute.cache.files import digest_of
from ablagate.execute.cache.identity import Conditions, Snapshot
from ablagate.execute.cache.store import CachedTrial
from ablagate.execute.sources import Sources
from ablagate.execute.worker import machine
from ablagate.execute.workspace.snapshots import Snapshots
from ablagate.runtime import command, libraries
from ablagate.runtime.job import CACHE, Job
from ablagate.runtime.tracking.links import is_shared, shared_folders
from ablagate.study.language.expression import Name, Point, terms, walk
from ablagate.study.launch import Flags
from ablagate.study.loading.document import choices
from ablagate.study.plan import Arm, Study, TrialKey

Prerequisites = Mapping[str, CachedTrial]


class Recipes:
    def __init__(self, study: Study, snapshots: Snapshots | None = None) -> None:
        if study.root is None:
            raise InputError(
                "This study has no project folder to run in.", fix="Load it from a file."
            )
        self.study = study
        self.root = study.root.resolve()
        self.snapshots = snapshots or Snapshots(self.root)
        self.snapshots.admit(study)
        self._sources: dict[object, Sources] = {}
        self._traced = _fully_traced(study)
        self._kinds = _kinds(study)

    def snapshot(self, name: str) -> Snapshot:
        return self.snapshots.of(self.study.arms[name])

    def lacks_shared_data(self) -> bool:
        names = {name for arm in self.study.arms.values() for name in arm.shared}
        folders = map(Path, shared_folders(str(self.root), names))
        return any(not any(folder.glob("*")) for folder in folders if not folder.is_file())

    def slot(self, key: TrialKey) -> str:
        earlier = self.study.prerequisites(key)
        seeds = [earlier[name].seed for name in self._prerequisite_names(key.arm)]
        return digest_of([self._kinds[key.arm, key.point], key.seed, seeds])[:24]

    def conditions(self, key: TrialKey, earlier: Prerequisites) -> Conditions:
        arm = self.study.arms[key.arm]
        gpus = arm.resources.gpus
        settings = libraries.interpreter() | {
            "cpus": str(arm.resources.cpus),
            "gpus": self._machine_gpus if gpus is None else str(gpus),
            "trace": "all" if arm.name in self._traced else "sampled",
            "shared": ", ".join(arm.shared) or "nothing",
        }
        try:
            inputs = self.snapshot(arm.name).inputs(arm.inputs)
        except InputError as error:
            raise InputError(error.message, at=arm.at, fix=error.fix) from None
        identities = [earlier[name].identity for name in self._prerequisite_names(arm.name)]
        return Conditions(inputs, identities, settings)

    def job(self, key: TrialKey, path: Path, earlier: Mapping[str, Path]) -> Job:
        """`earlier` holds the files of each prerequisite."""
        arm = self.study.arms[key.arm]
        found, snapshot = self.sources(arm), self.snapshot(arm.name)
        if not (snapshot.root / arm.cwd).is_dir():
            fix = "`cwd` is a path from the project root."
            raise InputError(f"`{arm.name}` has no folder `{arm.cwd}`.", at=arm.at, fix=fix)
        frameworks = ["numpy"] * ("numpy" in found.names or found.torch) + ["torch"] * found.torch
        return Job(
            path=str(path),
            project=str(self.root),
            manifest=snapshot.manifest,
            marks=str(self.root / CACHE / "marks"),
            key=snapshot.reads.key,
            seed=key.seed,
            config=dict(sorted(arm.config_at(key.point).items())),
            run=arm.run,
            command=None if arm.command is None else list(arm.command),
            results_file=arm.results.file if arm.results else None,
            flags={k: v for k, v in vars(arm.flags or Flags()).items() if v is not None},
            env=dict(arm.env),
            cwd=arm.cwd,
            shared=list(arm.shared),
            parent=None if arm.parent is None else str(earlier[arm.parent]),
            needs={name: str(earlier[name]) for name in sorted(arm.needs)},
            inputs=list(arm.inputs),
            cpus=arm.resources.cpus,
            gpus=self.gpus(arm),
            timeout=arm.resources.timeout,
            preload=frameworks if arm.run else [],
            reseed=arm.reseed,
            trace_all=arm.name in self._traced,
        )

    def gpus(self, arm: Arm) -> int | None:
        if arm.resources.gpus is None and arm.run and not self.sources(arm).gpu_library:
            return 0
        return arm.resources.gpus

    def other_gpu(self, origin: Origin) -> Iterator[str]:
        """A cluster's GPUs cannot be known here. There, parity compares those of the arms."""
        then, now = origin.environment.get("gpu"), self._machine_models
        if then and now and origin.executor == "local" and {*then.split(", ")} - {*now.split(", ")}:
            yield f"the GPU changed from {then} to {now}"

    def sources(self, arm: Arm) -> Sources:
        entry = (arm.run, arm.command, arm.cwd, arm.git, arm.patch)
        if entry not in self._sources:
            root = self.snapshot(arm.name).root if arm.git or arm.patch else self.root
            self._sources[entry] = Sources(root, arm, filter(os.path.isabs, sys.path))
        return self._sources[entry]

    def with_prerequisites(self, keys: Iterable[TrialKey]) -> list[TrialKey]:
        """Each trial once, after those that it reads."""
        ordered: dict[TrialKey, None] = {}

        def add(key: TrialKey) -> None:
            if key not in ordered:
                for earlier in self.study.prerequisites(key).values():
                    add(earlier)
                ordered[key] = None

        for key in keys:
            add(key)
        return list(ordered)

    @functools.cached_property
    def _machine_gpus(self) -> str:
        return "all" if machine.gpus() else "0"

    @functools.cached_property
    def _machine_models(self) -> str:
        return machine.models(None)

    def _prerequisite_names(self, name: str) -> list[str]:
        arm = self.study.arms[name]
        return [*filter(None, [arm.parent]), *sorted(arm.needs)]


def templates(arm: Arm) -> list[str]:
    file = arm.results.file if arm.results else None
    return [*(arm.command or ()), *filter(None, [file]), *arm.env.values()]


def check_templates(arm: Arm) -> None:
    """Refuse a name between braces that nothing would fill, and results that trials would share."""
    blank = Job("", "/project", 0, arm.config_at(arm.points[0]), needs=dict.fromkeys(arm.needs, ""))
    known = {*command.values(blank), *["parent"] * (arm.parent is not None)}
    whole = [template for template in templates(arm) if template != command.FLAGS]
    for name in command.fields(whole):
        if name == "flags":
            fix = "In a list, write it as an element of its own; in a string, outside any quotes."
            raise InputError("`{flags}` must be a whole argument.", at=arm.at, fix=fix)
        if name not in known:
            fix = f"{choices(name, sorted(known), 'names')} For plain braces, write {{{{{name}}}}}."
            raise InputError(f"`{arm.name}` has nothing to fill {{{name}}}.", at=arm.at, fix=fix)
    file = arm.results.file if arm.results else None
    if file is not None:
        job = replace(blank, path="/own", results_file=file, cwd=arm.cwd, shared=list(arm.shared))
        job = replace(job, parent="/other", needs=dict.fromkeys(arm.needs, "/other"))
        where = command.results_glob(job) or ""
        outside = where.startswith(("/", "../")) and not where.startswith(f"{job.folder.files}/")
        if outside or is_shared(job, where):
            raise InputError(
                f"Every trial could write to `{file}`, so it cannot hold one trial's results.",
                at=arm.at,
                fix="Name a file under {dir}, or by its path in the project and outside `shared`.",
            )


def _kinds(study: Study) -> dict[tuple[str, Point], str]:
    """A digest of what each point of each arm does, whatever it is called.

    Twins, which do the very same, are numbered so that each really runs: a study that compares an
    arm with its copy is measuring noise, and one shared result would hide it.
    """
    kinds: dict[tuple[str, Point], str] = {}
    twins: Counter[str] = Counter()
    done: set[str] = set()

    def add(arm: Arm) -> None:
        if arm.name in done:
            return
        done.add(arm.name)
        for name in filter(None, (arm.parent, *arm.needs)):
            add(study.arms[name])
        entry: list[object] = [arm.run, arm.command, arm.reseed, arm.results and arm.results.file]
        entry += [arm.cwd, sorted(arm.env.items()), astuple(arm.flags or Flags())]
        parent = arm.parent and kinds[arm.parent, ()]
        needs = [(name, kinds[name, ()]) for name in sorted(arm.needs)]
        for point in arm.points:
            kind = digest_of([entry, sorted(arm.config_at(point).items()), parent, needs])
            kinds[arm.name, point] = f"{kind}-{twins[kind]}"
            twins[kind] += 1

    # Controls first, so that they keep their numbers whatever is set against them.
    for arm in sorted(study.arms.values(), key=lambda arm: (arm.role != "control", arm.name)):
        add(arm)
    return kinds


def _fully_traced(study: Study) -> set[str]:
    def reads_flops(name: str) -> bool:
        metric = study.metrics.get(name)
        if metric is None or metric.expression is None:
            return name == "flops" and metric is None
        return any(reads_flops(n.name) for n in walk(metric.expression) if isinstance(n, Name))

    traced = {name for group in study.parity if group.trace_all for name in group.arms}
    read = (term for gate in study.every_gate for term in terms(gate.claim))
    traced |= {term.arm for term in read if reads_flops(term.name)}
    chooses = {name: arm.select for name, arm in study.arms.items() if arm.select}
    return traced | {name for name, select in chooses.items() if reads_flops(select.metric)}
