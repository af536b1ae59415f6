"""Programs and libraries that Python cannot hear are tracked through their system calls."""

import re
import subprocess
import sys

import pytest

from ablagate.errors import TrialCrashed
from ablagate.execute.foreground import run_in_foreground
from ablagate.execute.workspace import manifest
from ablagate.study.plan import TrialKey
from tests.execute.test_reads import redone_for
from tests.execute.test_workspaces import contents

_PROBE = "from ablagate.execute.worker.seccomp import install; exit(install() is None)"
LIBC = "import ctypes; fopen = ctypes.CDLL(None).fopen"


@pytest.fixture(scope="module", autouse=True)
def _seccomp():
    if subprocess.call([sys.executable, "-c", _PROBE]):
        pytest.skip("this system cannot report system calls")


@pytest.fixture(autouse=True)
def _linked(monkeypatch):
    """Small limits stand in for large files and folders."""
    monkeypatch.setattr(manifest, "MAX_FOLDER_FILES", 0)
    monkeypatch.setattr(manifest, "MAX_COPIES", 1)


def shell(script, **keys):
    return {"command": ["sh", "-ec", script], **keys}


WRITES = """
    echo {seed} > best.pt; echo more >> log.txt; truncate -s 1 cut.txt; chmod 700 cut.txt
    mkdir -p runs/new/deep; cp best.pt runs/; mv runs/best.pt runs/new/deep/; rm -r runs/old
    sleep 0.05; (cd third; echo 1 > a.txt)
    echo x=$(cat runs/new/deep/best.pt) size=$(wc -c < log.txt)
"""


def test_a_shell_writes_to_files_of_its_own(project):
    for name in ("best.pt", "log.txt", "cut.txt", "runs/old/a.txt", "third/a.txt", "a.py"):
        project.write(name, "mine")
    before = contents(project.root)
    keys = shell(WRITES, results={"stdout": r"x=(?P<x>\d) size= *(?P<size>\d+)"})
    found = project.run(jobs=2, seeds=[0, 1, 2], **keys)
    assert [trial.logs for trial in found.values()] == [{"x": n, "size": 9} for n in range(3)]
    assert not any(trial.origin.leaks for trial in found.values())
    run_in_foreground(project.study(**keys), TrialKey("a", (), 5))
    assert contents(project.root) == before
    assert not (project.root / "cut.txt").stat().st_mode & 0o100
    assert not (project.root / "runs/new").exists()


def test_a_change_that_cannot_be_kept_private_is_refused(project):
    kept = project.write("runs/old/deep/a.txt", "mine")
    with pytest.raises(TrialCrashed, match=re.escape("change the project's own runs/old/deep")):
        project.run(**shell("find runs/old -name a.txt -delete || true"))
    assert kept.read_text() == "mine"


def test_a_compiled_librarys_reads_and_writes_are_tracked(project):
    for name in ("data/a.bin", "data/labels.csv", "data/notes.md", "../b.bin", "best.pt"):
        project.write(name, "1")
    project.trial(f"""
        {LIBC}
        open("data/labels.csv").close(), fopen(b"data/a.bin", b"r"), fopen(b"best.pt", b"w")
        fopen(bytes(signal_file("b.bin")), b"r+"), fopen(b"data/extra.bin", b"r")
    """)
    inputs = {"data/a.bin", "data/labels.csv", "../b.bin", "data/extra.bin"}
    assert set(project.one().origin.inputs) == inputs
    assert (project.root / "best.pt").read_text() == "1"
    project.write("data/notes.md", "edited")
    assert project.one().origin.reused
    for name in ("data/a.bin", "../b.bin"):
        project.write(name, "2")
        assert redone_for(project) == f"{name} changed"


def test_a_new_file_that_a_shells_glob_would_match_counts(project):
    project.write("data/x=1/a.dat", "1")
    keys = shell("cat data/*/*.dat")
    project.run(**keys)
    project.write("data/notes.md", "")
    assert project.one(**keys).origin.reused
    project.write("data/x=2/b.dat", "2")
    assert redone_for(project, **keys) == "the list of data/**/*.dat changed"


def test_what_a_shell_takes_from_another_trial_or_an_earlier_run_is_a_leak(project):
    common = project.beside("common")
    script = f"test -e '{common}' || echo 1 > '{common}'; cat '{common}'"
    first, second = project.run(jobs=1, seeds=[0, 1], **shell(script)).values()
    assert (first.origin.leaks, second.origin.leaks) == ({}, {"../common": "borrowed"})
    project.write("last.pt", "3")
    resumed = project.one(**shell("n=$(cat last.pt); echo $((n + 1)) > last.pt"))
    assert resumed.origin.leaks == {"last.pt": "resumed"}


def test_downloads_temporary_files_and_what_git_looks_at_do_not_count(project):
    project.write("notes.md", "1")
    git = ["git", "-C", project.root, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        subprocess.run([*git, *words], check=True)
    project.write("notes.md", "2")
    hub = project.beside("hub")
    hub.mkdir()
    script = f"""
        git diff; t=$(mktemp); echo 1 > $t; cat $t; rm $t
        export HF_HOME='{hub}'; test -e "$HF_HOME/w" || cp /dev/null "$HF_HOME/w"; cat "$HF_HOME/w"
    """
    for trial in project.run(jobs=1, seeds=[0, 1], **shell(script)).values():
        files = {name for name in trial.origin.inputs if not name.startswith("env:")}
        assert (trial.origin.leaks, files - {"../hub/w"}) == ({}, set())
