"""When a trial is reused, and when and why it is redone."""

import json
import os
import py_compile
import shutil

import pytest

import ablagate
from ablagate.errors import InputError, Refusal, TrialCrashed
from ablagate.workflows.cache import cache

NOISY = "t.log(x=int.from_bytes(os.urandom(4)))"
LAZY = "import helper; t.log(x=helper.VALUE)"
FAMILY = {"a": {}, "b": {"from": "a"}}


def install(site, version):
    shutil.rmtree(site, ignore_errors=True)
    (site / f"widgets-{version}.dist-info").mkdir(parents=True)
    (site / f"widgets-{version}.dist-info/RECORD").write_text("helper.py,,\n")
    (site / "helper.py").write_text("VALUE = 1")


def test_studies_share_trials_whatever_the_arms_are_called(project):
    project.trial(NOISY)
    first = project.one(arms={"baseline": {"config": {"a": 1, "b": 2}}})
    again = project.one(study="other", config={"b": 2}, arms={"control": {"config": {"a": 1}}})
    assert (again.logs, again.origin.study) == (first.logs, "scratch")
    assert again.origin.reused and not first.origin.reused
    assert project.told("reused") == {"control seed 0": ""}


def test_twins_in_one_study_each_run_and_keep_their_own_results(project):
    project.trial(NOISY)
    arms = {"a": {}, "b": {}, "c": {"from": "a"}, "d": {"from": "b"}}
    first = {name: trial.logs["x"] for name, trial in project.run(arms=arms).items()}
    assert len(set(first.values())) == 4
    again = project.run(arms=dict(reversed(arms.items())))
    assert {name: trial.logs["x"] for name, trial in again.items()} == first


def test_values_that_python_holds_equal_are_different_configs(project):
    project.trial(NOISY)
    assert len({project.one(config={"k": k}).logs["x"] for k in (1, 1.0, True)}) == 3


def test_an_edit_to_a_lazy_import_is_named_and_other_edits_are_not(project):
    project.trial(LAZY)
    project.write("helper.py", "VALUE = 1")
    project.one()
    project.write("helper.py", "VALUE = (1)  # reformatted")
    project.write("unused.py", "VALUE = 3")
    assert project.one().origin.reused
    project.write("helper.py", "VALUE = 2")
    assert project.one().logs == {"x": 2}
    assert project.told("redone") == {"a seed 0": "helper.py changed"}
    project.write("helper.py", "VALUE = 1")
    assert project.one().origin.reused


def test_code_counts_however_it_was_loaded(project):
    for name in (
        "executed.py",
        "by_path.py",
        "in_fork.py",
        "in_child.py",
        "settings.yaml",
        "data.txt",
    ):
        project.write(name, "1")
    project.trial("""
        import runpy
        exec(open("executed.py").read())
        runpy.run_path("by_path.py")
        Path("settings.yaml").read_text(), Path("data.txt").read_text()
        Path("../generated.py").write_text("2"); sys.path.append(".."); import generated
        subprocess.run([sys.executable, "in_child.py"], check=True)
        if not os.fork():
            import in_fork; os._exit(0)
        os.wait()
    """)
    assert set(project.one().origin.code) == {
        *("net.py", "executed.py", "by_path.py", "in_fork.py", "in_child.py", "settings.yaml")
    }


@pytest.mark.parametrize(
    "added", ["helper/__init__.py", "space/__init__.py", "yaml.py", "maybe.py"]
)
def test_a_new_file_that_an_import_would_now_find_redoes_the_trial(project, added):
    project.write("helper.py", "")
    project.write("space/inner.py", "")
    project.trial("""
        import helper, space.inner, yaml
        try: import maybe
        except ImportError: pass
    """)
    project.one()
    project.write("yaml/only_data.txt", "")
    assert project.one().origin.reused
    project.write(added, "")
    assert added in project.one().origin.code
    assert project.told("redone") == {"a seed 0": f"{added} was added"}


@pytest.mark.parametrize(
    ("keys", "content"),
    [
        ({"command": ["sh", "-c", 'echo >> out.log; cat "${0#*=}"', "--data=my data"]}, "text"),
        ({"command": "cat 'my data' out.log"}, "\0binary"),
        ({"config": {"files": ["my data", "out.log", "\0", "x" * 5000]}}, "\0binary"),
    ],
)
def test_a_file_that_a_command_or_config_names_is_tracked(project, keys, content):
    project.trial("Path('out.log').write_text(str(time.time()))")
    project.write("out.log", "")
    project.write("my data", content)
    origin = project.one(**keys).origin
    assert "my data" in (origin.code if content == "text" else origin.inputs)
    assert project.one(**keys).origin.reused
    project.write("my data", content * 2)
    project.one(**keys)
    assert project.told("redone") == {"a seed 0": "my data changed"}


