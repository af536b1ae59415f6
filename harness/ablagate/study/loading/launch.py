"""The keys that say how trials start. The top level sets them for every arm."""

import json
import os
import re
from dataclasses import replace
from typing import Any, Literal, TypeVar

from pydantic import Field

from ablagate.study.launch import Flags, Launch
from ablagate.study.loading.document import Document, KeyPath
from ablagate.study.loading.results import ResultsKey, build_results
from ablagate.study.loading.values import Command, Names, Seconds, Spec, Text, Value

L = TypeVar("L", bound=Launch)
_RESERVED = re.compile(r"ABLAGATE_\w+|\w+_VISIBLE_DEVICES|.*\W.*|", re.DOTALL)
_ENTRY = re.compile(r"[\w.\-/]+:[\w.]+")


class ResourcesSpec(Spec):
    cpus: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    timeout: Seconds | None = None


class FlagsSpec(Spec):
    style: Literal["space", "equals", "hydra"] | None = None
    booleans: Literal["bare", "negate", "python", "json"] | None = None
    dashes: bool | None = Field(None, description="Write batch_size as --batch-size.")


class LaunchSpec(Spec):
    run: Text | None = Field(None, description="module:function, called with a Trial.")
    command: Command | None = Field(None, description="A program to start, never by a shell.")
    results: ResultsKey | None = Field(None, description="Where the command leaves its results.")
    inputs: Names = Field([], description="Data whose content is part of a trial's identity.")
    resources: ResourcesSpec | None = None
    reseed: bool | None = Field(None, description="Mix the trial's seed into the script's own.")
    shared: Names = Field([], description="Folders of downloads or prepared data, for all trials.")
    flags: FlagsSpec | None = Field(None, description="How {flags} spells the config.")
    env: dict[str, Value] = Field({}, description="Environment variables; they may hold templates.")
    cwd: Text | None = Field(None, description="The folder of the project where trials start.")
    git: Text | None = Field(None, description="Run this branch, tag or commit.")
    patch: Text | None = Field(None, description="A diff over `git`, else over the working tree.")


def overlaid(doc: Document, path: KeyPath, base: L, spec: LaunchSpec) -> L:
    """`base`, with what `spec` says in place of what it inherited."""
    if spec.run and spec.command:
        raise doc.error((*path, "command"), "Both `run` and `command` are set.", "Keep one.")
    if spec.run:
        if not _ENTRY.fullmatch(spec.run):
            fix = "Write module:function, such as models.net:trial. For a script, use `command`."
            raise doc.error((*path, "run"), f"`{spec.run}` is not an entry point.", fix)
        base = replace(base, run=spec.run, command=None, results=None)
    if spec.command:
        base = replace(base, run=None, command=tuple(spec.command))
    if spec.results:
        if path and base.run:
            fix = "A `run` function reports through t.record and t.log. Remove `results`."
            raise doc.error((*path, "results"), "`results` goes with `command`.", fix)
        base = replace(base, results=build_results(doc, (*path, "results"), spec.results))
    if spec.flags:
        base = replace(base, flags=replace(base.flags or Flags(), **_given(spec.flags)))
    if spec.cwd:
        cwd = os.path.normpath(spec.cwd)
        if os.path.isabs(cwd) or cwd.partition("/")[0] == "..":
            fix = "Name a folder by its path from the project root."
            raise doc.error((*path, "cwd"), f"`{spec.cwd}` is outside the project.", fix)
        base = replace(base, cwd="" if cwd == "." else cwd)
    for name in filter(_RESERVED.fullmatch, spec.env):
        fix = "Devices are set by `resources`. A name has letters, digits and _."
        raise doc.error((*path, "env", name), f"`env` cannot set `{name}`.", fix)
    env = {k: v if isinstance(v, str) else json.dumps(v) for k, v in spec.env.items()}
    shared = {os.path.normpath(name) for name in spec.shared}
    if "." in shared:
        fix = "Name the folders that hold downloads or prepared data, such as `data`."
        raise doc.error((*path, "shared"), "The whole project cannot be shared.", fix)
    return replace(
        base,
        results=None if path and base.run else base.results,
        reseed=base.reseed if spec.reseed is None else spec.reseed,
        inputs=tuple(sorted({*base.inputs, *spec.inputs})),
        resources=replace(base.resources, **_given(spec.resources)),
        git=spec.git or base.git,
        patch=os.path.normpath(spec.patch) if spec.patch else base.patch,
        shared=tuple(sorted({*base.shared, *shared})),
        env=dict(sorted({**base.env, **env}.items())),
    )


def _given(spec: Spec | None) -> dict[str, Any]:
    return {key: value for key, value in vars(spec).items() if value is not None} if spec else {}
