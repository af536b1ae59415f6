"""`command` arms: templates, results, and observing programs that have never heard of us."""

import json
import math
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ablagate.errors import InputError, TrialCrashed
from ablagate.study.flags import check_flags

ECHO = ["sh", "-c", 'printf "%s\\n" "$@" > "$0/args"', "{dir}"]


def arguments(project):
    return (project.folders()[-1] / "files/args").read_text().splitlines()


def copied(project, name, text, **results):
    """The trial of a command whose results file holds `text`."""
    project.write(name, text)
    return project.one(command=f"cp {name} {{dir}}", results={"file": f"{{dir}}/{name}"} | results)


def test_flags_expand_the_config(project):
    config = {"lr": -1e-5, "on": True, "off": False, "none": None, "sizes": [1, 2], "text": "a; b"}
    trial = project.one(command=[*ECHO, "{flags}"], config=config)
    assert arguments(project) == [
        *("--lr", "-0.00001", "--on", "--sizes", "1", "2", "--text", "a; b")
    ]
    assert trial.config_read == set(config)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"booleans": "negate", "dashes": True}, "--name a,b --on --sizes 1 2 --no-use-bias"),
        ({"booleans": "json"}, "--name a,b --on true --sizes 1 2 --use_bias false"),
        (
            {"style": "equals", "booleans": "python"},
            "--name=a,b --on=True --sizes=[1, 2] --use_bias=False",
        ),
        ({"style": "hydra"}, "name='a,b' none=null on=true sizes=[1,2] use_bias=false"),
    ],
)
def test_flags_are_spelled_as_declared(project, flags, expected):
    config = {"on": True, "use_bias": False, "none": None, "sizes": [1, 2], "name": "a,b"}
    project.one(command=[*ECHO, "{flags}"], config=config, flags=flags)
    assert " ".join(arguments(project)) == expected


def test_arms_that_differ_by_a_false_must_say_how_it_is_written(project):
    arms = {"a": {"config": {"norm": False}}, "b": {"config": {"norm": True}}}
    with pytest.raises(InputError, match=r"(?s)`a` differs by `norm: false`.*--no-norm"):
        check_flags(project.study(command="echo {flags}", arms=arms))
    check_flags(project.study(command="echo {flags}", arms=arms, flags={"booleans": "bare"}))


def test_templates_are_filled_once_and_count_as_reading(project):
    words = ["{seed}-{name}", "{opt.lr}", "{on}", "{{name}}", "${HOME}", '{"a": {"b": 1}}']
    config = {"name": "{seed} $(x)", "opt": {"lr": 0.1}, "on": False, "unused": 1}
    trial = project.one(command=[*ECHO, *words], config=config, seeds=[3])
    assert arguments(project) == ["3-{seed} $(x)", "0.1", "false", "{name}", *words[-2:]]
    assert trial.config_read == {"name", "opt", "on"}


@pytest.mark.parametrize(
    ("word", "message"),
    [("{lrr}", "nothing to fill {lrr}"), ("{parent}", "fill {parent}"), ("a{flags}", "whole")],
)
def test_a_template_that_cannot_be_filled_is_refused(project, word, message):
    with pytest.raises(InputError, match=message):
        project.run(command=["echo", word], config={"lr": 1})


def test_a_command_reads_its_parent_and_its_needs(project):
    found = project.run(
        steps={"s": {"command": ["sh", "-c", 'echo x=1 > "$0/n"', "{dir}"]}},
        arms={
            "a": {"needs": ["s"], "command": "cp {needs.s}/n {dir}"},
            "b": {"from": "a", "command": "cat {parent}/n", "results": {"stdout": "x=(?P<x>.)"}},
        },
    )
    assert found["b seed 0"].logs == {"x": 1}
    assert found["b seed 0"].observation.updates is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", "item,correct\n0,1\n1,0\n"),
        ("r.json", '[{"item": 0, "correct": 1, "logits": [1]}, {"item": 1, "correct": 0}]'),
        ("r.json", '{"item": [0, 1], "correct": [1, 0]}'),
        ("r.jsonl", '{"item": 0, "correct": 1}\n{"item": 1, "correct": 0}\n'),
    ],
)
def test_rows_become_items(project, name, text):
    assert copied(project, name, text).items.to_pydict() == {"item": [0, 1], "correct": [1, 0]}


def test_parquet_of_any_flat_types_becomes_items(project):
    table = {"item": pa.array([1], pa.uint8()), "family": pa.array(["a"]).dictionary_encode()}
    pq.write_table(pa.table(table), project.root / "r.parquet")
    trial = project.one(command="cp r.parquet {dir}", results="{dir}/r.parquet")
    assert trial.items.equals(pa.table({"item": [1], "family": ["a"]}))


def test_one_object_becomes_logged_values(project):
    text = json.dumps({"acc": 0.35, "name": "x", "curve": [1, 2, 3], "test": {"loss": 2}})
    trial = copied(project, "r.json", text)
    assert (trial.items, trial.logs) == (None, {"acc": 0.35, "test.loss": 2})


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("1,0.9,0.1\n2,0.5,0.3", {"step": 2, "loss": 0.5, "acc": 0.3}),
        ("1,0.9,\n1,,0.1\n2,0.5,\n2,,0.3", {"step": 2, "loss": 0.5, "acc": 0.3}),
        ("1,0.9,0.1\n2,,0.3", {"step": 2, "acc": 0.3}),
        ("1,0.9,\n1,,0.1\n2,,\n2,,0.3", {"step": 2, "acc": 0.3}),
    ],
    ids=["plain", "separate rows", "diverged", "diverged on separate rows"],
)
def test_the_last_row_of_a_training_log(project, rows, expected):
    assert copied(project, "log.csv", f"step,loss,acc\n{rows}\n", row="last").logs == expected


