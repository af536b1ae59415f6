"""The keys that say how trials start. The top level sets them for every arm."""

import re
from dataclasses import replace
from typing import TypeVar

from pydantic import Field

from ablagate.study.launch import Launch
from ablagate.study.loading.document import Document, KeyPath
from ablagate.study.loading.results import ResultsKey, build_results
from ablagate.study.loading.values import Command, Names, Seconds, Spec, Text

L = TypeVar("L", bound=Launch)
_ENTRY = re.compile(r"[\w.\-/]+:[\w.]+")


class ResourcesSpec(Spec):
    cpus: int | None = Field(None, ge=1)
    gpus: int | None = Field(None, ge=0)
    timeout: Seconds | None = None


class LaunchSpec(Spec):
    run: Text | None = Field(None, description="module:function, called with a Trial.")
    command: Command | None = Field(None, description="A program to start, never by a shell.")
    results: ResultsKey | None = Field(None, description="Where the command leaves its results.")
    inputs: Names = Field([], description="Data whose content is part of a trial's identity.")
    resources: ResourcesSpec | None = None
    reseed: bool | None = Field(None, description="Mix the trial's seed into the script's own.")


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
    resources = vars(spec.resources) if spec.resources else {}
    return replace(
        base,
        results=None if path and base.run else base.results,
        reseed=base.reseed if spec.reseed is None else spec.reseed,
        inputs=tuple(sorted({*base.inputs, *spec.inputs})),
        resources=replace(base.resources, **{k: v for k, v in resources.items() if v is not None}),
    )
