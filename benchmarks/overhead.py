"""What observation costs: training time over that of the bare loop, beside FlopCounterMode.

    python benchmarks/overhead.py [--ours] [--gpu] [PART OF A LOOP'S NAME]

Each way of running a loop has a process of its own. They take turns on one core, about 20 ms at a
time, so a busy machine slows them alike. A time is the CPU time of a whole trial: starting the
observer, building the model, training and finishing.
"""

import contextlib
import gc
import importlib
import json
import multiprocessing
import os
import sys
import time
from dataclasses import asdict

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.flop_counter import FlopCounterMode

from ablagate.observe import PRELOAD, Observer, warm_up

TURNS = 200
GPU = "--gpu" in sys.argv


def perceptron():
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*layers), torch.randn(2048, 64), 32


def transformer(size=16):
    layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True)
    layers = [nn.Embedding(100, 64), nn.TransformerEncoder(layer, 2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(32 * 64, 10)), torch.randint(100, (2048, 32)), size


def many_tensors():
    blocks = [nn.Sequential(nn.Linear(16, 16), nn.LayerNorm(16)) for _ in range(1250)]
    return nn.Sequential(*blocks), torch.randn(2048, 16), 32


def on_gpu():
    layer = nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0, batch_first=True)
    layers = [nn.Embedding(100, 512), nn.TransformerEncoder(layer, 6), nn.Flatten()]
    model = nn.Sequential(*layers, nn.Linear(128 * 512, 10))
    return model.cuda(), torch.randint(100, (2048, 128)), 16


def sliced(x, y, size):
    while True:
        rows = torch.randint(len(x), (size,))
        yield x[rows], y[rows]


def loaded(x, y, size):
    while True:
        yield from DataLoader(TensorDataset(x, y), size, shuffle=True)


LOOPS = {
    "Perceptron, own batches": (perceptron, sliced, 30),
    "Perceptron, DataLoader": (perceptron, loaded, 25),
    "Transformer, DataLoader": (transformer, loaded, 2),
    "Transformer, larger batches": (lambda: transformer(28), loaded, 2),
    "5,000 tensors, DataLoader": (many_tensors, loaded, 1),
}
"""Each loop's model, its batches, and its updates in a turn."""
if GPU:
    LOOPS = {"Transformer on a GPU, DataLoader": (on_gpu, loaded, 2)}


@contextlib.contextmanager
def observed(report, **options):
    observer = Observer(0, **options)
    observer.start()
    yield
    report["bytes"] = len(json.dumps(asdict(observer.finish())))


WAYS = {
    "bare": (lambda report: contextlib.nullcontext(), 1),
    "ablagate": (observed, 1),
    "`trace: all`": (lambda report: observed(report, trace_all=True), 1),
    "`FlopCounterMode`": (lambda report: FlopCounterMode(display=False), 8),
}
"""Each way's context, and one in how many turns it takes."""


def trial(pipe, way, build, batches, updates):
    context, every = WAYS[way]
    report = {}
    torch.manual_seed(0)
    pipe.recv()
    start = time.process_time()
    with context(report):
        model, x, size = build()
        optimizer = torch.optim.AdamW(model.parameters())
        source = batches(x, torch.randint(10, (len(x),)), size)
        for _ in range(TURNS // every):
            for _, (inputs, labels) in zip(range(updates), source, strict=False):
                if GPU:
                    inputs, labels = inputs.cuda(), labels.cuda()
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(inputs), labels).backward()
                optimizer.step()
            if GPU:
                torch.cuda.synchronize()  # It spins, so the wait counts as CPU time.
            pipe.send(None)
            pipe.recv()
    pipe.send({"seconds": (time.process_time() - start) / (TURNS // every * updates), **report})


def measure(loop):
    pipes = {}
    for way in WAYS:
        pipes[way], theirs = multiprocessing.Pipe()
        multiprocessing.get_context("fork").Process(target=trial, args=(theirs, way, *loop)).start()
    reports = {}
    for turn in range(TURNS + 1):
        for way, pipe in pipes.items():
            if turn % WAYS[way][1] == 0:
                pipe.send(None)
                reports[way] = pipe.recv()
    return reports


def main():
    torch.set_num_threads(1)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    for name in PRELOAD:
        importlib.import_module(name)
    warm_up()
    gc.freeze()
    if "--ours" in sys.argv:
        del WAYS["`trace: all`"], WAYS["`FlopCounterMode`"]
    wanted = "".join(word for word in sys.argv[1:] if not word.startswith("--"))
    others = list(WAYS)[1:]
    print(f"| Loop | Updates | Bare update | {' | '.join(others)} | Evidence |")
    print("|---" + "|---:" * (len(others) + 3) + "|")
    for name, loop in LOOPS.items():
        if wanted not in name:
            continue
        reports = measure(loop)
        bare = reports["bare"]["seconds"]
        cells = [name, f"{TURNS * loop[2]:,}", f"{bare * 1e3:.2f} ms"]
        cells += [f"{reports[way]['seconds'] / bare:.2f}x" for way in others]
        print(f"| {' | '.join(cells)} | {reports['ablagate']['bytes'] / 1e3:.1f} kB |", flush=True)


if __name__ == "__main__":
    main()
