"""Digests of an array's rows, and sets of them in bounded memory.

A digest is a polynomial in an array's words, in wrapping 64-bit arithmetic. So an accelerator can
compute the same one, a reshape does not change it, and that of a batch follows from its parts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ablagate.observe.digests import BASE, Digest, digest_bytes

Words = NDArray[Any]

BLOCK = 1 << 14
_WORDS = {1: np.uint8, 2: np.int16, 4: np.int32}
_MOST_ROWS = 1 << 18
_STAMP = np.uint64(2**24 - 1)


@lru_cache(maxsize=64)
def powers(count: int, step: int = 1) -> Words:
    """BASE to the powers 0, `step`, 2 * `step` and so on."""
    factors = np.full(count, pow(BASE, step, 2**64), np.uint64)
    factors[:1] = 1
    return factors.cumprod().view(np.int64)


def of_memory(memory: Any, rows: int, width: int) -> Words:
    """The digest of each of `rows` rows of `width` words."""
    total = np.zeros(rows, np.int64)
    if rows and width:
        words = np.frombuffer(memory, _WORDS[len(memory) // (rows * width)]).reshape(rows, width)
        for start in reversed(range(0, width, BLOCK)):
            block = words[:, start : start + BLOCK]
            total *= powers(2, BLOCK)[1]
            total += np.einsum("ij,j->i", block, powers(BLOCK)[: block.shape[1]])
    return total


def read(digests: Sequence[Digest], *, by_row: bool = True) -> tuple[list[int], list[Any]]:
    """Finish many digests in one go, with one wait for an accelerator: whole, and row by row."""
    wholes: list[Any] = list(digests)
    rows: list[Any] = [None] * len(digests)
    alike = defaultdict(list)
    for index, digest in enumerate(digests):
        if type(digest) is tuple:
            held, count, width = digest
            form = len(held) if type(held) is bytes else str(held.device)
            alike[count, width, form, type(held)].append(index)
    for (count, width, _, kind), indices in alike.items():
        parts = [digests[index][0] for index in indices]
        if kind is bytes:
            table = of_memory(b"".join(parts), len(parts) * count, width)
        elif kind is np.ndarray:
            table = np.concatenate(parts)
        else:
            table = _from_device(parts)
        table = table.reshape(len(parts), count)
        weights = (powers if count <= BLOCK else powers.__wrapped__)(count, width)
        sums = (table @ weights).view(np.uint64).tolist()
        for index, whole in zip(indices, sums, strict=True):
            wholes[index] = whole
        for index, each in zip(indices, table, strict=True) if by_row else ():
            rows[index] = each
    return wholes, rows


def _from_device(parts: list[Any]) -> Words:
    import torch

    table: Words = torch.cat(parts).cpu().numpy()
    return table


def scrambled(rows: Words) -> Words:
    """Digests in which every bit depends on every other, and sums no longer carry over."""
    bits = rows.view(np.uint64)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(factor)
    return bits.view(np.int64)


class RowSet:
    """Distinct rows, each with the update that first brought it.

    Past 262,144 rows it keeps one in 2, 4, 8 and so on. Which ones depends on their digests alone,
    so equal sets stay equal, in whatever order they were filled.
    """

    def __init__(self) -> None:
        self.halvings = 0
        self._keys = np.empty(0, np.uint64)
        self._added: list[Words] = []
        self._waiting = 0

    def add(self, rows: Words, updates: Any = 0) -> None:
        stamps = np.minimum(np.asarray(updates, np.uint64), _STAMP)
        keys = scrambled(rows).view(np.uint64) & ~_STAMP | stamps
        self._added.append(self._sample(keys))
        self._waiting += len(self._added[-1]) + 16
        if self._waiting > _MOST_ROWS:
            self.keys()

    def keys(self) -> Words:
        if self._added:
            keys = np.sort(np.concatenate([self._keys, *self._added]))
            keys = keys[np.append(True, (keys[1:] ^ keys[:-1]) > _STAMP)[: len(keys)]]
            while len(keys) > _MOST_ROWS:
                self.halvings += 1
                keys = self._sample(keys)
            self._keys, self._added, self._waiting = keys, [], 0
        return self._keys

    def __len__(self) -> int:
        """Exact, until it keeps only a sample."""
        return len(self.keys()) << self.halvings

    def digest(self) -> str:
        return f"{digest_bytes((self.keys() & ~_STAMP).tobytes()):x}" if len(self) else ""

    def least(self, count: int) -> str:
        """A sample of its rows, by which to tell whether one set holds another."""
        return " ".join(f"{key >> 24:010x}" for key in self.keys()[:count].tolist())

    def latest(self) -> int:
        """The last update that brought a new row."""
        return int((self.keys() & _STAMP).max(initial=0))

    def held(self, rows: Words, by_update: int) -> tuple[int, int]:
        """How many of the distinct `rows` it held by then, and how many not, within its sample."""
        keys = self.keys()
        asked = np.unique(self._sample(scrambled(rows).view(np.uint64) & ~_STAMP))
        if not len(keys):
            return 0, len(asked)
        nearest = keys[np.searchsorted(keys, asked).clip(max=len(keys) - 1)]
        found = int(((nearest ^ asked) <= min(by_update, int(_STAMP))).sum())
        return found, len(asked) - found

    def _sample(self, keys: Words) -> Words:
        return keys[keys >> np.uint64(64 - self.halvings) == 0] if self.halvings else keys
