"""Attach ablagate to a Python process that a trial started.

Python imports this at start-up because its folder is on PYTHONPATH. The interpreter may be any,
with or without ablagate installed, so this file keeps to syntax that old ones accept.
"""

import importlib.machinery
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
OLDEST = (3, 11)


def _load(name: str, folders: "list[str]") -> None:
    spec = importlib.machinery.PathFinder.find_spec(name, folders)
    if spec is not None and spec.loader is not None:
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


sys.path[:] = [folder for folder in sys.path if folder != HERE]
try:
    _load("sitecustomize", sys.path)  # the one that this file shadows
finally:
    if sys.version_info >= OLDEST:
        if "ablagate" not in sys.modules:
            _load("ablagate", [os.path.normpath(os.path.join(HERE, "..", "..", ".."))])
        if "ABLAGATE_TRIAL" in os.environ:
            from ablagate.runtime.session import attach

            attach()
