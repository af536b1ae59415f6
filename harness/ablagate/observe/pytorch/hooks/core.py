"""The patches on modules, backward passes, optimizers and checkpoints.

Global module hooks are not used: they slow every call and break compiled models.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit import ScriptModule
from torch.nn.modules import module as modules
from torch.optim import optimizer as optimizers
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ablagate.observe.patches import Patches
from ablagate.observe.pytorch import calls, private
from ablagate.observe.pytorch.calls import Call
from ablagate.observe.pytorch.private import passthrough, uncompiled
from ablagate.observe.pytorch.tensors import ORDINARY
from ablagate.observe.pytorch.watch import Watch


def install(watch: Watch, patches: Patches) -> None:
    _module_calls(watch, patches)
    _module_lives(watch, patches)
    _aliases(watch, patches)
    _backward(watch, patches)
    _steps(watch, patches)
    _checkpoints(watch, patches)


def _module_calls(watch: Watch, patches: Patches) -> None:
    original: Callable[..., Any] = nn.Module.__call__
    is_dynamo, is_compiling = torch.compiler.is_dynamo_compiling, torch.compiler.is_compiling
    is_tracing = private.is_tracing
    any_autocast = private.any_autocast
    streams = watch.streams

    @passthrough
    @functools.wraps(original)
    def call_and_watch(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo() or module._compiled_call_impl:
            return original(module, *args, **kwargs)
        if watch.sink is None:  # Checkpointing repeats the call, which must draw as it did.
            if (
                streams.inside
                or watch.captured is not None
                or is_compiling()
                or not _draws_apart(module)
            ):
                return original(module, *args, **kwargs)
            return streams.run(original, module, *args, **kwargs)
        top_level = False
        if not watch.inside or watch.boundary is not None:
            if is_compiling() or is_tracing():
                return original(module, *args, **kwargs)
            top_level = not watch.inside and watch.enter(module, args, kwargs)
            if isinstance(module, private.Dropout) and not watch.inside:
                return streams.run(original, module, *args, **kwargs)
        sink, whole = watch.sink, 0
        for parameter in module._parameters.values():
            if parameter is not None:
                shape: Any = watch.boundary
                if shape is not None:
                    watch.entered_eagerly.add(id(module))
                elif len(args) == 1 and not kwargs and type(args[0]) is Tensor:
                    try:
                        shape = args[0].shape
                    except RuntimeError:
                        shape = ("nested",)
                else:
                    shape = calls.shapes(args, kwargs)
                autocast = any_autocast() and calls.autocast()
                sink.append((type(module), shape, module.training, autocast, watch.top))
                break
        else:
            plain = type(module._parameters) is dict and "_former_parameters" not in module.__dict__
            if not (module.training and watch.mode and plain):
                whole = without_weights(module, sink, args, kwargs)
        # This is all that `original` would do, and a frame saved pays for the frame added.
        if not (top_level or whole):
            return module._call_impl(*args, **kwargs)
        result = None
        try:
            result = module._call_impl(*args, **kwargs)
        finally:
            if whole:
                del sink[whole:]
            if top_level:
                watch.leave(result)
        return result

    @watch.guarded
    def without_weights(module: nn.Module, sink: list[Call], args: Any, kwargs: Any) -> int:
        """Record the few such calls that count. If one stands for its parts, where they begin."""
        kind, training = type(module), module.training
        # An arm may lack dropout, but not have it in the wrong mode.
        if isinstance(module, private.Dropout) and watch.inside and training != watch.mode:
            sink.append((kind, None, training, False, watch.top))
        # A replica of `DataParallel` holds its weights as plain attributes.
        elif vars(module).get("_former_parameters"):
            shape = args[0].shape if len(args) == 1 and not kwargs else calls.shapes(args, kwargs)
            sink.append((kind, shape, training, any_autocast() and calls.autocast(), watch.top))
        # TorchScript hides its inner calls, so each owner of weights counts as called once.
        elif isinstance(module, ScriptModule):
            watch.calls.compiled = True
            owners = (part for part in module.modules() if len(part._parameters))
            shapes = calls.shapes(args, kwargs)
            sink += [(kind, shapes, part.training, False, watch.top) for part in owners]
        # Its activation decides whether it runs as one fused kernel or calls its parts.
        elif kind is nn.TransformerEncoderLayer and not training and not torch.is_grad_enabled():
            autocast = any_autocast() and calls.autocast()
            sink.append((kind, calls.shapes(args[:1], {}), False, autocast, watch.top))
            return len(sink)
        return 0

    patches.replace(nn.Module, "__call__", call_and_watch)


def _draws_apart(module: nn.Module) -> bool:
    return isinstance(module, private.Dropout) or next(module.parameters(), None) is not None


def _after(
    watch: Watch, patches: Patches, owner: object, name: str, action: Callable[..., None]
) -> None:
    """Call `action` with the arguments of `owner.name`, whenever that has returned."""
    original, guarded = getattr(owner, name), watch.guarded(action)

    @passthrough
    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if not torch.compiler.is_dynamo_compiling():
            guarded(*args, **kwargs)
        return result

    patches.replace(owner, name, patched)


def _module_lives(watch: Watch, patches: Patches) -> None:
    weights = watch.weights

    def made(module: nn.Module, /, *_: object, **__: object) -> None:
        weights.modules[id(module)] = module
        weights.inheritors.discard(id(module))
        (weights.latecomers.add if weights.updates else weights.latecomers.discard)(id(module))
        watch.streams.split()

    def copied(module: nn.Module, /, *_: object, **__: object) -> None:
        weights.modules[id(module)] = module
        if weights.updates:
            weights.inheritors.add(id(module))

    load = nn.Module.load_state_dict

    @uncompiled
    @functools.wraps(load)
    def load_and_watch(module: nn.Module, state_dict: Any, *args: Any, **kwargs: Any) -> Any:
        result = load(module, state_dict, *args, **kwargs)
        watch.guarded(lambda: weights.load(module, state_dict, result.missing_keys))()
        return result

    _after(watch, patches, nn.Module, "__init__", made)
    _after(watch, patches, nn.Module, "__setstate__", copied)
    patches.replace(nn.Module, "load_state_dict", load_and_watch)
    _after(watch, patches, nn.Module, "_apply", lambda *_, **__: watch.models.forget())
    patches.enter_context(modules.register_module_parameter_registration_hook(watch.models.forget))
    patches.enter_context(
        modules.register_module_parameter_registration_hook(watch.guarded(watch.streams.registered))
    )
    patches.enter_context(modules.register_module_module_registration_hook(watch.models.forget))


def _aliases(watch: Watch, patches: Patches) -> None:
    data: Any = Tensor.data
    live, aliases = watch.weights.live, watch.weights.aliases
    given, replaced = watch.guarded(aliases.given), watch.guarded(aliases.replaced)

    def watched(parameter: Tensor) -> bool:
        busy = watch.stepping or watch.captured is not None or torch.compiler.is_compiling()
        return not busy and type(parameter) is nn.Parameter and id(parameter) in live

    @uncompiled
    def read(parameter: Tensor) -> Any:
        alias = data.__get__(parameter)
        if watched(parameter):
            given(parameter, alias)
        return alias

    @uncompiled
    def write(parameter: Tensor, value: Tensor) -> None:
        if watched(parameter) and type(value) in ORDINARY and private.has_storage(value):
            replaced(parameter, data.__get__(parameter), value)
        data.__set__(parameter, value)

    nn.Parameter.data = property(read, write)  # type: ignore[assignment]
    patches.callback(delattr, nn.Parameter, "data")


def _backward(watch: Watch, patches: Patches) -> None:
    def watched(backward: Callable[..., None]) -> Callable[..., None]:
        @uncompiled
        @functools.wraps(backward)
        def backward_and_watch(*args: Any, **kwargs: Any) -> None:
            if watch.sink is None:
                return backward(*args, **kwargs)
            watch.begin_backward(args[0] if args else None)
            try:
                return backward(*args, **kwargs)
            finally:
                watch.end_backward()

        return backward_and_watch

    # The method too, so that the watch for labels is off the stack before it dispatches.
    patches.replace(Tensor, "backward", watched(Tensor.backward))
    patches.replace(torch.autograd, "backward", watched(torch.autograd.backward))


def _steps(watch: Watch, patches: Patches) -> None:
    scaled_step, react = torch.amp.GradScaler.step, ReduceLROnPlateau.step

    def made(*_: object, **__: object) -> None:
        watch.optimizer_made()

    def given(optimizer: Any, *_: object, **__: object) -> None:
        watch.weights.held.update(map(id, optimizer.param_groups[-1]["params"]))
        watch.models.optimized += 1

    def clipped_norm(parameters: object, max_norm: object, *_: object, **__: object) -> None:
        watch.optimizers.clipped("norm", max_norm)
        watch.between.excused = True

    def clipped_value(parameters: object, clip_value: object, *_: object, **__: object) -> None:
        watch.optimizers.clipped("value", clip_value)
        watch.between.excused = True

    def plateau_made(schedule: ReduceLROnPlateau, /, *_: object, **__: object) -> None:
        watch.optimizers.plateau(schedule, _rates(schedule))

    @passthrough
    @functools.wraps(scaled_step)
    def step_or_skip(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """A step that overflowed is still an update: its batch and its schedule have moved on."""
        steps, log = watch.steps, watch.between
        log.excused |= scaler.is_enabled()
        result = scaled_step(scaler, optimizer, *args, **kwargs)
        if watch.steps == steps and watch.captured is None:
            if log.infinite_at == watch.weights.updates + 1:
                log.infinite_at = 0
            watch.begin_step(optimizer)
            watch.end_step(optimizer)
        return result

    @functools.wraps(react)
    def react_and_watch(schedule: ReduceLROnPlateau, *args: Any, **kwargs: Any) -> None:
        rates = watch.guarded(_rates)(schedule)
        react(schedule, *args, **kwargs)
        watch.guarded(watch.optimizers.plateau)(schedule, rates)

    _after(watch, patches, torch.optim.Optimizer, private.OPTIMIZER_MADE, made)
    _after(watch, patches, torch.optim.Optimizer, "add_param_group", given)
    _after(watch, patches, ReduceLROnPlateau, "__init__", plateau_made)
    for module in (nn.utils, nn.utils.clip_grad):
        _after(watch, patches, module, "clip_grad_norm_", clipped_norm)
        _after(watch, patches, module, "clip_grad_value_", clipped_value)
    patches.replace(ReduceLROnPlateau, "step", react_and_watch)
    patches.replace(torch.amp.GradScaler, "step", step_or_skip)
    patches.enter_context(optimizers.register_optimizer_step_pre_hook(watch.begin_step))
    patches.enter_context(optimizers.register_optimizer_step_post_hook(watch.end_step))


def _rates(schedule: ReduceLROnPlateau) -> list[float]:
    return [float(group["lr"]) for group in schedule.optimizer.param_groups]


def _checkpoints(watch: Watch, patches: Patches) -> None:
    def saved(obj: object, f: object, *_: object, **__: object) -> None:
        destination = os.fspath(f) if isinstance(f, (str, os.PathLike)) else "a file object"
        with private.without_modes():
            watch.weights.save(str(destination), _weights_in(obj))

    _after(watch, patches, torch, "save", saved)


def _weights_in(checkpoint: object, depth: int = 0) -> list[Tensor]:
    """The tensors of a checkpoint, without its optimizer's state."""
    if isinstance(checkpoint, nn.Module):
        checkpoint = checkpoint.state_dict()
    if isinstance(checkpoint, Mapping) and "param_groups" not in checkpoint:
        checkpoint = list(checkpoint.values())
    if isinstance(checkpoint, (list, tuple)) and depth < 4:
        return [tensor for part in checkpoint for tensor in _weights_in(part, depth + 1)]
    return [checkpoint] if isinstance(checkpoint, Tensor) else []
