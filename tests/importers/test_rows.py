"""What a row is, and whose: the study says, or the error gives the line that would."""

import gzip
import io
import json
import re

import pytest
import yaml

from ablagate.errors import InputError
from ablagate.importers import files
from ablagate.importers.outputs import read_results
from ablagate.study import from_document
from tests.judging.bench import why

GAIN = "a.acc - b.acc > 0"
PLAIN = "arm,seed,acc\na,0,0.75\na,1,0.5\nb,0,0.25\nb,1,0.5\n"


@pytest.fixture
def read(tmp_path):
    def read(text, results):
        (file := tmp_path / "r.csv").write_text(text)
        keys = {"command": "true", "results": results, "gates": {"g": "a.x > 0"}}
        study = from_document({"study": "s", "arms": ["a"], **keys})
        return read_results(study.arms["a"].results, {"r.csv": file}, text)

    return read


def offered(error):
    return [yaml.safe_load(line) for line in re.findall(r"\n  (.*)", str(error.value))]


def test_epochs_are_not_averaged_as_items(read):
    log = "Epoch,acc\n0,0.4\n1,0.8\n"
    with pytest.raises(ValueError, match="columns are: Epoch, acc") as error:
        read(log, "r.csv")
    items, curve, last = (read(log, line["results"]) for line in offered(error))
    assert items.items["item"].to_pylist() == [0, 1]
    assert curve.curves["acc"].to_pydict() == {"step": [0, 1], "value": [0.4, 0.8]}
    assert last.logs["acc"] == 0.8


def test_a_train_and_a_test_row_are_not_averaged(read):
    summary = "split,acc\ntrain,1.0\ntest,0.7\n"
    with pytest.raises(ValueError) as error:
        read(summary, "r.csv")
    assert read(summary, offered(error)[0]["results"]).logs == {"acc": 0.7}


def test_declared_ids_stay_text(read):
    assert read("id,x\n1.1,0\n1.10,1\n", {"file": "r", "item": "ID"}).items["item"].to_pylist() == [
        "1.1",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"step": "epochs"}, "Did you mean `epoch`"),
        ({"step": "split"}, "more than numbers"),
        ({"where": {"split": "dev"}}, "Its values are: train, test"),
    ],
)
def test_declarations_that_do_not_fit(read, keys, said):
    with pytest.raises(ValueError, match=said):
        read("epoch,split,acc\n1,train,1\n1,test,0\n", {"file": "r", **keys})


def test_training_and_validation_rows_are_two_curves(read):
    log = "step,loss,val,test\n1,3,,\n2,2,,\n2,,5,\n3,1,,\n3,,,7\n"
    curves = read(log, {"file": "r", "step": "step"}).curves
    assert curves["loss"]["value"].to_pylist() == [3, 2, 1]
    assert curves["val"].to_pydict() == {"step": [2], "value": [5]}


def test_a_loss_that_pandas_wrote_as_empty_is_nan(read):
    log = "step,lr,loss\n1,0.1,3\n2,0.1,9\n3,0.1,\n"
    loss = read(log, {"file": "r", "step": "step"}).curves["loss"]
    assert str(loss["value"].to_pylist()) == "[3.0, 9.0, nan]"


def test_printed_lines(read):
    text = "val 10 x=0\ntrain 10 x=9\nval 20 x=50%\nsize 7\n"
    line = r"(?P<split>\w+) (?P<n>\d+) x=(?P<x>\S+)"
    keys = {"stdout": line, "where": {"split": "val"}}
    assert read(text, keys | {"step": "n"}).curves["x"].to_pydict() == {
        "step": [10, 20],
        "value": [0, 0.5],
    }
    assert read(text, keys | {"row": "last"}).logs == {"n": 20, "x": 0.5}
    assert read(text, keys | {"item": "n"}).items["item"].to_pylist() == ["10", "20"]
    found = read(text, {"stdout": r"x=(?P<x>\S+)|size (?P<size>\d+)"})
    assert (found.logs, found.curves["x"]["value"].to_pylist()) == ({"size": 7}, [0, 9, 0.5])


def workbook(*sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


KEPT = {
    "variant.csv": "Variant,Seed,acc\nA,0,0.75\nA,1,0.5\nB,0,0.25\nB,1,0.5\n",
    "runs.csv": "method,run,acc\na,x,0.75\na,y,0.5\nb,x,0.25\nb,y,0.5\n",
    "columns.csv": "seed,a,b\n0,0.75,0.25\n1,0.5,0.5\n",
    "bare-columns.csv": "a,b\n0.75,0.25\n0.5,0.5\n",
    "metrics.csv": "name,a,b\nloss,1,2\nacc,0.625,0.375\n",
    "seeded-metrics.csv": "seed,name,a,b\n1,acc,.5,.5\n0,loss,1,2\n0,acc,.75,.25\n",
    "curves.csv": "method,step,acc\na,1,0\na,2,0.625\nb,2,0.375\nb,1,1\n",
    "lists.json": json.dumps({"a": [0.75, 0.5], "b": [0.25, 0.5]}),
}


@pytest.mark.parametrize("name", KEPT)
def test_the_error_shows_the_block_that_fits(judge, name):
    with pytest.raises(InputError, match="no `arm` column") as error:
        judge(GAIN, name, KEPT)
    assert judge(GAIN, name, **offered(error)[0]).gates[0].value == 0.25


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv.gz", gzip.compress(PLAIN.encode())),
        ("t.txt", PLAIN.replace(",", "\t").encode("utf-16")),
        ("t.csv", PLAIN.replace("5\n", "5 ± 0.01\n").encode("cp1252")),
        ("t.csv", PLAIN.replace(",", ";").replace(".", ",").replace("5\n", "5+/-0,1\n")),
        ("t.csv", PLAIN.replace("b,0", "\ufeffarm,seed,acc\nb,0")),
        ("t.json", json.dumps({"a": {"acc": 0.625}, "b": {"acc": 0.375}})),
    ],
    ids=["gzip", "utf-16", "windows", "decimal-commas", "joined", "by-arm"],
)
def test_files_that_need_no_block(judge, name, content):
    assert judge(GAIN, name, {name: content}).gates[0].value == 0.25


