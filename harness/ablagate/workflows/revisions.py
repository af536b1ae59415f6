"""Tie arms that are commits or patches to the ledger: which commits, and whose code is today's."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from ablagate.closure.history import History
from ablagate.errors import InputError
from ablagate.evidence.code import code_digest
from ablagate.execute.workspace.revisions import Overlay, content_in, resolve
from ablagate.ledger.records import Judgement, Registration, Reopened
from ablagate.runtime.command import SCRIPTS
from ablagate.study.changes import names
from ablagate.study.contrast import comparisons, opposed
from ablagate.study.plan import Study

Refs = Literal["recorded", "registered", "today"]
"""`recorded` needs no git. `registered` keeps the registered commits, and takes the diff anew."""


def with_revisions(
    study: Study, history: History, refs: Refs
) -> tuple[Study, Mapping[str, Overlay]]:
    registrations = history.since(Reopened).of(Registration)
    if registrations and refs != "today":
        then = registrations[-1].record.resolved
        commits = {(arm.name, arm.git): arm.commit for arm in then.arms.values()}
        arms = {n: replace(arm, commit=commits.get((n, arm.git))) for n, arm in study.arms.items()}
        study = replace(study, arms=arms)
    if refs == "recorded":
        plans = [each.record.resolved for each in (*registrations, *history.standing)]
        return replace(study, changes=plans[-1].changes) if plans else study, {}
    found = resolve(study)
    _check_differences(found.study)
    return found.study, found.overlays


def changed_code(
    root: Path, record: Judgement, overlays: Mapping[str, Overlay] | None
) -> list[str]:
    """The files that `record`'s trials used and that are otherwise today.

    With `overlays`, each arm is held to its own code. Without, the working tree to a treatment's.
    """
    then = record.resolved
    if overlays is not None:
        found = (_changed(root, overlays.get(arm, {}), record, arm) for arm in then.changes)
        return sorted({name for each in found for name in each})
    gated = [then.arms[name] for gate in then.gates for name in gate.arms]
    treatments = [arm for arm in gated if arm.name != then.changes[arm.name].base] or gated
    treatments = [arm for arm in treatments if arm.role == "treatment"] or treatments
    return min((_changed(root, {}, record, arm.name) for arm in treatments), key=len)


def _changed(root: Path, overlay: Overlay, record: Judgement, arm: str) -> list[str]:
    own = record.resolved.changes[arm].files
    used: Mapping[str, str] = {
        **record.provenance.code,
        **{
            name: own[name]
            for name in own
            if name in record.provenance.code or name in record.inputs
        },
    }
    changed = []
    for name, digest in used.items():
        content = content_in(overlay, root, name)
        # Data may be absent, as in CI.
        needed = content is not None or name in own or name.lower().endswith(SCRIPTS)
        if needed and digest != ("" if content is None else code_digest(name, content)):
            changed.append(name)
    return changed


def _check_differences(study: Study) -> None:
    assert study.root is not None
    for gate in study.gates:
        for pair, comparison in zip(opposed(gate), comparisons(study, [gate]), strict=False):
            one, other = (study.arms[term.arm] for term in pair)
            if not comparison.contrast and (one.git, one.patch) != (other.git, other.patch):
                sources = [study.changes[arm.name].source for arm in (one, other)]
                raise InputError(
                    f"There is no difference between {sources[0]} and {sources[1]}.",
                    at=one.at,
                    fix="Make or commit the change first. Files that git ignores, and new files "
                    "that are not scripts, are the same for every arm: `git add` them.",
                )
    known = next(iter(study.changes.values())).files
    for pattern in (each for group in study.parity for each in group.same_files):
        if not any(study.root.glob(pattern)) and not any(names(pattern, name) for name in known):
            fix = "Name files, folders or globs by their paths from the project root."
            raise InputError(f"`same_files` names `{pattern}`, which no arm has.", fix=fix)