def test_json_counts_as_code_unless_it_is_written_large_or_one_of_many(project):
    project.write("settings.json", "{}")
    project.write("large.json", "1" * 300_000)
    for number in range(40):
        project.write(f"samples/{number}.json", "{}")
    project.trial("""
        subprocess.run([sys.executable, "-c", f"open('made.json', 'w').write('{t.seed}')"])
        for path in ("settings.json", "large.json", "made.json", *Path("samples").iterdir()):
            open(path).close()
    """)
    for trial in project.run(jobs=1, seeds=[0, 1]).values():
        assert {name for name in trial.origin.code if "/" not in name} == {
            "net.py",
            "settings.json",
        }
        assert len(trial.origin.code) < 20


def test_a_stale_pyc_is_not_run(project):
    project.trial(LAZY)
    helper = project.write("helper.py", "VALUE = 1")
    py_compile.compile(helper)
    before = helper.stat()
    helper.write_text("VALUE = 2")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert project.one().logs == {"x": 2}


def test_a_run_keeps_to_the_code_that_it_started_with(project):
    helper = project.write("helper.py", "VALUE = 1")
    project.trial(f"{LAZY}; Path({str(helper)!r}).write_text('VALUE = 2')")
    assert [t.logs["x"] for t in project.run(jobs=1, seeds=[0, 1, 2]).values()] == [1, 1, 1]
    assert project.one().logs == {"x": 2}


def test_a_runner_keeps_its_snapshot_from_one_study_to_the_next(project):
    project.trial(LAZY)
    project.write("helper.py", "VALUE = 1")
    first, second = project.study(), project.study(config={"k": 1})
    with project.runner(first) as runner:
        (key,) = runner.run(first.trials_for(first.gates))
        project.write("helper.py", "VALUE = 2")
        later = runner.turn_to(second).run([key])[key]
    assert (later.logs, later.origin.reused) == ({"x": 1}, False)


def test_an_edit_in_mid_run_to_code_outside_stops_the_run_and_mixes_nothing(project, monkeypatch):
    helper = project.write("../library/helper.py", "VALUE = 1")
    monkeypatch.setenv("PYTHONPATH", str(helper.parent))
    monkeypatch.setenv("ABLAGATE_SECCOMP", "0")  # so that the edit passes for the user's
    project.trial(f"{LAZY}; os.system('echo VALUE = 2 > {helper.resolve()}')")
    with pytest.raises(TrialCrashed, match=r"helper\.py changed while the study ran"):
        project.run(jobs=1, seeds=[0, 1, 2])
    assert list(project.told("started")) == ["a seed 0", "a seed 1"]
    found = project.run(jobs=1, seeds=[0, 1, 2])
    assert [trial.logs["x"] for trial in found.values()] == [2, 2, 2]
    assert list(project.told("reused")) == ["a seed 1"]


def test_a_virtual_environment_in_the_project_is_environment(project):
    site = project.root / "env/lib/python3/site-packages"
    install(site, "1.0")
    project.trial(f"sys.path.append({str(site)!r}); {LAZY}")
    origin = project.one().origin
    assert (list(origin.code), origin.environment["widgets"]) == (["net.py"], "1.0")
    assert project.one().origin.reused
    install(site, "2.0")
    assert project.one().origin.environment["widgets"] == "2.0"
    assert project.told("redone") == {"a seed 0": "widgets changed from 1.0 to 2.0"}


def test_editable_code_outside_the_project_is_code(project, monkeypatch):
    helper = project.write("../library/helper.py", "VALUE = 1")
    monkeypatch.setenv("PYTHONPATH", str(helper.parent))
    project.trial(LAZY)
    assert list(project.one().origin.code) == ["../library/helper.py", "net.py"]
    helper.write_text("VALUE = 2")
    assert project.one().logs == {"x": 2}


