"""All that a trial read is part of its identity, with no `inputs` line, and nothing else is."""

import hashlib
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ablagate.errors import TrialCrashed
from ablagate.execute.cache import reads
from ablagate.execute.cache.reads import Reads, changed_reads
from ablagate.execute.workspace import manifest


@pytest.fixture
def linked(monkeypatch):
    monkeypatch.setattr(manifest, "MAX_FOLDER_FILES", 0)


def redone_for(project, **keys):
    project.run(**keys)
    return project.told("redone").get("a seed 0")


def test_files_lists_and_absences_count_and_a_note_does_not(project, linked):
    for name in ("data/a.csv", "data/notes.md", "more/b.txt", "../outside.txt"):
        project.write(name, "1")
    project.trial("""
        import glob
        [open(name).close() for name in glob.glob("data/*.csv")], os.listdir("more")
        open("../outside.txt").close(), os.path.exists("extra.txt")
        os.makedirs("logs", exist_ok=True); Path(f"logs/{len(os.listdir('logs'))}").touch()
    """)
    recorded = project.one().origin.inputs
    for name in ("data/notes.md", "data/more notes.md", "more/b.txt", "logs/0", "README.md"):
        project.write(name, "edited")
    assert project.one().origin.reused and not changed_reads(project.root, recorded)
    for name, reason in {
        "data/a.csv": "data/a.csv changed",
        "data/b.csv": "the list of data/*.csv changed",
        "more/c.txt": "the list of more/* changed",
        "../outside.txt": "../outside.txt changed",
        "extra.txt": "extra.txt was added",
    }.items():
        project.write(name, "2")
        assert redone_for(project) == reason
    assert len(changed_reads(project.root, recorded)) == 5


def test_a_librarys_look_through_the_import_path_does_not_count(project, monkeypatch):
    plugins = "import glob, os, sys\n[(os.listdir(p), glob.glob(f'{p}/*.x')) for p in sys.path[:3]]"
    site = project.write("../site-packages/plugins.py", plugins).parent
    monkeypatch.setenv("PYTHONPATH", f"{project.write('../code/a.py', '').parent.resolve()}:{site}")
    project.trial("import plugins, importlib.metadata as m; list(m.distributions())")
    assert not project.one().origin.inputs
    project.trial("list(Path().iterdir())")
    assert list(project.one().origin.inputs) == ["list:*"]


@pytest.mark.parametrize("seccomp", "01")
def test_what_compiled_libraries_read_counts(project, linked, monkeypatch, seccomp):
    monkeypatch.setenv("ABLAGATE_SECCOMP", seccomp)
    pytest.importorskip("pandas")
    safetensors = pytest.importorskip("safetensors.numpy")
    (project.root / "data/parts").mkdir(parents=True)
    for name in ("pandas", "arrow", "file", "parts/0"):
        pq.write_table(pa.table({"a": [1]}), project.root / f"data/{name}.parquet")
    safetensors.save_file({"a": pa.array([1]).to_numpy()}, project.root / "data/w.safetensors")
    project.trial("""
        import pandas, pyarrow.parquet as pq, safetensors.numpy
        pandas.read_parquet("data/pandas.parquet"), pandas.read_parquet("data/parts")
        pq.read_table("data/arrow.parquet"), pq.ParquetFile(source="data/file.parquet")
        safetensors.numpy.load_file("data/w.safetensors")
    """)
    assert set(project.one().origin.inputs) == {
        *("data/pandas.parquet", "data/arrow.parquet", "data/file.parquet", "data/w.safetensors"),
        "glob:data/parts/**/*",
    }


def test_without_seccomp_access_times_show_what_another_program_read(project, linked, monkeypatch):
    monkeypatch.setenv("ABLAGATE_SECCOMP", "0")
    probe = project.write("probe", "1")
    before = probe.stat().st_atime_ns
    os.utime(probe, ns=(0, before))
    if probe.read_text() and not probe.stat().st_atime_ns:
        pytest.skip("this disk keeps no access times")
    for name in ("a.dat", "b.txt", "data/c.dat", "other/d.dat"):
        project.write(name, "1")
    assert set(project.one(command=["sh", "-c", "cat *.dat dat?/*"]).origin.inputs) == {
        *("a.dat", "data")
    }


def test_a_data_set_is_one_line_and_any_of_its_files_counts(project, linked):
    for number in range(200):
        project.write(f"data/{number % 70}/{number}.json", "1")
        project.write(f"flat/{number}.txt", "1")
    project.trial(
        "[p.read_text() for p in (*Path('data').rglob('*.json'), *Path('flat').iterdir())]"
    )
    assert set(project.one().origin.inputs) == {
        *("glob:data/**/*.json", "list:data/**/*.json", "glob:flat/*.txt", "list:flat/*")
    }
    project.write("data/notes.md", "")
    assert project.one().origin.reused
    for name in ("data/69/139.json", "flat/199.txt"):
        project.write(name, "2")
        assert name[:4] in redone_for(project)


