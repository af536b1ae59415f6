"""A scratch project whose trials really run."""

import json
import os
import subprocess
import sys
import textwrap
import time

import psutil

from ablagate.execute.runner import Runner
from ablagate.study import from_document

DRIVER = """
import json, signal, sys
from pathlib import Path
from ablagate.execute.runner import Runner
from ablagate.study import from_document

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
study = from_document(json.loads(sys.argv[1]), root=Path.cwd())
with Runner(study, notify=lambda e: print(e.kind, flush=True), **json.loads(sys.argv[2])) as runner:
    evidence = runner.run(study.trials_for(study.gates))
print(json.dumps({str(key): dict(trial.logs) for key, trial in evidence.items()}))
"""


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return value


class Project:
    def __init__(self, root):
        self.root = root
        self.events = []
        root.mkdir()

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def beside(self, name):
        """A path that trials know as `signal_file(name)`. They read it only by testing for it."""
        return self.root.with_name(name)

    def trial(self, body):
        """Make `body` the function that arms run by default."""
        body = textwrap.indent(textwrap.dedent(body), "    ")
        head = "import os, signal, subprocess, sys, time\nfrom pathlib import Path\n"
        head += f"signal_file = Path({str(self.root)!r}).with_name\n"
        self.write("net.py", f"{head}def trial(t):\n{body}\n")

    def document(self, **keys):
        arms = keys.setdefault("arms", {"a": {}})
        if "command" not in keys:
            keys.setdefault("run", "net:trial")
        gates = {name: f"{name}.x > 0" for name in arms}
        return {"study": "scratch", "gates": gates, "seeds": [0], "confidence": "none"} | keys

    def study(self, **keys):
        return from_document(self.document(**keys), root=self.root)

    def runner(self, study, **options):
        self.events.clear()
        return Runner(study, notify=self.events.append, **options)

    def run(self, jobs=None, on="local", fresh=False, **keys):
        """Each trial's evidence by its name, such as `a seed 0`."""
        study = self.study(**keys)
        with self.runner(study, jobs=jobs, on=on, fresh=fresh) as runner:
            evidence = runner.run(study.trials_for(study.gates))
        return {str(key): trial for key, trial in evidence.items()}

    def one(self, **keys):
        (trial,) = self.run(**keys).values()
        return trial

    def start(self, options=None, **keys):
        """A driver in a process of its own, which prints each event's kind and then the logs."""
        return subprocess.Popen(
            [
                sys.executable,
                "-c",
                DRIVER,
                json.dumps(self.document(**keys)),
                json.dumps(options or {}),
            ],
            cwd=self.root,
            env=os.environ | {"STARTED_FOR": str(self.root)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def told(self, kind):
        """The trials of the last run that had such an event, with its detail."""
        return {str(event.key): event.detail for event in self.events if event.kind == kind}

    def folders(self):
        return sorted(path.parent for path in self.root.glob(".ablagate/trials/*/*/entry.json"))

    def processes(self):
        """The living descendants of drivers from `start`, and anything working in the project."""
        found = []
        for process in psutil.process_iter(["cwd", "environ", "status"]):
            marked = (process.info["environ"] or {}).get("STARTED_FOR") == str(self.root)
            ours = marked or (process.info["cwd"] or "").startswith(str(self.root))
            if ours and process.info["status"] != "zombie" and process.pid != os.getpid():
                found.append(process)
        return found
