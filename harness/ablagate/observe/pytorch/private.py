"""The private names of torch that observation uses, and what stands in for them in older releases.

If one is missing, importing this fails, and the trial runs unobserved. Private attributes of
modules and tensors are read where they are needed, for speed, and those that no guard covers are
checked here.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

import torch
from torch._C._dynamo import eval_frame
from torch.nn.modules import dropout
from torch.utils.data import dataloader

Function = TypeVar("Function", bound=Callable[..., Any])

_C: Any = torch._C
_frames: Any = eval_frame

Dropout = dropout._DropoutNd
LoaderIterator = dataloader._BaseDataLoaderIter

has_storage = _C._has_storage
is_tracing = _C._is_tracing
any_autocast = _C._is_any_autocast_enabled
forward_gradients = _C._is_fwd_grad_enabled
is_wrapped = _C._functorch.is_functorch_wrapped_tensor
unwrapped = _C._functorch.get_unwrapped
without_transforms = _C._DisableFuncTorch
without_modes = _C.DisableTorchFunction
count_edits = attrgetter("_version")
count_nodes = _C._autograd._get_sequence_nr

count_modes = _C._len_torch_function_stack
pop_mode = _C._pop_torch_function_stack
push_mode = _C._push_on_torch_function_stack

BACKEND_SELECT = _C.DispatchKey.BackendSelect
operator_names = _C._dispatch_get_all_op_names
has_kernel = _C._dispatch_has_kernel_for_dispatch_key
_find_schema, _library = _C._dispatch_find_schema_or_throw, _C._dispatch_library
_default_device = torch._GLOBAL_DEVICE_CONTEXT

EVAL_FRAME, OUTPUT_GRAPH = "torch._dynamo.eval_frame", "torch._dynamo.output_graph"
COMPILING_CONTEXT = "_TorchDynamoContext"
OPTIMIZER_MADE = "_patch_step_function"

_REQUIRED = torch.nn.Module._call_impl, torch.nn.Module._compiled_call_impl


def library(namespace: str) -> Any:
    return _library("IMPL", namespace, "")


def kernel(namespace: str, name: str) -> Any:
    """Runs an operator from the dispatch keys that it is given."""
    base, _, overload = name.partition(".")
    return _find_schema(f"{namespace}::{base}", overload).redispatch_boxed


def default_device_mode() -> object:
    return getattr(_default_device, "device_context", None)


def saved(node: object, name: str) -> torch.Tensor | None:
    """A tensor that a graph's node holds, if it can be read without running a hook."""
    held = getattr(node, f"_raw_saved_{name}", None)
    return held.data if held is not None and getattr(held, "unpack_hook", ...) is None else None


def float32_precisions() -> tuple[str, ...]:
    """How float32 is multiplied: by cuBLAS, on the CPU, and by cuDNN."""
    if read := getattr(_C, "_get_fp32_precision_getter", None):
        return read("cuda", "matmul"), read("mkldnn", "matmul"), read("cuda", "conv")
    products = {"high": "tf32", "medium": "bf16"}.get(torch.get_float32_matmul_precision(), "ieee")
    return products, products, "tf32" if torch.backends.cudnn.allow_tf32 else "ieee"


def uncompiled(function: Function) -> Function:
    """torch.compile compiles neither `function` nor anything that it calls."""
    result: Any = function
    if hasattr(_frames, "set_code_exec_strategy"):
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(function.__code__, _frames._FrameExecStrategy(skip, skip))
    else:

        @passthrough
        @functools.wraps(function)
        def result(*args: Any, **kwargs: Any) -> Any:
            before = _frames.set_eval_frame(None)
            try:
                return function(*args, **kwargs)
            finally:
                _frames.set_eval_frame(before)

    result._torchdynamo_disable = True
    return result  # type: ignore[no-any-return]


def passthrough(function: Function) -> Function:
    """torch.compile does not compile `function` by itself, but does the user code that it calls."""
    if hasattr(_frames, "set_code_exec_strategy"):
        strategy = _frames._FrameExecStrategy(
            _frames._FrameAction.SKIP, _frames._FrameAction.DEFAULT
        )
        _frames.set_code_exec_strategy(function.__code__, strategy)
    else:
        _frames.skip_code(function.__code__)
    return function
