"""Counts the work of matrix kernels, from a hook just above each kernel in torch's dispatcher.

A dispatch mode would see every operator, but it changes some gradients, switches off fast paths
and compilation, and slows pointwise work. A kernel registered under `BackendSelect` does none of
that: it runs below autograd and autocast, on every thread, for the operators that it names only.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from ablagate.observe.pytorch import private
from ablagate.observe.pytorch.private import uncompiled
from ablagate.observe.pytorch.tensors import ORDINARY, tensors_in
from ablagate.observe.pytorch.work.formulas import COMMON, FORMULAS, Formula

_DROPOUTS = {"bernoulli_.float": lambda keep: 1 - keep, "native_dropout": float}
"""Every kind of dropout ends in one of these. Each to the share dropped, from its argument."""
_KEY = private.BACKEND_SELECT
_MATRIX_NAME = re.compile(
    r"(^|_)(\w*(add|sp|sparse)mm|mm|matmul|gemm|linear|mkl_linear|qlinear|q?conv(\dd)?|convolution"
    r"|attention|rnn|lstm|gru)(_|\d|$)"
)
_NOT_MATRIX_WORK = re.compile(r"pack(?!_mm)|reorder|flatten|fused_(lstm|gru)_cell|upsample|search")
_TORCH_NAMESPACES = frozenset(
    "aten prims c10d _c10d_functional _c10d_functional_autograd c10d_functional _dtensor "  # noqa: SIM905
    "profiler inductor inductor_prims debugprims rngprims debug_mode_ops export streams fsdp "
    "quantized _quantized quantization quantized_decomposed onednn mkldnn mkldnn_prepacked mkl "
    "sparse static_runtime symm_mem _test _native flex_lib onnx onnx_symbolic ao bucketing "
    "higher_order _inductor_test _inductor_debug device_mesh triton torchvision".split()
)

_Operator = tuple[str, str]
"""Namespace, and name with overload."""


def _kernels() -> tuple[_Operator, ...]:
    """torch's own operators that do, or by their name may do, matrix work."""
    found = []
    for full_name in sorted(private.operator_names()):
        namespace, _, name = full_name.partition("::")
        base = name.partition(".")[0]
        if namespace == "aten" and base in FORMULAS:
            wanted = True
        else:
            wanted = bool(_MATRIX_NAME.search(base)) and not _NOT_MATRIX_WORK.search(base)
        if wanted and namespace in _TORCH_NAMESPACES and _can_hook(full_name):
            found.append((namespace, name))
    return tuple(found)


def _can_hook(full_name: str) -> bool:
    """A composite operator is seen through its parts; a factory has its own `BackendSelect`."""
    return not any(
        private.has_kernel(full_name, key) for key in ("CompositeImplicitAutograd", "BackendSelect")
    )


class _Thread(threading.local):
    counting = False
    """Inside a kernel that has a formula, whose own products must not count again."""


class Tracer:
    """Rare kernels stay hooked for good, and pass straight through while it is off."""

    def __init__(self) -> None:
        self.reset()
        self.on = False
        self._thread = _Thread()
        self._standing: dict[str, Any] = {}
        self._switched: Any = None
        self._common: list[tuple[str, Callable[..., Any]]] = []
        self._examined: set[str] = set()
        self._extensions: dict[str, int] = {}
        for namespace, name in _kernels():
            base = name.partition(".")[0]
            formula = FORMULAS.get(base) if namespace == "aten" else None
            if formula and name in COMMON:
                self._common.append((name, self._hook(namespace, name, formula)))
            else:
                self._stand(namespace, name, formula)
        self._common += [(name, self._dropout_hook(name)) for name in _DROPOUTS]
        for name in ("uniform_", "normal_"):
            self._standing["aten"].impl(name, _KEY, self._draw_hook(name), True)

    def reset(self) -> None:
        self.flops = 0
        """Counted since the last `take`."""
        self.seen = 0
        self.dropouts: list[float] = []
        self.draw: Callable[[Callable[[], Any], torch.Tensor, str], Any] | None = None
        """Is handed each random fill of a tensor to run."""
        self.unknown: str | None = None
        """A kernel that may have done matrix work, and could not be counted."""

    def switch(self, on: bool) -> None:
        if on == self.on:
            return
        self.on = on
        if on:
            self._switched = private.library("aten")
            for name, hook in self._common:
                self._switched.impl(name, _KEY, hook, True)
        else:
            self._switched.reset()

    def take(self) -> int:
        flops, self.flops = self.flops, 0
        return flops

    def find_extensions(self) -> None:
        """Hook the operators that libraries or the trial have defined since the last look."""
        spaces = {*torch.ops} - _TORCH_NAMESPACES
        extensions = {space: len(vars(getattr(torch.ops, space))) for space in spaces}
        if extensions == self._extensions:
            return
        self._extensions = extensions
        names = set(private.operator_names()) - self._examined
        self._examined |= names
        for full_name in sorted(names):
            namespace, _, name = full_name.partition("::")
            if namespace not in _TORCH_NAMESPACES and _can_hook(full_name):
                self._stand(namespace, name, None)

    def _stand(self, namespace: str, name: str, formula: Formula | None) -> None:
        if namespace not in self._standing:
            self._standing[namespace] = private.library(namespace)
        self._standing[namespace].impl(name, _KEY, self._hook(namespace, name, formula), True)

    def _dropout_hook(self, name: str) -> Callable[..., Any]:
        resume = private.kernel("aten", name)

        @uncompiled
        def hook(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
            share = _DROPOUTS[name](args[1]) if args[1:] else 0.5
            if 0 < share < 1 and args[2:] != (False,) and len(self.dropouts) < 4096:
                self.dropouts.append(round(share, 9))
            return resume(keys.remove(_KEY), *args, **kwargs)

        return hook

    def _draw_hook(self, name: str) -> Callable[..., Any]:
        resume = private.kernel("aten", name)

        @uncompiled
        def hook(keys: Any, tensor: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
            fill = partial(resume, keys.remove(_KEY), tensor, *args, **kwargs)
            if self.draw is None or type(tensor) not in ORDINARY or tensor.is_meta:
                return fill()
            return self.draw(fill, tensor, f"{name[:-1]}{args}")

        return hook

    def _hook(self, namespace: str, name: str, formula: Formula | None) -> Callable[..., Any]:
        thread = self._thread
        base = name.partition(".")[0]
        resume: Any = None

        @uncompiled
        def hook(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal resume
            if resume is None:
                resume = private.kernel(namespace, name)
            keys = keys.remove(_KEY)
            if not self.on or thread.counting or getattr(args and args[0], "is_meta", False):
                return resume(keys, *args, **kwargs)
            if formula is None:
                seen = self.seen
                result = resume(keys, *args, **kwargs)
                if self.seen == seen and (namespace in _TORCH_NAMESPACES or _has_matrices(args)):
                    self.unknown = f"{namespace}::{base}"
                return result
            thread.counting = True
            try:
                result = resume(keys, *args, **kwargs)
            finally:
                thread.counting = False
            try:
                with private.without_modes():
                    self.flops += 2 * formula(args, result)
            except Exception:  # Arguments that this release of torch gives in another form.
                self.unknown = f"{namespace}::{base}"
            self.seen += 1
            return result

        return hook


@cache
def tracer() -> Tracer:
    """The one tracer of this process, since torch has one dispatcher."""
    return Tracer()


def _has_matrices(args: tuple[Any, ...]) -> bool:
    """An extension that takes fewer than two matrices is taken for pointwise work."""
    return sum(tensor.ndim >= 2 for tensor in tensors_in(args)) >= 2
