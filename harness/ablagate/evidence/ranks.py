"""Which process of a distributed job a result or a measurement comes from."""

import os
import sys

_joined: list[int] = []
"""Its rank in a process group, kept since a script destroys the group before it exits."""


def rank() -> int:
    """This process's place. `mp.spawn` sets no variable, and Lightning only LOCAL_RANK."""
    groups = sys.modules.get("torch.distributed")
    if groups and getattr(groups, "is_initialized", bool)():
        _joined[:] = [groups.get_rank()]
    text = os.environ.get("RANK", os.environ.get("LOCAL_RANK", ""))
    return _joined[0] if _joined else int(text) if text.isdecimal() else 0