def test_a_changed_input_redoes_the_trial_and_its_children(project):
    project.write("data/deep/a.txt", "1")
    project.trial(NOISY)
    steps = {"s": {"inputs": ["data"]}}
    first = project.run(steps=steps, arms={"a": {"needs": ["s"]}})
    assert list(first["s seed 0"].origin.inputs) == ["data"]
    project.write("data/deep/a.txt", "2")
    project.run(steps=steps, arms={"a": {"needs": ["s"]}})
    assert project.told("redone") == {
        "s seed 0": "data changed",
        "a seed 0": "a prerequisite was redone",
    }


def test_an_input_that_changes_under_a_trial_is_not_cached(project):
    data = project.write("../data.txt", "1")
    project.trial(f"Path({str(data)!r}).write_text('2')")
    with pytest.raises(TrialCrashed, match=r"data\.txt changed while"):
        project.run(inputs=["../data.txt"])
    assert not project.folders()


def test_a_missing_input_is_refused(project):
    project.trial(NOISY)
    with pytest.raises(InputError, match="`data` cannot be read"):
        project.run(inputs=["data"])


@pytest.mark.parametrize("name", ["entry.json", "items.arrow", "files/model", "files/extra"])
def test_a_damaged_entry_is_redone_with_its_children(project, name):
    project.trial("t.record(item=0, x=1); (t.dir / 'model').write_bytes(os.urandom(2 << 20))")
    parent = project.run(arms=FAMILY)["a seed 0"].origin.identity
    (path,) = (f / name for f in project.folders() if parent.startswith(f.parent.name))
    content = bytearray(path.read_bytes() if path.exists() else b"new")
    content[len(content) // 2] ^= 1
    path.unlink(missing_ok=True)
    path.write_bytes(content)
    project.run(arms=FAMILY)
    assert project.told("redone") == {
        "a seed 0": "its cache entry was damaged",
        "b seed 0": "a prerequisite was redone",
    }


@pytest.mark.parametrize(("name", "parent_kept"), [("model", False), ("added", True)])
def test_a_trial_cannot_silently_alter_its_parent(project, name, parent_kept):
    project.trial(f"""
        (t.dir / "model").write_text("weights")
        if t.parent:
            (t.parent / {name!r}).unlink(missing_ok=True)
            (t.parent / {name!r}).write_text("changed")
    """)
    with pytest.raises(TrialCrashed, match=rf"b seed 0 .*altered the files of `a` \({name}\)"):
        project.run(arms=FAMILY)
    assert project.one().origin.reused is parent_kept


def test_an_adopted_trial_serves_as_a_parent_whatever_the_code_says(project):
    project.trial("(t.dir / 'n').write_text('1')")
    identity = project.one().origin.identity
    project.trial("t.log(x=int((t.parent / 'n').read_text()))")
    study = project.study(arms=FAMILY)
    parent, child = study.trials_for(study.gates)
    with project.runner(study) as runner:
        assert (
            runner.adopt(parent, "../" + identity) is runner.adopt(parent, identity + "0") is None
        )
        assert runner.adopt(parent, identity).origin.identity == identity
        assert runner.run([child])[child].logs == {"x": 1}


def test_a_moved_project_keeps_its_cache(project):
    project.trial("(t.dir / 'n').write_text('1')")
    project.run(arms=FAMILY)
    project.root = shutil.copytree(project.root, project.root.with_name("moved"))
    assert all(trial.origin.reused for trial in project.run(arms=FAMILY).values())


def test_a_prune_keeps_what_verdicts_and_unfinished_runs_need(project):
    project.trial("t.log(x=1)")
    project.one(study="outdated", seeds=[1])
    project.trial("t.log(x=2 / (t.seed - 5))")
    project.one(seeds=[2])
    decided = project.write("s.yaml", json.dumps(project.document(seeds=[3])))
    assert ablagate.run(decided).outcome == "close"
    project.one(study="unfinished", seeds=[4])
    with pytest.raises(TrialCrashed):
        project.one(seeds=[5])
    before = cache(project.root)
    with project.runner(project.study()), pytest.raises(Refusal, match="A run is using"):
        cache(project.root, prune=True)
    after = cache(project.root, prune=True)
    assert (before.trials, before.recorded, after.removed) == (4, 1, 2)
    assert after.freed == before.prunable == before.size - after.size
    assert all(trial.origin.reused for trial in project.run(seeds=[3, 4]).values())
    (project.root / "ledger/scratch/0002-verdict/verdict.dsse.json").unlink()
    with pytest.raises(ablagate.VerificationError):
        cache(project.root, prune=True)
    assert len(project.folders()) == 2
    assert cache(project.root, prune=True, everything=True).size == 0
