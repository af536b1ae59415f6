"""Row digests against their definition, on the host and as a device computes them."""

import numpy as np
import pytest
import torch

from ablagate.observe import rows
from ablagate.observe.digests import BASE, digest_leaf
from ablagate.observe.pytorch import tensors

_source = torch.Generator().manual_seed(0)
TENSORS = {
    "floats": torch.randn(5, 3, generator=_source),
    "labels": torch.arange(-2, 5),
    "the last column of one row": torch.arange(6)[None][:, -1],
    "half": torch.randn(3, 5, generator=_source).half(),
    "bytes": torch.arange(250, dtype=torch.uint8).view(2, 125),
    "flags": torch.tensor([True, False, True]),
    "a scalar": torch.tensor(2.5, dtype=torch.float64),
    "nothing": torch.empty(0, 3),
    "long rows": torch.randn(2, 2 * rows.BLOCK + 7, generator=_source),
    "transposed": torch.randn(4, 3, generator=_source).T,
}


def polynomial(tensor):
    array = np.ascontiguousarray(tensor.numpy())
    words = np.frombuffer(array.tobytes(), {1: np.uint8, 2: np.int16}.get(array.itemsize, np.int32))
    total = 0
    for word in reversed(words.tolist()):
        total = (total * BASE + word) % 2**64
    return total


@pytest.mark.parametrize("name", TENSORS)
def test_host_device_and_numpy_give_the_polynomial(name):
    tensor = TENSORS[name]
    digests = [
        tensors.digest(tensor),
        tensors.checksum(tensor.contiguous()),
        digest_leaf(tensor.numpy(), None),
    ]
    wholes, parts = rows.read(digests)
    assert wholes == [polynomial(tensor)] * 3
    expected = [polynomial(row) for row in torch.atleast_1d(tensor)]
    assert [part.view(np.uint64).tolist() for part in parts] == [expected] * 3


def test_large_sets_stay_bounded_and_equal_in_any_order():
    numbers = np.arange(1_000_000)
    one, other, less = rows.RowSet(), rows.RowSet(), rows.RowSet()
    for part in np.split(numbers, 100):
        one.add(part, updates=1 + part[0] // 10_000)
    other.add(np.concatenate([numbers[::-1], numbers[:500]]))
    less.add(numbers[100:])
    assert one.digest() == other.digest() != less.digest()
    assert len(one.keys()) <= 2**18
    assert len(one) == pytest.approx(1_000_000, rel=0.01)
    seen, fresh = one.held(np.arange(400_000, 600_000), by_update=50)
    assert seen / (seen + fresh) == pytest.approx(0.5, abs=0.02)
