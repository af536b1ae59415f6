"""Tables as pandas, R and spreadsheets write them give one verdict, or a refusal that says why."""

import json
import math

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ablagate
from ablagate.errors import InputError
from ablagate.importers.tables import read_table
from tests.judging.bench import gate, items, judged, scalars, why

FRAME = pd.DataFrame(
    [
        {"arm": arm, "seed": seed, "item": f"q{item}", "depth": 5 + item % 2 * 2}
        | {"correct": (item + seed) % (3 + (arm == "a")) > 0, "loss": item / 8 + seed}
        for arm in "ab"
        for seed in (0, 1)
        for item in range(6)
    ]
)
STUDY = """
study: s
confidence: none
arms: [a, b]
gates:
  gain: {require: a.correct >= b.correct, each: depth}
  loss: a.loss < 0.9
"""


@pytest.fixture
def study(tmp_path):
    (path := tmp_path / "study.yaml").write_text(STUDY)
    return path


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name).to_pydict()

    return read


def as_r(path):
    rows = (
        f'"{n}","{r.arm}",{r.seed},"{r.item}",{r.depth},{str(r.correct).upper()},{r.loss}'
        for n, r in enumerate(FRAME.itertuples(), 1)
    )
    path.write_text("\n".join(['"","arm","seed","item","depth","correct","loss"', *rows]))


def as_spreadsheet(path):
    body = FRAME.rename(columns=str.title).to_csv(
        sep=";", decimal=",", index=False, lineterminator="\r\n"
    )
    path.write_bytes(f"\ufeffResults, May;;;;;\r\n;;;;;\r\n{body};;;;;\r\n".encode())


WRITERS = {
    "index.csv": FRAME.to_csv,
    "t.tsv": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "floats.csv": lambda path: FRAME.astype({"seed": float, "depth": float}).to_csv(path),
    "r.csv": as_r,
    "sheet.csv": as_spreadsheet,
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "t.parquet": FRAME.to_parquet,
    "categories.parquet": FRAME.astype({"arm": "category", "depth": "category"}).to_parquet,
    "indexed.parquet": FRAME.set_index(["arm", "item"]).to_parquet,
    **{
        f"{orient}.json": lambda path, orient=orient: FRAME.to_json(path, orient=orient)
        for orient in ("columns", "records", "split", "index", "table")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_verdict(study, tmp_path, name):
    WRITERS[name](tmp_path / name)
    expected = ablagate.judge(study, FRAME.to_dict("list"))
    assert expected.gates[1].value == 0.8125
    assert ablagate.judge(study, tmp_path / name) == expected


@pytest.mark.parametrize(
    "table",
    [
        FRAME,
        FRAME.set_index(["arm", "seed"]),
        FRAME.astype({"item": "category", "loss": "float32", "seed": "Int8"}),
        pa.table(FRAME.to_dict("list")),
        {name: np.array(values) for name, values in FRAME.to_dict("list").items()},
    ],
)
def test_tables_in_memory(study, table):
    assert ablagate.judge(study, table) == ablagate.judge(study, FRAME.to_dict("list"))


def test_pandas_missing_seeds_and_items_are_empty(study):
    logs = pd.DataFrame([{"arm": "a", "seed": s, "drop": 1.0} for s in (0, 1)])
    assert ablagate.judge(study, pd.concat([FRAME, logs])).outcome == "advance"
    numbered = FRAME.assign(item=FRAME.index % 6)
    assert ablagate.judge(study, pd.concat([numbered, logs])).outcome == "advance"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2 ", "NA", ""], [1, 2, None, None]),
        (["TRUE", "false", "True"], [True, False, True]),
        (["True", "0.5"], [1, 0.5]),
        (["+1.5e-3", "\N{MINUS SIGN}2", "Inf"], [0.0015, -2, math.inf]),
        (["91.02%", "5 %"], [0.9102, 0.05]),
        (["007", "7"], ["007", "7"]),
        (["NA", "EU"], ["NA", "EU"]),
        (['"1,234"', "5"], ["1,234", "5"]),
        (["5%", "0.5"], ["5%", "0.5"]),
        (["9007199254740993", "-9223372036854775807"], [2**53 + 1, 1 - 2**63]),
        (["18446744073709551615", "1"], ["18446744073709551615", "1"]),
    ],
)
def test_cells(read, cells, values):
    assert read("k,x\n" + "".join(f"k,{cell}\n" for cell in cells))["x"] == values


