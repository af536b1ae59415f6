"""Reading tensors without disturbing them, and keeping our own code out of compiled graphs."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch._C._dynamo import eval_frame

from ablagate.observe.digests import Digest, digest_bytes, digest_text

Function = TypeVar("Function", bound=Callable[..., Any])

_SKIP, _DEFAULT = eval_frame._FrameAction.SKIP, eval_frame._FrameAction.DEFAULT
_MEMORY = memoryview((ctypes.c_char * sys.maxsize).from_address(0))
"""Tensors are read through this, since `numpy()` would forbid their owner to resize them."""
_CHUNK = 1 << 22
_is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor


def uncompiled(function: Function) -> Function:
    """torch.compile compiles neither `function` nor anything that it calls."""
    eval_frame.set_code_exec_strategy(
        function.__code__, eval_frame._FrameExecStrategy(_SKIP, _SKIP)
    )
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def passthrough(function: Function) -> Function:
    """torch.compile does not compile `function` by itself, but does the user code that it calls."""
    eval_frame.set_code_exec_strategy(
        function.__code__, eval_frame._FrameExecStrategy(_SKIP, _DEFAULT)
    )
    return function


def digest(tensor: torch.Tensor) -> Digest:
    """The digest of a tensor's values. On an accelerator it is computed there, without a wait."""
    try:
        if type(tensor) is torch.Tensor and tensor.is_cpu and tensor.is_contiguous():
            start = tensor.data_ptr()
            return digest_bytes(_MEMORY[start : start + tensor.nbytes])
    except RuntimeError:  # It is sparse, or wrapped by `torch.func`.
        pass
    tensor = _dense(tensor)
    if not tensor.is_cpu:
        return checksum(tensor)
    return digest_bytes(_MEMORY[tensor.data_ptr() :][: tensor.nbytes])


def size(tensor: torch.Tensor) -> int:
    """The scalars in a tensor; none in a lazy one that has yet to take shape."""
    return 0 if torch.nn.parameter.is_lazy(tensor) else tensor.numel()


def digest_weight(tensor: torch.Tensor) -> str:
    """A short digest that is the same on every device."""
    with torch._C._DisableFuncTorch():
        return f"{digest(_dense(tensor).cpu()) >> 24:010x}"


def totals(result: object) -> Any:
    """The sum of the first tensor in `result`, without a wait."""
    return sum(_dense(tensor).sum().double() for tensor in tensors_in(result)[:1])


def checksum(tensor: torch.Tensor) -> torch.Tensor:
    """A position-weighted sum of a contiguous tensor's words, in wrapping integer arithmetic."""
    word = torch.int32 if tensor.element_size() % 4 == 0 else torch.uint8
    total = torch.zeros((), dtype=torch.int64, device=tensor.device)
    for chunk in tensor.reshape(-1).view(word).split(_CHUNK):
        weights = torch.arange(1, len(chunk) + 1, device=tensor.device) * 0x5851F42D4C957F2D
        weights = (weights ^ (weights >> 29)) | 1
        total = total * 0x14057B7EF767814F + (weights * (chunk + weights)).sum()
    return total


def fetch(digests: list[Digest]) -> list[int]:
    waiting = [digest for digest in digests if type(digest) is not int]
    if not waiting:
        return digests
    values = iter(torch.stack([digest.to(waiting[0].device) for digest in waiting]).tolist())
    return [digest if type(digest) is int else digest_text(str(next(values))) for digest in digests]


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
        elif depth < 4:
            found += tensors_in(part, depth + 1)
    return found


def _dense(tensor: torch.Tensor) -> torch.Tensor:
    """A plain contiguous tensor that holds all that `tensor` does on this rank."""
    tensor = getattr(tensor, "_local_tensor", tensor)
    while _is_wrapped(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    with torch._C.DisableTorchFunction(), torch._C._DisableFuncTorch():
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
        elif tensor.is_meta or tensor._is_zerotensor():
            return torch.empty(0, device="cpu")
        else:
            return tensor.resolve_conj().resolve_neg().contiguous()
        return torch.cat([_dense(part).reshape(-1).view(torch.uint8) for part in parts])
