"""The cost of one more trial, beside one more job of Hydra's multirun.

    python benchmarks/trials.py            # needs the `benchmarks` extra
    python benchmarks/trials.py --memory   # peak memory at 1,000 and 10,000 trials
    python benchmarks/trials.py --scale    # what much code and much data add
    python benchmarks/trials.py --opens    # what tracking adds to each file that a trial opens

Both tools run whole, from their command lines, one trial at a time, on a function that imports
torch and draws one number. The cost is the slope between a small study and a large one.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from ablagate.execute.runner import Runner
from ablagate.study import from_document

TRIAL = """
import torch

def trial(t):
    t.log(x=torch.rand(()))
"""
READER = """
from pathlib import Path

def trial(t):
    t.log(x=sum(len(path.open("rb").read(1)) for path in Path("data").rglob("*.*")))
"""
OPENER = """
import time

def trial(t=None):
    names = [f"data/{n}.jpg" for n in range(2000)] * 20
    start = time.perf_counter()
    for name in names:
        open(name, "rb").close()
    each = (time.perf_counter() - start) / len(names) * 1e6
    t.log(x=each) if t else print(each)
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
        "confidence": "none",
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


def scale() -> None:
    """Each project runs one trial, three times: at first, for a new seed, and from the cache."""

    def code(root: Path) -> Iterator[tuple[Path, bytes]]:
        yield from ((root / f"src/{n // 100}/m{n}.py", b"X = %d" % n) for n in range(10_000))

    def images(root: Path) -> Iterator[tuple[Path, bytes]]:
        yield from ((root / f"data/{n % 100}/{n}.jpg", b"%d" % n) for n in range(100_000))

    def shards(root: Path) -> Iterator[tuple[Path, bytes]]:
        for path in (root / f"data/{n}.bin" for n in range(100)):
            yield path, b""
            os.truncate(path, 500_000_000)  # sparse, so it takes no room

    print("| Project | First run | A new seed | From the cache |\n|---|--:|--:|--:|")
    for name, files, git in (
        ("One file", lambda _: iter(()), None),
        ("10,000 files of code, the arm a commit", code, "HEAD"),
        ("100,000 files of data", images, None),
        ("50 GB of data, in sparse files", shards, None),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch).resolve() / "project"
            for path, content in itertools.chain([(root / "net.py", READER.encode())], files(root)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
            for step in ("init", "add .", "-c user.name=a -c user.email=a@b commit -m a") * bool(
                git
            ):
                subprocess.run(["git", *step.split()], cwd=root, check=True, capture_output=True)
            time.sleep(2)  # until the files' times can be trusted
            seconds = " | ".join(f"{overhead(root, git, seed):.2f} s" for seed in (0, 1, 1))
            print(f"| {name} | {seconds} |", flush=True)


def opens() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        (root / "net.py").write_text(OPENER)
        (root / "data").mkdir()
        for number in range(2000):
            (root / f"data/{number}.jpg").touch()
        bare = subprocess.check_output([sys.executable, "-c", "import net; net.trial()"], cwd=root)
        print(f"| Opening a file | Time |\n|---|--:|\n| Bare | {float(bare):.0f} µs |")
        for name, switch in (("In a trial", "1"), ("With `ABLAGATE_SECCOMP=0`", "0")):
            os.environ["ABLAGATE_SECCOMP"] = switch
            document = {"study": "s", "run": "net:trial", "seeds": [0], "gates": {"g": "a.x > 0"}}
            study = from_document(document | {"arms": {"a": {}}}, root)
            with Runner(study, fresh=True) as runner:
                (trial,) = runner.run(study.trials_for(study.gates)).values()
            print(f"| {name} | {trial.logs['x']:.0f} µs |")


def overhead(root: Path, git: str | None, seed: int) -> float:
    """The time of a run, less that of its trial."""
    document = {"study": "s", "run": "net:trial", "seeds": [seed], "gates": {"g": "a.x > 0"}}
    study = from_document(document | {"arms": {"a": {"git": git}}}, root)
    start = time.perf_counter()
    with Runner(study) as runner:
        (trial,) = runner.run(study.trials_for(study.gates)).values()
    assert trial.origin is not None and trial.seconds is not None
    return time.perf_counter() - start - trial.seconds * (not trial.origin.reused)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The cost of one more trial.")
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--scale", action="store_true")
    parser.add_argument("--opens", action="store_true")
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    chosen = [each for each in (scale, memory, opens) if getattr(options, each.__name__)]
    chosen[0]() if chosen else speed(options.rounds)