def test_a_last_value_that_is_not_a_number_stays_so(project):
    assert math.isnan(copied(project, "log.csv", "loss\n1\nnan\n", row="last").logs["loss"])


@pytest.mark.parametrize(
    ("text", "message"),
    [("epoch,acc\n1,0.1\n2,0.9\n", "row: last"), ("acc\n", "no results"), ("", "cannot be read")],
)
def test_results_that_cannot_be_used_are_a_crash(project, text, message):
    with pytest.raises(TrialCrashed, match=message):
        copied(project, "r.csv", text)


def test_standard_output_gives_the_last_match(project):
    script = r"printf 'acc=0.1\rloss=2\nacc=\033[1m35%%\033[0m\n'; echo acc=0.9 >&2"
    results = {"stdout": r"^acc=(?P<acc>\S+)|loss=(?P<loss>\S+)", "row": "last"}
    assert project.one(command=["sh", "-c", script], results=results).logs == {
        "acc": 0.35,
        "loss": 2,
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [("echo hello", "nothing that matches"), ("echo x=y", "no number"), ("absent", "Cannot start")],
)
def test_a_command_that_reports_nothing_is_a_crash(project, command, message):
    with pytest.raises(TrialCrashed, match=message):
        project.run(command=command, results={"stdout": "x=(?P<x>.)"})


def test_a_stale_results_file_is_not_read_and_not_lost(project):
    stale = project.write("out.csv", "x\n9\n")
    with pytest.raises(TrialCrashed, match=r"did not write its results to out\.csv"):
        project.run(command="true", results="out.csv")
    assert stale.read_text() == "x\n9\n"


def test_trials_that_append_to_one_file_each_get_their_own_results(project):
    stale = project.write("out.jsonl", '{"x": 9}\n')
    script = """echo '{"x": {seed}}' >> out.jsonl; sleep 0.05"""
    found = project.run(
        jobs=4, seeds=[0, 1, 2, 3], command=["sh", "-c", script], results="out.jsonl"
    )
    assert [trial.logs["x"] for trial in found.values()] == [0, 1, 2, 3]
    assert stale.read_text() == '{"x": 9}\n'


def test_python_under_a_shell_script_gets_the_trial_and_is_tracked(project):
    project.write("go.sh", "export PYTHONPATH=src\n. ./settings.sh\npython train.py\n")
    project.write("settings.sh", "export N=1\n")
    project.write("src/helper.py", "")
    project.write(
        "train.py",
        """
        import os, random, sys, ablagate, helper
        t = ablagate.current()
        t.log(x=t.config["k"] + int(os.environ["N"]))
        t.log(seeded=random.random() == random.Random(t.seed).random())
        t.log(ours=sys.executable == t.config["python"])
        os._exit(0)
    """,
    )
    keys = {"command": "sh go.sh", "config": {"k": 1, "python": sys.executable}}
    trial = project.one(**keys)
    assert trial.logs == {"x": 2, "seeded": 1, "ours": 1}
    assert set(trial.origin.code) == {"go.sh", "settings.sh", "train.py", "src/helper.py"}
    assert trial.observation.updates is None, "the shell could have run anything"
    project.write("settings.sh", "export N=2\n")
    assert project.one(**keys).logs["x"] == 3


def test_an_interpreter_without_ablagate_and_with_its_own_sitecustomize(project, monkeypatch):
    import venv

    venv.create(project.root / "env", symlinks=True)
    monkeypatch.setenv("PYTHONPATH", str(project.write("../site/sitecustomize.py", "X = 5").parent))
    project.write(
        "train.py", "import ablagate, sitecustomize\nablagate.current().log(x=sitecustomize.X)"
    )
    trial = project.one(command="env/bin/python train.py")
    assert (trial.logs, list(trial.origin.code)) == ({"x": 5}, ["train.py"])


def test_a_process_killed_while_it_holds_results_is_a_crash(project):
    project.write(
        "train.py", "import os, ablagate\nablagate.current().log(x=1)\nos.kill(os.getpid(), 9)"
    )
    with pytest.raises(TrialCrashed, match="killed before it saved"):
        project.run(command=["sh", "-c", "python train.py; true"])


def test_of_several_ranks_the_lowest_logs_and_equals_must_agree(project):
    project.write("train.py", "import sys, ablagate\nablagate.current().log(x=int(sys.argv[1]))")
    script = "RANK={rank} python train.py 1; python train.py 2"
    assert project.one(command=["sh", "-c", script], config={"rank": 1}).logs == {"x": 2}
    with pytest.raises(TrialCrashed, match="different values of `x`"):
        project.one(command=["sh", "-c", script], config={"rank": 0})


def test_an_unmodified_torch_script_is_observed_and_stopped_by_preflight(project):
    pytest.importorskip("torch")
    project.write(
        "train.py",
        """
        import torch
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for batch in torch.utils.data.DataLoader(torch.randn(200, 2), batch_size=2):
            model(batch).sum().backward()
            optimizer.step()
        print("x=1")
    """,
    )
    study = project.study(
        command=["sh", "-c", "python train.py"],
        results={"stdout": "x=(?P<x>.)"},
        parity={"arms": ["a"]},
    )
    with project.runner(study) as runner:
        ((key, early),) = runner.preflight().items()
        full = runner.run([key])[key]
    assert 0 < early.observation.updates < full.observation.updates == 100
    assert "ABLAGATE_TRIAL" not in os.environ
