"""Each tool's own files give the values that the tool reported."""

import gzip
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from ablagate.errors import InputError
from ablagate.importers.outputs import read_results
from ablagate.study.results import Results
from tests.judging.bench import why

SAMPLES = Path(__file__).parent / "samples"
ASKED, GENERATED, PLAIN = sorted((SAMPLES / "lm-eval").glob("samples_*"))
(SUMMARY,) = (SAMPLES / "lm-eval").glob("results_*")
REPORTED = json.loads(SUMMARY.read_text())["results"]
(EVENTS,) = (SAMPLES / "tensorboard").iterdir()
HISTORY = json.loads((SAMPLES / "trainer/trainer_state.json").read_text())["log_history"]


def read(*files, **keys):
    return read_results(Results("x", **keys), {str(file): file for file in files}, "")


def rewritten(file, change):
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    return "".join(f"{json.dumps(change(row))}\n" for row in rows)


def test_two_prompts_pair_by_question(judge):
    verdict = judge("a.acc_norm - b.acc_norm > 0", {"a": ASKED, "b": PLAIN})
    gain = REPORTED["capitals_asked"]["acc_norm,none"] - REPORTED["capitals_plain"]["acc_norm,none"]
    assert verdict.gates[0].value == pytest.approx(gain)
    assert "12" in verdict.parity[0].detail


def test_other_questions_under_the_same_ids_void(judge):
    other = rewritten(PLAIN, lambda row: row | {"doc_hash": row["doc_hash"][::-1]})
    verdict = judge("a.acc > b.acc", {"a": ASKED, "b": PLAIN.name}, {PLAIN.name: other})
    assert [row.status for row in verdict.parity] == ["mismatch"]


def test_a_question_counts_once_under_a_declared_filter():
    with pytest.raises(ValueError, match=r"2 filters(.|\n)*where: \{filter: strict-match\}"):
        read(GENERATED)
    items = read(GENERATED, where={"filter": ("flexible-extract",)}).items.to_pandas()
    assert len(items) == 12
    assert items.exact_match.mean() == REPORTED["capitals_gen"]["exact_match,flexible-extract"]


def test_tasks_and_short_fields_of_the_documents_are_labels(judge):
    metrics = {"m": {"mean": "acc", "where": {"task": "capitals_plain", "doc.region": "europe"}}}
    rows = pd.read_json(PLAIN, lines=True)
    expected = rows[[doc["region"] == "europe" for doc in rows.doc]].acc.mean()
    verdict = judge("a.m > 0", {"a": {ASKED, PLAIN}}, metrics=metrics)
    assert verdict.gates[0].value == pytest.approx(expected)


def test_long_lines_mixed_types_and_gzip(tmp_path):
    def change(row):
        doc = row["doc"] | {"country": "x" * 3_000_000 if row["doc_id"] == 5 else "y"}
        return row | {"doc": doc, "acc": bool(row["acc"]) if row["doc_id"] > 8 else row["acc"]}

    (file := tmp_path / f"{PLAIN.name}.gz").write_bytes(
        gzip.compress(rewritten(PLAIN, change).encode())
    )
    items = read(file).items
    assert items["acc"].to_pylist() == read(PLAIN).items["acc"].to_pylist()
    assert "doc.country" not in items.column_names


def test_samples_cut_short_name_the_line(tmp_path):
    (file := tmp_path / PLAIN.name).write_bytes(PLAIN.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"jsonl:12, which cannot be read"):
        read(file)


def test_each_evaluation_in_a_folder_is_a_run(judge):
    later = PLAIN.name.replace("2027", "2028")
    files = {f"a/m/{PLAIN.name}": PLAIN.read_text(), f"a/m/{later}": ASKED.read_text()}
    verdict = judge("a.acc > 0", {"a": "a"}, files | {f"a/m/{SUMMARY.name}": SUMMARY.read_text()})
    assert (verdict.seeds, verdict.gates[0].value) == ((0, 1), 0.875)
    with pytest.raises(ValueError, match="several evaluations"):
        read(*map(Path, files))


def test_the_summary_is_logged_values():
    logs = read(SUMMARY, where={"task": ("capitals_plain",), "filter": ("none",)}).logs
    assert logs["acc"] == logs["acc,none"] == 0.75


def test_one_run_is_not_a_table(judge):
    with pytest.raises(InputError, match="a=PATH b=PATH"):
        judge("a.acc > b.acc", PLAIN)


class TestInspect:
    @pytest.fixture(autouse=True)
    def logs(self):
        return pytest.importorskip("inspect_ai.log")

    @pytest.mark.parametrize("reducer", ["mean", "max"])
    @pytest.mark.parametrize("suffix", [".eval", ".json"])
    def test_epochs_reduce_to_one_item(self, logs, tmp_path, reducer, suffix):
        log = logs.read_eval_log(SAMPLES / f"inspect/{reducer}.eval")
        logs.write_eval_log(log, file := tmp_path / f"log{suffix}")
        items = read(file, format="inspect").items.to_pandas()
        assert len(items) == len(log.samples) / 2 == 4
        assert items.includes.mean() == log.results.scores[0].metrics["accuracy"].value
        assert set(items["metadata.parity"]) == {"even", "odd"}

    def edited(self, logs, tmp_path, change):
        change(log := logs.read_eval_log(SAMPLES / "inspect/mean.eval"))
        logs.write_eval_log(log, file := tmp_path / "edited.eval")
        return {"a": file, "b": SAMPLES / "inspect/mean.eval"}

    def test_a_failed_log_is_no_result(self, logs, tmp_path, judge):
        files = self.edited(logs, tmp_path, lambda log: setattr(log, "status", "error"))
        with pytest.raises(InputError, match="status is `error`"):
            judge("a.includes > b.includes", files)

    def test_a_failed_sample_is_not_skipped(self, logs, tmp_path, judge):
        error = logs.EvalError(message="timeout", traceback="", traceback_ansi="")
        files = self.edited(logs, tmp_path, lambda log: setattr(log.samples[1], "error", error))
        assert "empty or NaN at item 2:" in why(judge("a.includes > b.includes", files))

    def test_other_questions_void(self, logs, tmp_path, judge):
        files = self.edited(logs, tmp_path, lambda log: setattr(log.samples[-1], "input", "9?"))
        assert judge("a.includes > b.includes", files).parity[0].status == "mismatch"
        assert judge("a.includes >= b.includes", files, table={"item": "id"}).outcome == "advance"


