"""A trial's writes are its own, and the user's files stay as they were."""

import contextlib
import sqlite3

import pytest

from ablagate.errors import InputError, TrialCrashed
from ablagate.execute.workspace import manifest


@pytest.fixture(params=["copied", "linked"])
def either(request, monkeypatch):
    """Small limits stand in for large files and folders."""
    if request.param == "linked":
        monkeypatch.setattr(manifest, "MAX_FOLDER_FILES", 0)
        monkeypatch.setattr(manifest, "MAX_COPIES", 1)


def contents(root):
    files = (p for p in root.rglob("*") if p.is_file() and ".ablagate" not in p.parts)
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


def test_fixed_paths_give_each_trial_what_it_would_get_alone(project, either):
    for name in (
        "best.pt",
        "log.txt",
        "runs/old/a.txt",
        "runs/gone.txt",
        "doomed/a/b",
        "third/a.txt",
    ):
        project.write(name, "mine")
    project.trial("""
        import shutil
        resumed = os.path.exists("runs/last.pt") or os.path.exists("../last.pt")
        for name in ("best.pt", "runs/last.pt", "runs/old/a.txt", "../last.pt"):
            Path(name).write_text(str(t.seed))
        with open("log.txt", "a") as log: log.write("+")
        os.remove("runs/gone.txt"); shutil.rmtree("doomed")
        time.sleep(0.05)
        os.chdir("third"); Path("a.txt").write_text("changed"); os.chdir("..")
        t.log(x=int(Path("best.pt").read_text()), resumed=resumed, log=os.path.getsize("log.txt"))
    """)
    before = contents(project.root.parent)
    found = project.run(jobs=2, seeds=[0, 1, 2, 3])
    assert [t.logs for t in found.values()] == [{"x": n, "resumed": 0, "log": 5} for n in range(4)]
    assert [trial.origin.leaks | trial.origin.inputs for trial in found.values()] == [{}] * 4
    assert contents(project.root.parent) == before
    assert {(f / "outputs/runs/last.pt").read_text() for f in project.folders()} == set("0123")
    assert not any(path.is_symlink() for path in (project.root / ".ablagate/work").rglob("*"))


@pytest.mark.parametrize("either", ["linked"], indirect=True)
def test_compiled_writers_do_not_write_through_a_link(project, either):
    pytest.importorskip("torch"), pytest.importorskip("safetensors")
    for name in ("best.pt", "out/a.parquet", "out/a.safetensors"):
        project.write(name, "mine")
    project.trial("""
        import torch, pyarrow, pyarrow.parquet, safetensors.torch
        torch.save(torch.ones(1), "best.pt")
        pyarrow.parquet.write_table(pyarrow.table({"a": [1]}), "out/a.parquet")
        safetensors.torch.save_file({"a": torch.ones(1)}, "out/a.safetensors")
        t.log(x=torch.load("best.pt"))
    """)
    before = contents(project.root)
    assert project.one().logs == {"x": 1}
    assert contents(project.root) == before


def test_a_resolved_path_stays_in_the_workspace(project, either):
    project.write("best.pt", "mine"), project.write("runs/old.pt", "mine")
    project.trial("""
        Path("best.pt").resolve().write_text("1")
        Path(os.path.realpath("runs"), "new.pt").write_text("2")
        t.log(x=int(Path("best.pt").read_text() + Path("runs/new.pt").read_text()))
    """)
    before = contents(project.root)
    assert project.one().logs == {"x": 12}
    assert contents(project.root) == before


def test_a_workspace_looks_like_the_project(project, either):
    project.write("data/train/a/1.txt", "1")
    project.write("../beside/2.txt", "2")
    (project.root / "alias").symlink_to("data/train")
    project.trial("""
        Path("data/cache").touch()
        walked = sum(len(files) for _, _, files in os.walk("data"))
        read = Path("alias/a/1.txt").read_text() + Path("../beside/2.txt").read_text()
        t.log(x=int(read), walked=walked, globbed=len(list(Path("data").rglob("*.txt"))))
    """)
    assert project.one().logs == {"x": 12, "walked": 2, "globbed": 1}


def test_a_shared_folder_is_filled_once_by_a_trial_that_runs_alone(project):
    project.trial("""
        if fetched := not os.path.exists("data/set"):
            time.sleep(0.1)
            Path("data/set").write_text("7")
        t.log(x=int(Path("data/set").read_text()), fetched=fetched)
    """)
    found = project.run(jobs=3, seeds=[0, 1, 2], shared="data")
    assert [trial.logs["fetched"] for trial in found.values()] == [1, 0, 0]
    project.write("data/set", "8")
    assert project.one(shared="data").logs["x"] == 8