def test_ids_that_look_like_numbers_stay_apart(read):
    table = read("arm,item\nnull,1.10\nnull,1.1\nnull,1e1\n")
    assert table == {"arm": ["null"] * 3, "item": ["1.10", "1.1", "1e1"]}


def test_semicolons_with_decimal_points(read):
    assert read("x;y;z\n0.5;1.854;1,854\n") == {"x": [0.5], "y": [1.854], "z": ["1,854"]}


def test_nan_is_not_an_empty_cell(read):
    assert math.isnan(read("x\nnan\n")["x"][0])


def test_json_of_one_row_with_nested_values(read):
    row = {"acc": 0.9, "by": {"x": 1}, "curve": [1, "a"]}
    assert read(json.dumps(row), "t.json")["by.x"] == [1]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.csv", "arm,x\na,1\n\nb,1,5\n", "t.csv:4: This row has 3 cells"),
        ("t.csv", "arm,x,x\na,1,2\n", "Two columns are called `x`"),
        ("t.csv", 'arm,x\na,"1\nb,2\nc,3\n', "t.csv:2: A quote"),
        ("t.csv", b"arm,x\na,\0\n", "not text"),
        ("t.csv.gz", "arm,x\n", "Not a gzipped file"),
        ("t.csv", "arm;x;n\na;0,5;1.854\n", "decimals or thousands"),
        ("t.csv", " \n", "empty"),
        ("t.jsonl", '{"x": 1}\n{"x": \n', "t.jsonl:2: This is not valid JSON"),
        ("t.json", '{"x": 1}\n{"x": 2}\n', "name it .jsonl"),
        ("t.json", '[{"x": 1, "x": 2}]', "key `x` twice"),
        pytest.param("t.json", "[" * 500_000, "nested too deeply", id="deep"),
        ("t.json", "[[1, 2]]", "Row 1 is not an object"),
        ("t.parquet", "arm,x\n", "cannot be read"),
        ("t.xls", "", "Save it as .csv"),
    ],
)
def test_refusals_name_their_cause(read, name, content, said):
    with pytest.raises(InputError, match=said):
        read(content, name)


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("missing.csv", "No such file"),
        (FRAME.drop(columns="arm"), "no `arm` column"),
        (FRAME.iloc[:0], "no rows"),
        (FRAME.assign(seed="first"), "'first' is not a whole number"),
        (FRAME.assign(seed=[None, *FRAME.seed[1:]]), "some have none"),
        (FRAME.assign(arm=[None, *FRAME.arm[1:]]), "1 of the rows have no `arm`"),
        ({"arm": ["a"], "x": [1, 2]}, "differ in length"),
        (7, "int is not a table"),
    ],
)
def test_tables_that_hold_no_trials_are_refused(study, table, said):
    with pytest.raises(InputError, match=said):
        ablagate.judge(study, table)


@pytest.mark.parametrize("confidence", ["", ", confidence: 95%"])
def test_one_seed_is_inconclusive_and_says_why(study, confidence):
    study.write_text(STUDY.replace("confidence: none", "").replace(", each: depth", confidence))
    verdict = ablagate.judge(study, FRAME[FRAME.seed == 0])
    assert verdict.outcome == "inconclusive"
    assert "over: items" in verdict.gates[0].notes[-1]


def test_listed_seeds_rule_and_the_rest_is_reported(study):
    study.write_text(STUDY + "seeds: [1]")
    verdict = ablagate.judge(study, pd.concat([FRAME, FRAME[:1].assign(arm="c")]))
    assert (verdict.seeds, verdict.outcome) == ((1,), "close")
    assert "c, a seed 0, b seed 0" in verdict.notes[0]


def test_only_a_yardstick_may_have_one_of_many_seeds():
    rows = scalars("a", [2, 3]) + scalars("b", [1])
    assert "b has no results for seed 1" in why(judged("a.x > b.x", rows))
    assert gate("a.x > b.x", rows, arms={"a": {}, "b": {"role": "reference"}}).value == 1.5


def test_a_row_without_an_item_holds_logged_values():
    rows = [*items("a", [1, 0]), {"arm": "a", "seed": 0, "drop": 0.25}]
    assert gate("a.x + a.drop > 0", rows).value == 0.75