def test_a_workbook(judge):
    rows = [["Results"], [], ["arm", "acc"], ["a", 0.625], ["b", 0.375, None]]
    assert judge(GAIN, "t.xlsx", {"t.xlsx": workbook([["Notes"]], rows)}).gates[0].value == 0.25
    with pytest.raises(InputError, match="2 sheets"):
        judge(GAIN, "t.xlsx", {"t.xlsx": workbook(rows, rows)})


def test_nested_json(judge):
    rows = [{"run": {"kind": k}, "metrics": {"acc": x}} for k, x in (("a", 0.5), ("b", 0.25))]
    gate, content = "a.`metrics.acc` - b.`metrics.acc` > 0", {"t.json": json.dumps(rows)}
    assert judge(gate, "t.json", content, table={"arm": "run.kind"}).gates[0].value == 0.25


def test_a_spread_is_said_to_be_unused(judge):
    verdict = judge(GAIN, "t.csv", {"t.csv": "arm,acc\na,81.5±0.7%\nb,80% ± 1%\n"})
    assert verdict.gates[0].value == pytest.approx(0.015)
    assert "spread" in verdict.notes[0]


def test_labels_name_arms_and_signs_keep_them_apart(judge):
    table = {"t.csv": "arm,acc\nNo Warm-up,1\n+ norm,3\n- norm,7\n"}
    arms = {"no_warm_up": None, "norm": {"label": "+ norm"}}
    assert judge("norm.acc - no_warm_up.acc > 0", "t.csv", table, arms=arms).gates[0].value == 2
    verdict = judge("norm.acc - no_warm_up.acc > 0", "t.csv", arms=[*arms])
    assert "norm has no results" in why(verdict)
    with pytest.raises(InputError, match="label: 'No Warm-up'"):
        judge(GAIN, "t.csv")


def test_names_that_look_the_same_are_one_arm(judge):
    rows = [("Cafe\u0301 1", 0, 1), ("Caf\xe9\xa01 ", 1, 3)]
    table = [dict(zip(("arm", "seed", "acc"), row, strict=True)) for row in rows]
    assert judge("a.acc > 0", table, arms={"a": {"label": "Caf\xe9 1"}}).gates[0].value == 2


def test_a_column_of_lists_cannot_tell_runs_apart(judge):
    with pytest.raises(InputError, match="`run` holds list"):
        judge(GAIN, [{"arm": "a", "run": [1], "acc": 1}], table={"seed": "run"})


def test_joined_files_with_their_columns_swapped_are_refused(judge):
    with pytest.raises(InputError, match="another order"):
        judge(GAIN, "t.csv", {"t.csv": "arm,acc,loss\na,1,2\narm,loss,acc\nb,2,1\n"})


def test_a_file_that_expands_too_far_is_refused(judge, monkeypatch):
    monkeypatch.setattr(files, "MAX_EXPANDED", 40)
    for name, content in (("t.csv.gz", gzip.compress(PLAIN.encode())), ("t.xlsx", workbook())):
        with pytest.raises(InputError, match="expands to more than"):
            judge(GAIN, name, {name: content})


RUNS = {
    f"{arm}/lr3-s{seed}/r.csv": f"acc\n{seed + (arm == 'a')}\n"
    for arm in "ab"
    for seed in (2, 9, 10)
}


def test_each_match_is_a_run(judge, cli):
    verdict = judge(GAIN, {"a": "a/*/r.csv", "b": "b/*/r.csv"}, RUNS)
    assert (verdict.seeds, verdict.gates[0].value) == ((0, 1, 2), 1)
    ended = cli("judge", "s.yaml", "a=a/*-s{seed}/r.csv", "b=b/lr3-s{seed}/*.csv", "--json")
    assert (ended.code, json.loads(ended.out)["seeds"]) == (0, [2, 9, 10])


def test_a_run_that_is_not_there_voids(judge):
    verdict = judge(GAIN, {"a": "a/lr3-s2/r.csv", "b": "b/*/r.csv"}, RUNS)
    assert "a has no results for seed 1, 2" in why(verdict)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["a=*/*/r.csv", "b=b/*/r.csv"], "both `a` and `b`"),
        (["a=nowhere/*"], "No results are here"),
        (["c=a"], "no arm `c`"),
        (["a=a/lr3-s2/r.csv", "a/lr3-s9/r.csv"], "Which arm"),
    ],
)
def test_files_that_cannot_be_assigned(judge, cli, arguments, said):
    judge(GAIN, "t.csv", RUNS | {"t.csv": PLAIN})
    ended = cli("judge", "s.yaml", *arguments)
    assert ended.code == 2
    assert said in ended.err
