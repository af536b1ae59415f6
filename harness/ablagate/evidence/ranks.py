"""Which process of a distributed job a result or a measurement comes from."""

import os


def rank() -> int:
    """This process's place. torchrun sets RANK; Lightning's own launcher only LOCAL_RANK."""
    text = os.environ.get("RANK", os.environ.get("LOCAL_RANK", ""))
    return int(text) if text.isdecimal() else 0
