"""The multiply-adds of torch's matrix kernels, from their arguments and results.

A kernel that is not listed here but is built from listed ones is counted through them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

Formula = Callable[[Sequence[Any], Any], int]


def _product(first: int) -> Formula:
    """A product whose operands are the arguments `first` and the next; either may be sparse."""

    def count(args: Sequence[Any], result: Any) -> int:
        left, right = args[first : first + 2]
        if left.is_nested:
            pairs = zip(left.unbind(), right.unbind(), strict=True)
            return sum(one.numel() * other.shape[-1] for one, other in pairs)
        if _is_sparse(right) and not _is_sparse(left):
            return int(_entries(right) * left.shape[-2])
        return int(_entries(left) * (right.shape[-1] if right.ndim > 1 else 1))

    return count


def _is_sparse(tensor: Tensor) -> bool:
    return "sparse" in str(tensor.layout)


def _entries(tensor: Tensor) -> int:
    return tensor._nnz() if _is_sparse(tensor) else tensor.numel()


def _convolution(args: Sequence[Any], result: Any) -> int:
    image, weight, transposed = args[0], args[1], args[6]
    return int((image if transposed else result).numel() * math.prod(weight.shape[1:]))


def _convolution_backward(args: Sequence[Any], result: Any) -> int:
    gradient, image, weight, transposed, wanted = args[0], args[1], args[2], args[7], args[10]
    each = (image if transposed else gradient).numel() * math.prod(weight.shape[1:])
    return int(each * (wanted[0] + wanted[1]))


def _attention(args: Sequence[Any], result: Any) -> int:
    """Scores and their weighted sum. A mask or causality saves nothing, as in the plain kernel."""
    query, key, value = args[:3]
    if query.is_nested:
        triples = zip(query.unbind(), key.unbind(), value.unbind(), strict=True)
        return sum(_attention(triple, None) for triple in triples)
    return int(math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1]))


def _attention_backward(args: Sequence[Any], result: Any) -> int:
    """The four products of the plain kernel, so that the choice of kernel does not count."""
    return 2 * _attention(args[1:], None)


def _lengths(sequences: Tensor) -> list[int]:
    if sequences.is_nested:
        return [len(sequence) for sequence in sequences.unbind()]
    return [sequences.shape[1]] * sequences.shape[0]


def _self_attention(sequences: Tensor, width: int) -> int:
    return sum(4 * length * width**2 + 2 * length**2 * width for length in _lengths(sequences))


def _multi_head_attention(args: Sequence[Any], result: Any) -> int:
    return _self_attention(args[0], args[3])


def _encoder_layer(args: Sequence[Any], result: Any) -> int:
    feed_forward: int = args[14].numel() + args[16].numel()
    return _self_attention(args[0], args[1]) + sum(_lengths(args[0])) * feed_forward


def _recurrent(inputs: Tensor, weights: Sequence[Tensor]) -> int:
    """Every position passes once through each weight matrix."""
    return math.prod(inputs.shape[:-1]) * sum(w.numel() for w in weights if w.ndim == 2)


def _grouped(args: Sequence[Any], result: Any) -> int:
    """Each group has its own part of the rows, columns or inner dimension of a 2-D operand."""
    left, right = args[:2]
    if left.ndim == 3 and right.ndim == 2:
        return int(left.shape[1] * right.numel())
    return int(left.numel() * right.shape[-1])


def _distances(first: Tensor, second: Tensor) -> int:
    return first.numel() * second.shape[-2]


_PRODUCTS = ("mm", "bmm", "mv", "dot", "vdot", "_int_mm", "_scaled_mm", "_scaled_mm_v2")
_ACCUMULATING = ("addmm", "baddbmm", "addbmm", "addmv")
_ATTENTION = (
    "_scaled_dot_product_flash_attention_for_cpu",
    "_scaled_dot_product_flash_attention",
    "_scaled_dot_product_efficient_attention",
    "_scaled_dot_product_cudnn_attention",
    "_scaled_dot_product_fused_attention_overrideable",
)

FORMULAS: dict[str, Formula] = {
    **dict.fromkeys(_PRODUCTS, _product(0)),
    **dict.fromkeys((*_ACCUMULATING, "_addmm_activation", "_sparse_addmm"), _product(1)),
    **{f"{name}_": _product(1) for name in _ACCUMULATING},
    **dict.fromkeys(_ATTENTION, _attention),
    **{f"{name}_backward": _attention_backward for name in _ATTENTION},
    "_scaled_dot_product_attention_math_for_mps": _attention,
    **dict.fromkeys(("_grouped_mm", "_scaled_grouped_mm", "_scaled_grouped_mm_v2"), _grouped),
    "addr": lambda args, result: int(result.numel()),
    "convolution": _convolution,
    "_convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "_native_multi_head_attention": _multi_head_attention,
    "_transformer_encoder_layer_fwd": _encoder_layer,
    "mkldnn_rnn_layer": lambda args, result: _recurrent(args[0], args[1:3]),
    "mkldnn_rnn_layer_backward": lambda args, result: 2 * _recurrent(args[0], args[1:3]),
    "_cudnn_rnn": lambda args, result: _recurrent(args[0], args[1]),
    "_cudnn_rnn_backward": lambda args, result: 2 * _recurrent(args[0], args[1]),
    "miopen_rnn": lambda args, result: _recurrent(args[0], args[1]),
    "miopen_rnn_backward": lambda args, result: 2 * _recurrent(args[0], args[1]),
    "_cdist_forward": lambda args, result: _distances(args[0], args[1]),
    "_cdist_backward": lambda args, result: _distances(args[1], args[2]),
}

COMMON = frozenset(
    {
        "mm",
        "bmm",
        "mv",
        "addmm",
        "mm.out",
        "bmm.out",
        "addmm.out",
        "baddbmm",
        "convolution",
        "_convolution",
        "convolution_backward",
        *_ATTENTION[:1],
        f"{_ATTENTION[0]}_backward",
    }
)
"""Kernels that a fast loop may call often, and that are therefore hooked only while tracing."""