def test_a_trainers_history_is_curves(judge):
    state = SAMPLES / "trainer/trainer_state.json"
    early = SAMPLES / "trainer/checkpoint-4/trainer_state.json"
    points = read(state, early).curves["eval_loss"].to_pylist()
    assert points == [
        {"step": r["step"], "value": r["eval_loss"]} for r in HISTORY if "eval_loss" in r
    ]
    with pytest.raises(ValueError, match="step 4 of 10"):
        read(early)
    with pytest.raises(InputError, match="step 4 of 10"):
        judge("a.eval_loss > 0", {"a": early})


def test_checkpoints_are_not_runs(judge):
    verdict = judge("a.eval_loss > 0", {"a": SAMPLES / "trainer"})
    assert (verdict.seeds, verdict.gates[0].value) == ((0,), HISTORY[-2]["eval_loss"])


class TestTensorBoard:
    @pytest.fixture(autouse=True)
    def _installed(self):
        pytest.importorskip("tensorboard")

    def test_events_agree_with_the_trainers_own_state(self):
        points = read(EVENTS).curves["train/loss"].to_pydict()
        assert points["step"] == [2, 4, 6, 8, 10]
        assert points["value"] == pytest.approx([r["loss"] for r in HISTORY if "loss" in r])

    def test_a_file_cut_short_is_named(self, judge):
        cut = {"a/events.out.tfevents.1": EVENTS.read_bytes()[:-9]}
        with pytest.raises(InputError, match="cut short"):
            judge("a.`train/loss` > 0", {"a": "a"}, cut)
        with pytest.raises(ValueError, match="cut short"):
            read(*map(Path, cut))

    def test_a_restart_replaces_the_steps_that_it_repeats(self, judge, tmp_path):
        from tensorboard.summary import Writer

        writer = Writer(str(tmp_path / "a"))
        for step, value in ((10, 0.9), (12, 0.7)):
            writer.add_scalar("train/loss", value, step)
        writer.close()
        shutil.move(next((tmp_path / "a").iterdir()), tmp_path / "a/events.out.tfevents.2")
        crashed = {"a/events.out.tfevents.1": EVENTS.read_bytes()[:-9]}
        metrics = {"m": {"curve": "train/loss", "reach": ">= 0.9"}}
        verdict = judge("a.m > 0", {"a": "a"}, crashed, metrics=metrics)
        assert (verdict.gates[0].value, verdict.notes) == (10, ())


@pytest.mark.parametrize("declared", [{}, {"format": "mlflow"}])
@pytest.mark.parametrize("load", [Path, pd.read_csv])
def test_a_run_that_failed_is_named_and_missing(judge, declared, load):
    runs, keys = load(SAMPLES / "mlflow.csv"), {"arms": ["rms", "layer"]}
    keys["table"] = {"arm": "params.variant", **declared}
    verdict = judge("rms.acc - layer.acc > 0", runs, **keys)
    assert "rms has no results for seed 2" in why(verdict)
    assert "rms-2 (FAILED)" in verdict.notes[0]
    assert "rms has no results" in why(judge("rms.acc > layer.acc", runs, paired=False, **keys))
    keys["table"]["where"] = {"status": "FINISHED"}
    verdict = judge("rms.acc - layer.acc > 0", runs, paired=False, **keys)
    assert verdict.gates[0].value == 1 / 8 - 1 / 128
    assert "rms-2 (FAILED)" in verdict.notes[0]


@pytest.mark.parametrize(("file", "column"), [("w.csv", "Runtime"), ("wandb_export_1.csv", "lr")])
def test_runs_that_go_by_name(judge, file, column):
    export = f'"Name","State","{column}","kind","acc"\n' + "".join(
        f'"{name}","{state}","9","{name[0]}","{acc}"\n'
        for name, state, acc in [
            ("a-sun", "finished", 0.5),
            ("a-moon", "finished", 0.75),
            ("a-star", "crashed", 0),
            ("b-sky", "finished", 0.25),
        ]
    )
    table = {"arm": "kind", "seed": "Name"}
    assert "a has no results" in why(
        judge("a.acc > b.acc", file, {file: export}, table=table, paired=False)
    )
    table["where"] = {"State": "finished"}
    verdict = judge("a.acc - b.acc > 0", file, {file: export}, table=table, paired=False)
    assert verdict.gates[0].value == 0.375
    assert "a-star (crashed)" in verdict.notes[0]


def test_a_retry_replaces_a_failed_run_and_one_that_logged_nothing_is_only_named(judge):
    runs = [("a", 0, 9, "FAILED"), ("a", 0, 3, "FINISHED"), ("b", 0, 1, "FINISHED")]
    runs += [("b", 0, 9, "KILLED"), (None, None, None, "FAILED"), ("b", None, None, "FAILED")]
    rows = [dict(zip(("arm", "seed", "acc", "status"), run, strict=True)) for run in runs]
    verdict = judge("a.acc > b.acc", rows, table={"format": "mlflow"})
    assert (verdict.gates[0].value, verdict.notes[0].count("row ")) == (2, 4)
