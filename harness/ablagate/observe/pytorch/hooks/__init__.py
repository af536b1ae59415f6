"""Every place at which torch is patched, so that it reports to a `Watch`.

Each patch calls what it replaces with the same arguments and returns the same result.
"""

from ablagate.observe.patches import Patches
from ablagate.observe.pytorch.hooks import compiled, core, graphs, loaders
from ablagate.observe.pytorch.watch import Watch


def install(watch: Watch, patches: Patches) -> None:
    for part in (core, loaders, compiled, graphs):
        part.install(watch, patches)