def test_data_that_changes_in_mid_run_stops_it(project, linked, monkeypatch):
    monkeypatch.setenv("ABLAGATE_SECCOMP", "0")  # so that the edit passes for the user's
    data = project.write("data/a.txt", "1")
    project.trial(f"""
        t.log(x=int(Path("data/a.txt").read_text()))
        if t.seed == 1: subprocess.run(["sh", "-c", 'echo 2 > "$0"', {str(data)!r}])
    """)
    with pytest.raises(TrialCrashed, match=r"data/a\.txt changed while"):
        project.run(jobs=1, seeds=[0, 1, 2])
    assert len(project.folders()) == 1


def test_variables_count_where_the_project_reads_them_and_stay_secret(
    project, monkeypatch, tmp_path
):
    project.write(".env", "PASSWORD=abc")
    project.trial("""
        import tempfile
        t.log(y="UNSET" in os.environ)
        os.getenv("SLURM_JOB_ID"), os.getenv("TERM"), tempfile.gettempdir(), open(".env").close()
        dict(os.environ), os.environ.copy(), {**os.environ}, [v for _, v in os.environ.items()]
        first = next(iter(os.environ))
        t.log(x=int(os.environ[first]))
    """)
    monkeypatch.setattr(os, "environ", {"EPOCHS": "3", "OTHER": "1"} | dict(os.environ))
    origin = project.one().origin
    assert set(origin.inputs) == {"env:EPOCHS", "env:UNSET", ".env"}
    for secret in (b"3", b"PASSWORD=abc"):
        assert hashlib.sha256(secret).hexdigest()[:16] not in repr(origin)
    for name in ("SLURM_JOB_ID", "TERM", "OTHER"):
        monkeypatch.setenv(name, "other")
    assert project.one().origin.reused
    monkeypatch.setenv("EPOCHS", "4")
    assert redone_for(project) == "$EPOCHS changed"
    assert changed_reads(project.root, origin.inputs) == ["$EPOCHS"]
    elsewhere = shutil.copytree(project.root, tmp_path / "ci", ignore=lambda *_: [".ablagate"])
    assert not changed_reads(elsewhere, origin.inputs)


def test_a_variable_read_in_compiled_code_counts_and_breaks_no_graph(project):
    pytest.importorskip("torch")
    project.trial("""
        import torch
        scaled = lambda x: x * int(os.environ.get("SCALE", "3"))
        t.log(x=torch.compile(scaled, backend="eager", fullgraph=True)(torch.ones(())))
    """)
    trial = project.one()
    assert (trial.logs, list(trial.origin.inputs)) == ({"x": 3}, ["env:SCALE"])


@pytest.mark.parametrize("name", ["RATE", "APP_WIDTH"])
def test_a_variable_read_from_a_copy_counts_if_the_code_spells_it(project, monkeypatch, name):
    project.trial("""
        chosen = [value for key, value in os.environ.items() if key.startswith("APP_")]
        t.log(x=int(dict(os.environ).get("RATE", 0)) + len(chosen))
    """)
    assert project.one().logs == {"x": 0}
    monkeypatch.setenv("OTHER", "1")
    assert project.one().origin.reused
    monkeypatch.setenv(name, "1")
    assert project.one().logs == {"x": 1}


def test_a_variable_that_another_language_spells_counts(project, monkeypatch):
    project.write("go.pl", "print $ENV{'RATE'};")
    project.one(command="cat go.pl")
    monkeypatch.setenv("RATE", "2")
    assert redone_for(project, command="cat go.pl") == "$RATE changed"


def test_a_variable_that_a_shell_reads_counts(project, monkeypatch):
    project.write("go.sh", "echo ${RATE:-1} $TERM")
    project.one(command="sh go.sh")
    monkeypatch.setenv("RATE", "2")
    assert redone_for(project, command="sh go.sh") == "$RATE changed"


def test_check_passes_other_line_ends_absent_data_and_format_1_digests(project, monkeypatch):
    monkeypatch.setattr(reads, "_CHUNK", 2)
    text = project.write("a.csv", "a\nbb\n")
    project.write("data/big.bin", "1"), project.write("data/README", "")
    names = ("a.csv", "data/big.bin", "list:data/*")
    recorded = {name: Reads(project.root).digest(name) for name in names}
    assert recorded["a.csv"] == hashlib.sha256(b"a\nbb\n").hexdigest()
    text.write_bytes(b"a\r\nbb\r\n")
    (project.root / "data/big.bin").unlink()
    assert not changed_reads(project.root, recorded)
    assert not changed_reads(project.root, {"a.csv": hashlib.sha256(b"a\r\nbb\r\n").hexdigest()})
    text.write_bytes(b"a\r\nb\r\n")
    assert changed_reads(project.root, recorded) == ["a.csv"]


def test_a_digest_is_remembered_until_the_file_is_touched(project, monkeypatch):
    monkeypatch.setattr(reads, "SETTLED_NS", -(10**9))
    (project.root / ".ablagate").mkdir()
    project.write("data.txt", "abc")
    known = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert Reads(project.root).digest("data.txt") == known
    with monkeypatch.context() as patch:
        patch.delattr(reads, "_sha256")
        assert Reads(project.root).digest("data.txt") == known
    project.write("data.txt", "abcd")
    assert Reads(project.root).digest("data.txt") != known
