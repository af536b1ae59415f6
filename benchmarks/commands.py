"""Wall time of the commands, on small and large studies and ledgers.

Run from the repository's root: python benchmarks/commands.py
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best

import ablagate
from ablagate.ledger.entry import read_files
from ablagate.ledger.keys import private_key
from ablagate.ledger.records import Judgement
from ablagate.ledger.store import Ledger

ABLAGATE = str(Path(sys.executable).with_name("ablagate"))
MECHANISMS = 1000
LARGE_TRIAL = """
import torch

def trial(t):
    model = torch.nn.Linear(t.config["width"], 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for batch in t.batches(torch.randn(10, 16, t.config["width"], generator=t.generator("data"))):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    with torch.no_grad():
        loss = model(torch.randn(1000, t.config["width"])).square()[:, 0] * t.config["scale"]
    t.record(item=range(1000), loss=loss, family=torch.arange(1000) % 5)
"""


def command(*arguments, cwd=".", code=0, repeats=5):
    def call():
        done = subprocess.run([ABLAGATE, *arguments], cwd=cwd, capture_output=True, text=True)
        assert done.returncode in ((0, 3, 4) if code is None else (code,)), (
            done.stdout + done.stderr
        )

    return best(call, repeats)


def row(what, seconds):
    print(f"| {what} | {seconds:.2f} s |", flush=True)


def decided(root, study, scratch):
    """The seconds that each thing takes on a decided study."""
    shown = json.loads(subprocess.check_output([ABLAGATE, "show", study, "-f", "json"], cwd=root))
    folder, table = Path(root, shown["path"]).resolve(), Path(scratch, "table.parquet")
    code = {"advance": 0, "close": 3, "inconclusive": 4}[shown["outcome"]]

    def timed(*arguments, code=0):
        return command(*arguments, cwd=root, code=code, repeats=3)

    def export():
        table.unlink(missing_ok=True)
        command("export", study, table, cwd=root, repeats=1)

    verdict = ablagate.verify(folder)
    return {
        "`lint`": timed("lint", study),
        "`verify`": timed("verify", folder),
        "`check`": timed("check", study, "--expect", "recorded"),
        "`run`, decided": timed("run", study, code=code),
        "`show --format latex`": timed("show", study, "-f", "latex"),
        "`show --format html`": timed("show", study, "-f", "html"),
        "`show --figures`": timed("show", study, "--figures", Path(scratch, "figures")),
        "`power`": timed("power", study, "--pilot", folder),
        "`export`": best(export, 3),
        "`judge` of that": timed("judge", study, table, code=None),
        "`ablagate.verify()`": best(lambda: ablagate.verify(folder)),
        "`ablagate.check()`": best(lambda: ablagate.check(Path(root, study), expect="recorded")),
        '`render(verdict, "html")`': best(lambda: ablagate.report.render(verdict, "html")),
    }


def large(root):
    """1,000 trials of 1,000 items: ten times the trials of any shipped study."""
    (root / "ledger").mkdir(parents=True)
    (root / "net.py").write_text(LARGE_TRIAL)
    arms = {f"a{n}": {"config": {"width": 8, "scale": n + 1}} for n in range(10)}
    gates = {
        f"g{n}": {"require": f"a0.loss < a{n}.loss", "each": "family", "confidence": "95%"}
        for n in range(1, 10)
    }
    study = {"study": "large", "run": "net:trial", "seeds": list(range(100))}
    study["parity"] = {"waive": {"all": "It trains no model."}}
    (root / "large.yaml").write_text(json.dumps(study | {"arms": arms, "gates": gates}))
    row("1,000 trials: `run`, once", command("run", "large.yaml", cwd=root, repeats=1))


def multiply(root):
    """Sign the starter's entries again under other names: every mechanism shares its script."""
    ledger, key = Ledger(root), private_key(root)
    (chain,) = ledger.chains().values()
    for number in range(MECHANISMS - 1):
        name = f"copies/m{number}"
        with ledger.writing(name, key) as writer:
            for entry in chain.entries:
                signed = entry.record.model_dump_json().replace('"skip"', f'"k{number}"')
                record = json.loads(signed) | {"mechanism": name}
                if isinstance(entry.record, Judgement):
                    record["outcome"] = "close"
                    record["gates"][0]["status"] = "miss"
                writer.append(type(entry.record).model_validate(record), read_files(entry))


def main():
    compileall.compile_dir(ablagate.__path__[0], quiet=1)  # as pip does
    print("| Command | Best of 5 |\n|---|---:|")
    row("`--help`", command("--help"))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ABLAGATE_KEY"] = f"{scratch}/key"
        root, study = Path(scratch, "project"), "gates/starter.yaml"
        row("`init`", command("init", root))
        row("Starter: `preflight`", command("preflight", study, cwd=root, repeats=1))
        row("Starter: `pilot`", command("pilot", study, cwd=root, repeats=1))
        row("Starter: `run`, once", command("run", study, cwd=root, repeats=1))
        row("Starter: `replay`", command("replay", study, cwd=root, repeats=1))
        large(Path(scratch, "large"))
        columns = {
            "Starter": decided(root, study, scratch),
            "gpt": decided("examples/gpt", "gates/components.yaml", scratch),
            "1,000 trials": decided(Path(scratch, "large"), "large.yaml", scratch),
        }
        multiply(root)
        row(f"{MECHANISMS:,} mechanisms: `status`", command("status", cwd=root))
        row(f"{MECHANISMS:,} mechanisms: `status -f html`", command("status", "-fhtml", cwd=root))
        row(f"{MECHANISMS:,} mechanisms: `check`", command("check", study, cwd=root))
        text = (root / study).read_text().replace("skip:", "k998:").replace("skip-", "new-")
        (root / "gates/retry.yaml").write_text(text)
        refusal = command("run", "gates/retry.yaml", cwd=root, code=2)
        row(f"{MECHANISMS:,} mechanisms: a retry found and refused", refusal)
    print(f"\n| On a decided study | {' | '.join(columns)} |\n|---{'|--:' * len(columns)}|")
    for what in columns["Starter"]:
        print(f"| {what} | {' | '.join(f'{each[what]:.2f} s' for each in columns.values())} |")


if __name__ == "__main__":
    main()
