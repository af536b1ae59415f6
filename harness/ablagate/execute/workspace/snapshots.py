"""The project as each arm's trials see it: as it was when the run first looked."""

import contextlib
import os
from pathlib import Path

from ablagate.errors import InputError
from ablagate.execute.cache.identity import Snapshot
from ablagate.execute.workspace.checkout import Checkout
from ablagate.execute.workspace.manifest import Blobs, Manifest, scan
from ablagate.execute.workspace.revisions import Overlay, laid_over, resolve
from ablagate.runtime.tracking.links import shared_folders
from ablagate.study.plan import Arm, Study


class Snapshots(contextlib.ExitStack):
    def __init__(self, root: Path) -> None:
        super().__init__()
        self._root, self._live = root, Snapshot(root)
        self._overlays: dict[tuple[str | None, str | None], Overlay] = {(None, None): {}}
        self._scans: dict[tuple[str, ...], Manifest] = {}
        self._of_arms: dict[object, Snapshot] = {}
        self._of_manifests: dict[str, Snapshot] = {}
        self.moved: dict[str, str] = {}
        """As in `Revisions`."""

    def admit(self, study: Study) -> None:
        """Raises InputError unless its arms differ as its plan says, which is what gets signed."""
        if all((arm.git, arm.patch) in self._overlays for arm in study.arms.values()):
            return
        found = resolve(study)
        self.moved |= found.moved
        for name, now in found.study.changes.items():
            then, arm = study.changes.get(name, now), study.arms[name]
            if then.base == now.base and then.edits != now.edits:
                raise InputError(
                    f"`{name}` no longer differs from `{now.base}` as it did.",
                    fix="If the working tree was edited just now, run again. To go back to a "
                    "verdict, apply the diff that its report holds.",
                )
            self._overlays.setdefault((arm.git, arm.patch), found.overlays[name])

    def of(self, arm: Arm) -> Snapshot:
        kind = (arm.shared, arm.git, arm.patch)
        if kind not in self._of_arms:
            if arm.shared not in self._scans:
                for folder in shared_folders(str(self._root), arm.shared):
                    if not os.path.exists(folder):
                        os.makedirs(folder, exist_ok=True)
                self._scans[arm.shared] = scan(self._root, list(arm.shared))
            overlay = self._overlays[arm.git, arm.patch]
            manifest = laid_over(self._scans[arm.shared], overlay, self._root)
            self._of_arms[kind] = self._laid_out(
                Blobs(self._root).save(manifest), frozenset(overlay)
            )
        return self._of_arms[kind]

    def as_of(self, arm: Arm, manifest: str) -> Snapshot:
        """The one that a job ran on, which is another if an earlier run submitted it."""
        today = self.of(arm)
        if manifest != today.manifest and manifest not in self._of_manifests:
            self._of_manifests[manifest] = self._laid_out(manifest, today.revised)
        return today if manifest == today.manifest else self._of_manifests[manifest]

    def _laid_out(self, manifest: str, revised: frozenset[str]) -> Snapshot:
        checkout = Checkout(self._root, "run")
        self.callback(checkout.release)
        checkout.lay_out(manifest)
        return self._live.beside(checkout.root, manifest, revised)