def test_a_file_outside_that_another_trial_wrote_is_a_leak_unless_it_is_shared(project):
    project.beside("scratch").mkdir()
    project.trial("""
        own, common = signal_file("scratch") / "own", signal_file("scratch") / "common"
        own.write_text(str(t.seed))
        if not common.exists(): common.write_text("1")
        t.log(x=int(own.read_text()) + int(common.read_text()))
    """)
    first, second = project.run(jobs=1, seeds=[0, 1]).values()
    assert (first.origin.leaks, second.origin.leaks) == ({}, {"../scratch/common": "borrowed"})
    assert not project.one(seeds=[1]).origin.reused
    project.trial("t.log(x=int((signal_file('scratch') / 'common').read_text()))")
    assert not project.one(shared=str(project.beside("scratch"))).origin.leaks


def test_a_database_outside_that_is_only_read_is_an_input_and_no_leak(project):
    database = project.beside("data.db")
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute("create table t as select 1 as x")
        project.trial("""
            from sqlite3 import connect
            t.log(x=connect(signal_file("data.db")).execute("select x from t").fetchone()[0])
        """)
        for value in (1, 2):
            connection.execute("update t set x = ?", [value])
            for trial in project.run(jobs=1, seeds=[0, 1]).values():
                assert (trial.origin.leaks, list(trial.origin.inputs)) == ({}, ["../data.db"])
                assert trial.logs == {"x": value}


def test_a_file_that_the_user_has_replaced_is_no_longer_a_trials(project):
    project.trial("signal_file('made').write_text('1')")
    project.run()
    project.trial("t.log(x=int(signal_file('made').read_text()))")
    assert project.one().origin.leaks == {"../made": "borrowed"}
    project.beside("made").write_text("22")
    assert not project.one().origin.leaks


def test_going_on_from_a_checkpoint_in_the_project_is_a_leak_unless_it_is_an_input(project, either):
    project.write("last.pt", "3")
    project.trial("Path('last.pt').write_text(str(int(Path('last.pt').read_text()) + 1))")
    assert project.one().origin.leaks == {"last.pt": "resumed"}
    assert not project.one(inputs="last.pt").origin.leaks


def test_results_are_read_again_without_running_again(project):
    project.write("logs/old.csv", "step,x\n9,9\n")
    script = "printf 'step,x\\n1,2\\n2,5\\n' > logs/$$.csv"
    keys = {"command": ["sh", "-c", script], "seeds": [0, 1, 2], "jobs": 1}
    with pytest.raises(TrialCrashed, match=r"(?s)a seed 0 wrote logs/\d+\.csv.*is kept"):
        project.run(results="logs/*.csv", **keys)
    assert list(project.told("started")) == ["a seed 0"]
    found = project.run(results={"file": "logs/*.csv", "row": "last"}, **keys)
    assert list(project.told("reused")) == ["a seed 0"]
    assert [trial.logs["x"] for trial in found.values()] == [5, 5, 5]

    project.one(command="echo x=1 y=2", results={"stdout": "x=(?P<x>.)"})
    again = project.one(command="echo x=1 y=2", results={"stdout": "y=(?P<x>.)"})
    assert (again.logs, again.origin.reused) == ({"x": 2}, True)


@pytest.mark.parametrize("file", ["/scratch/out.csv", "../out.csv", "data/out.csv"])
def test_results_where_every_trial_could_write_are_refused(project, file):
    with pytest.raises(InputError, match="Every trial could write"):
        project.run(command="true", results=file, shared="data")


def test_env_and_cwd_reach_commands_and_functions(project):
    project.write(
        "sub/show.py", "import os, ablagate\nablagate.current().log(x=int(os.getenv('K')))"
    )
    keys = {"cwd": "sub", "env": {"K": "{k}{seed}"}, "config": {"k": 4}, "seeds": [2]}
    trial = project.one(command="python show.py", **keys)
    assert (trial.logs, trial.config_read, trial.origin.inputs) == ({"x": 42}, {"k"}, {})
    assert list(trial.origin.code) == ["sub/show.py"]
    project.write("lib/extra.py", "X = 7")
    project.trial("import extra; t.log(x=extra.X, optimized=sys.flags.optimize)")
    trial = project.one(env={"PYTHONPATH": "lib", "PYTHONOPTIMIZE": 1})
    assert trial.logs == {"x": 7, "optimized": 1}
