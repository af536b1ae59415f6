"""A small real project whose trials take milliseconds, for tests of the ledger and the commands."""

import json
import os
import subprocess
from pathlib import Path

import yaml

import ablagate

SCRIPT = '''\
"""Accuracy is set by the variant, so each outcome is easy to stage."""
import os
import random

from helper import ITEMS

SHARES = {"base": 0.5, "weak": 0.51, "strong": 0.8, "sparse": 0.7, "tiny": 0.2}


def trial(t):
    share = SHARES[t.config["variant"]]
    if os.path.exists("crash") and share > 0.5:
        raise RuntimeError("out of memory")
    right = [item < share * ITEMS for item in range(ITEMS)]
    (t.dir / "model.txt").write_text(str(share))
    t.record(item=range(ITEMS), correct=right)
    t.log(noise=random.random(), share=share)
'''


def study(variant="weak", **changes):
    return {
        "study": "gating",
        "run": "train:trial",
        "seeds": [1, 2],
        "confidence": "none",
        "config": {"width": 8},
        "arms": {
            "new": {"config": {"variant": variant}},
            "old": {"config": {"variant": "base"}, "role": "control"},
        },
        "gates": {"helps": "new.correct - old.correct >= 5pp"},
        "parity": {"waive": {"all": "No model is trained."}},
    } | changes


class Lab:
    def __init__(self, root: Path):
        self.root = root

    def create(self):
        (self.root / "ledger").mkdir(parents=True)
        self.write("train.py", SCRIPT)
        self.write("helper.py", "ITEMS = 100\n")
        return self

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def study(self, variant="weak", file="study", **changes):
        return self.write(f"gates/{file}.yaml", yaml.dump(study(variant, **changes)))

    def run(self, variant="weak", **changes):
        return ablagate.run(self.study(variant, **changes))

    @property
    def path(self):
        return self.root / "gates/study.yaml"

    def check(self, expect="advance", **options):
        (result,) = ablagate.check(self.path, expect=expect, **options)
        return result

    def entries(self, mechanism="gating"):
        return sorted(path.name for path in (self.root / "ledger" / mechanism).glob("0*"))

    def git(self, *arguments, check=True):
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        environment = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *settings, *arguments]
        return subprocess.run(
            command, cwd=self.root, env=environment, check=check, capture_output=True, text=True
        )

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-b", "main")
            self.write(".gitignore", "__pycache__\n*.parquet\n")
        self.git("add", "-A")
        self.git("commit", "-m", "Record")


def started(study, **options):
    """The verdict of a run, and the trials that it started."""
    events = []
    verdict = ablagate.run(study, notify=events.append, **options)
    return verdict, [event.key for event in events if event.kind == "started"]


def resign(envelope: Path, change):
    """Edit a statement and sign it again with the trusted key, as a dishonest key holder could."""
    from base64 import b64decode

    from ablagate.ledger.envelope import seal
    from ablagate.ledger.keys import private_key

    statement = json.loads(b64decode(json.loads(envelope.read_text())["payload"]))
    change(statement)
    envelope.write_bytes(seal(json.dumps(statement).encode(), private_key(envelope.parent)))
