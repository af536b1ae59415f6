"""Random streams that depend on a seed and a name alone."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from ablagate.errors import missing_extra

if TYPE_CHECKING:
    import numpy as np
    import torch


def derive(seed: int, name: str) -> int:
    """A 63-bit seed for the stream `name`."""
    return int.from_bytes(hashlib.sha256(f"{seed} {name}".encode()).digest()[:8]) >> 1


def generator(seed: int, name: str) -> torch.Generator:
    """A new CPU generator at the start of its stream."""
    try:
        import torch
    except ModuleNotFoundError:
        raise missing_extra("torch", "torch") from None
    return torch.Generator().manual_seed(derive(seed, name))


def rng(seed: int, name: str) -> np.random.Generator:
    """A new NumPy generator at the start of its stream."""
    import numpy as np

    return np.random.default_rng(derive(seed, name))
