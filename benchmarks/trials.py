"""The cost of one more trial, beside one more job of Hydra's multirun.

    python benchmarks/trials.py            # needs the `benchmarks` extra
    python benchmarks/trials.py --memory   # peak memory at 1,000 and 10,000 trials

Both tools run whole, from their command lines, one trial at a time, on a function that imports
torch and draws one number. The cost is the slope between a small study and a large one.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

TRIAL = """
import torch

def trial(t):
    t.log(x=torch.rand(()))
"""
HYDRA = """
import hydra, torch

@hydra.main(version_base=None)
def main(config):
    torch.manual_seed(config.seed)
    print(torch.rand(()))

main()
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    driver_bytes: int
    supervisor_bytes: int


def measure(files: dict[str, str], arguments: list[str]) -> Cost:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        project = Path(scratch, "project")
        (project / "ledger").mkdir(parents=True)
        for name, text in files.items():
            (project / name).write_text(text)
        variables = os.environ | {"ABLAGATE_KEY": f"{scratch}/key", "OMP_NUM_THREADS": "1"}
        command = [sys.executable, *arguments]
        start, before = time.perf_counter(), os.times()
        process = psutil.Popen(command, cwd=project, env=variables, stdout=output, stderr=output)
        driver = supervisor = 0
        while True:
            try:
                driver = max(driver, process.memory_info().rss)
                supervisor = max([supervisor, *(c.memory_info().rss for c in process.children())])
                code = process.wait(0.1)
                break
            except (psutil.TimeoutExpired, psutil.NoSuchProcess):
                continue
        seconds, after = time.perf_counter() - start, os.times()
        if code:
            output.seek(0)
            sys.exit(output.read())
    return Cost(seconds, sum(after[2:4]) - sum(before[2:4]), driver, supervisor)


def ablagate(trials: int, jobs: int = 1) -> Cost:
    study = {
        "study": "many",
        "run": "net:trial",
        "seeds": list(range(trials)),
        "arms": {"a": {}},
        "gates": {"positive": "a.x > 0"},
    }
    files = {"net.py": TRIAL, "study.yaml": json.dumps(study)}
    return measure(files, ["-m", "ablagate", "run", "study.yaml", "--jobs", str(jobs)])


def hydra(trials: int) -> Cost:
    return measure({"app.py": HYDRA}, ["app.py", "--multirun", f"+seed=range({trials})"])


def speed(rounds: int) -> None:
    tools = {
        "Hydra multirun, one process": (hydra, 82),
        "ablagate, a process each": (ablagate, 402),
    }
    costs: dict[tuple[str, int], list[Cost]] = {}
    for _ in range(rounds):
        for name, (tool, many) in tools.items():
            for trials in (2, many):
                costs.setdefault((name, trials), []).append(tool(trials))
    print("| Each added trial | Time | CPU time | Against Hydra |\n|---|---|---|---|")
    base = 0.0
    for name, (_, many) in tools.items():
        few, more = min(costs[name, 2]), min(costs[name, many])
        wall = 1000 * (more.seconds - few.seconds) / (many - 2)
        cpu = 1000 * (more.cpu_seconds - few.cpu_seconds) / (many - 2)
        base = base or wall
        print(f"| {name} | {wall:.0f} ms | {cpu:.0f} ms | {wall / base:.2f}x |")


def memory() -> None:
    print("| Trials | Time | Driver, peak | Supervisor, peak |\n|---|---|---|---|")
    for trials in (1_000, 10_000):
        cost = ablagate(trials, jobs=2)
        sizes = f"{cost.driver_bytes / 1e6:.0f} MB | {cost.supervisor_bytes / 1e6:.0f} MB"
        print(f"| {trials:,} | {cost.seconds:.0f} s | {sizes} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The cost of one more trial.")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    memory() if options.memory else speed(options.rounds)
