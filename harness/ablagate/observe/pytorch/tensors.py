"""Reading tensors without disturbing them."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from ablagate.observe.digests import SMALL, Digest, digest_bytes, digest_memory
from ablagate.observe.pytorch import private
from ablagate.observe.rows import BLOCK, powers

_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0))
"""Tensors are read through this, since `numpy()` would forbid their owner to resize them."""
ORDINARY = (torch.Tensor, torch.nn.Parameter)
_SCALARS = frozenset({type(None), bool, int, float, str})
_HEAD = 4096
_WORDS = {1: torch.uint8, 2: torch.int16}


def digest(tensor: torch.Tensor) -> Digest:
    """The digest of a tensor's values. On an accelerator it is computed there, without a wait."""
    try:
        if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous():
            start, length, count = tensor.data_ptr(), tensor.nbytes, tensor.shape[0]
            if start and length <= SMALL and tensor.itemsize >= 4:
                return _MEMORY[start : start + length].tobytes(), count, length // (4 * count)
    except (RuntimeError, ArithmeticError, IndexError):  # Sparse, wrapped, empty or a scalar.
        pass
    tensor = _dense(tensor)
    if not tensor.is_cpu:
        return checksum(tensor)
    return digest_memory(
        _MEMORY[tensor.data_ptr() :][: tensor.nbytes], tensor.shape, tensor.itemsize
    )


def size(tensor: torch.Tensor) -> int:
    """The scalars in a tensor; none in a lazy one that has yet to take shape."""
    return 0 if torch.nn.parameter.is_lazy(tensor) else tensor.numel()


def digest_weight(tensor: torch.Tensor) -> str:
    """A short digest that is the same on every device."""
    if (memory := _memory(tensor)) is None:
        with private.without_transforms():
            tensor = _dense(tensor).cpu()
        memory = _MEMORY[tensor.data_ptr() :][: tensor.nbytes]
    return f"{digest_bytes(memory) >> 24:010x}"


def head(tensor: torch.Tensor) -> bytes:
    """A copy of a tensor's first values."""
    if (memory := _memory(tensor)) is None:
        tensor = first_values(tensor).cpu()
        memory = _MEMORY[tensor.data_ptr() :][: tensor.nbytes]
    return memory[:_HEAD].tobytes()


def first_values(tensor: torch.Tensor) -> torch.Tensor:
    """A copy of them on the tensor's own device, without a wait."""
    return _dense(tensor).reshape(-1)[:_HEAD].clone()


def total(tensor: torch.Tensor) -> torch.Tensor:
    """The sum of a tensor's values, without a wait."""
    tensor = _dense(tensor)
    return tensor.real.sum(dtype=torch.float32)


def word_sum(tensor: torch.Tensor) -> int:
    """A checksum to which the shards of a tensor add up. Only one of several replicas counts."""
    if mesh := getattr(tensor, "device_mesh", None):
        places = zip(tensor.placements, mesh.get_coordinate() or (), strict=False)  # type: ignore[attr-defined]
        if any(placement.is_replicate() and index for placement, index in places):
            return 0
    tensor = _dense(tensor)
    return int(_words(tensor).sum(dtype=torch.int64)) if tensor.numel() else 0


def _words(tensor: torch.Tensor) -> torch.Tensor:
    # A lone element counts as contiguous whatever its stride, which `view` does not accept.
    flat = tensor.as_strided((tensor.numel(),), (1,))
    return flat.view(_WORDS.get(tensor.itemsize, torch.int32))


def local(tensor: torch.Tensor) -> torch.Tensor:
    """The part of a sharded tensor that this rank holds."""
    return getattr(tensor, "_local_tensor", tensor)


def checksum(tensor: torch.Tensor) -> Digest:
    """`digest` of a contiguous tensor in torch's own operators, which any device can run."""
    count = len(tensor) if tensor.ndim else 1
    sums = torch.zeros(count, dtype=torch.int64, device=tensor.device)
    if not tensor.numel():
        return sums, count, 0
    words = _words(tensor).view(count, -1)
    for block in reversed(words.split(BLOCK, dim=1)):
        weights = _powers(tensor.device)[: block.shape[1]]
        sums = sums * int(powers(2, BLOCK)[1]) + (block * weights).sum(1)
    return sums, count, words.shape[1]


@cache
def _powers(device: torch.device) -> torch.Tensor:
    with torch.inference_mode(False):
        return torch.from_numpy(powers(BLOCK)).to(device)


def _memory(tensor: torch.Tensor) -> memoryview | None:
    """The bytes of an ordinary tensor on the CPU."""
    try:
        if type(tensor) in ORDINARY and tensor.is_cpu and tensor.is_contiguous():
            start = tensor.data_ptr()
            held = start and tensor.untyped_storage().nbytes()
            return _MEMORY[start : start + tensor.nbytes] if held else None
    except RuntimeError:
        pass
    return None


def tensors_in(value: object, depth: int = 0) -> list[torch.Tensor]:
    """The tensors among a call's arguments or results."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, (tuple, list)):
        parts: Any = value
    elif isinstance(value, Mapping):
        parts = value.values()
    elif hasattr(value, "__dataclass_fields__"):
        parts = [getattr(value, name, None) for name in value.__dataclass_fields__]
    else:
        return []
    found = []
    for part in parts:
        if isinstance(part, torch.Tensor):
            found.append(part)
        elif type(part) not in _SCALARS and depth < 4:
            found += tensors_in(part, depth + 1)
    return found


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """A plain contiguous tensor that holds all that `tensor` does on this rank."""
    tensor = local(tensor)
    while private.is_wrapped(tensor):
        tensor = private.unwrapped(tensor)
    with private.without_modes(), private.without_transforms():
        tensor = tensor.detach()
        if hasattr(tensor, "__tensor_flatten__"):
            parts = [getattr(tensor, name) for name in tensor.__tensor_flatten__()[0]]
        elif tensor.is_nested:
            parts = list(tensor.unbind())
        elif tensor.is_mkldnn:
            parts = [tensor.to_dense()]
        elif tensor.layout is not torch.strided:
            sparse = tensor.to_sparse_coo().coalesce()
            parts = [sparse.indices(), sparse.values()]
        elif tensor.is_quantized:
            parts = [tensor.int_repr()]
        elif (
            tensor.is_meta or tensor._is_zerotensor() or not tensor.untyped_storage().nbytes()
        ):  # FSDP frees it.
            return torch.empty(0, device="cpu")
        else:
            return tensor.resolve_conj().resolve_neg().contiguous()
        return torch.cat([_dense(part).reshape(-1).view(torch.uint8) for part in parts])
