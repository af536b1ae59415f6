"""Sees into compiled code without entering its graphs.

The call of a compiled function is a top-level call. Each graph is wrapped after it has been
compiled, and reports the modules whose parameters it is given whenever it runs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ablagate.observe.patches import Patches
from ablagate.observe.pytorch import calls, private
from ablagate.observe.pytorch.private import passthrough, uncompiled
from ablagate.observe.pytorch.watch import Watch


def install(watch: Watch, patches: Patches) -> None:
    patches.on_import(private.EVAL_FRAME, watch.guarded(lambda one: _entries(watch, patches, one)))
    patches.on_import(private.OUTPUT_GRAPH, watch.guarded(lambda one: _graphs(watch, patches, one)))


def _entries(watch: Watch, patches: Patches, eval_frame: Any) -> None:
    contexts = getattr(eval_frame, private.COMPILING_CONTEXT)
    optimize = contexts.__call__

    @watch.guarded
    def enter(target: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        if watch.labels.pushed:
            watch.labels.close()
        entered = not watch.inside and watch.sink is not None and not watch.stepping
        entered = entered and watch.enter(
            target if isinstance(target, nn.Module) else None, args, kwargs
        )
        watch.boundary = calls.shapes(args, kwargs)
        watch.entered_eagerly.clear()
        return entered

    @functools.wraps(optimize)
    def optimize_and_watch(context: Any, function: Any) -> Any:
        compiled = optimize(context, function)
        if isinstance(compiled, (type, nn.Module)):
            return compiled  # Its `forward` has come through here.
        target = getattr(function, "__self__", None)

        @passthrough
        @functools.wraps(compiled)
        def run(*args: Any, **kwargs: Any) -> Any:
            if torch.compiler.is_dynamo_compiling() or watch.boundary is not None:
                return compiled(*args, **kwargs)
            entered, result = enter(target, args, kwargs), None
            try:
                result = compiled(*args, **kwargs)
            finally:
                watch.boundary = None
                if entered:
                    watch.leave(result)
            return result

        # So that compiling it again still unwraps it to the user's function.
        run._torchdynamo_wrapper_id = id(run)  # type: ignore[attr-defined]
        return run

    patches.replace(contexts, "__call__", optimize_and_watch)


def _graphs(watch: Watch, patches: Patches, output_graph: Any) -> None:
    compile_graph = output_graph.OutputGraph.call_user_compiler

    @functools.wraps(compile_graph)
    def compile_and_watch(graph: Any, module: torch.fx.GraphModule, *rest: Any) -> Any:
        uses = watch.guarded(lambda: _parameter_uses(module, graph.example_inputs()))()
        # A compiler may run kernels to time them or to fold constants.
        tracing = watch.work.tracer.on
        watch.work.tracer.switch(False)
        try:
            compiled: Callable[..., Any] = compile_graph(graph, module, *rest)
        finally:
            watch.work.tracer.switch(tracing)
        if graph.export or not uses:
            return compiled

        report = watch.guarded(lambda args: _report(watch, [(args[at], n) for at, n in uses]))

        @uncompiled
        def run(*args: Any) -> Any:
            report(args)
            return compiled(*args)

        return run

    patches.replace(output_graph.OutputGraph, "call_user_compiler", compile_and_watch)


def _parameter_uses(module: torch.fx.GraphModule, inputs: list[Any]) -> list[tuple[int, int]]:
    """Which inputs of a graph are parameters, and in how many module calls each is used."""
    uses = []
    for index, node in enumerate(module.graph.find_nodes(op="placeholder")):
        if isinstance(inputs[index], nn.Parameter):
            stacks = {repr(user.meta.get("nn_module_stack")) for user in node.users}
            uses.append((index, len(stacks)))
    return uses


def _report(watch: Watch, uses: list[tuple[torch.Tensor, int]]) -> None:
    if watch.sink is None or watch.stepping:
        return
    watch.calls.compiled = True
    watch.weights.adopt_tensors(tensor for tensor, _ in uses)
    watch.sink.append(calls.formats_of(tensor for tensor, _ in uses))
    owners = {}
    for tensor, count in uses:
        if (owner := watch.weights.owner(tensor)) is not None:
            owners[id(owner)] = (owner, count)
    autocast = private.any_autocast() and calls.autocast()
    for key, (owner, count) in owners.items():
        if key not in watch.entered_eagerly:
            watch.sink += [
                (type(owner), watch.boundary or (), owner.training, autocast, watch.top)
            ] * count
