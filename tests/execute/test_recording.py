import enum

import numpy as np
import pyarrow as pa
import pytest

from ablagate.errors import TrialCrashed
from ablagate.execute.items import results_digest, table_of
from ablagate.runtime.recording import Rows, logged


def table(*calls):
    rows = Rows()
    for call in calls:
        rows.add(call)
    return table_of([rows])


def test_scalars_are_broadcast_and_calls_accumulate():
    found = table(
        {"item": range(2), "correct": np.array([True, False]), "family": "a"},
        {"family": "b", "item": np.int32(2), "correct": np.True_},
        {"item": [], "correct": [], "family": "c"},
    )
    assert found.to_pydict() == {
        "item": [0, 1, 2],
        "correct": [True, False, True],
        "family": ["a", "a", "b"],
    }


def test_tensors_are_taken_in_every_usual_form():
    torch = pytest.importorskip("torch")
    loss = torch.tensor([0.5, 1.5], requires_grad=True)
    found = table(
        {
            "item": torch.arange(2),
            "loss": loss * 1,
            "half": loss.bfloat16(),
            "column": torch.ones(2, 1, dtype=torch.int8),
            "listed": [torch.tensor(1), torch.tensor([2])],
            "single": torch.tensor(True),
        }
    )
    expected = {"item": 1, "loss": 1.5, "half": 1.5, "column": 1, "listed": 2, "single": True}
    assert found.to_pylist()[1] == expected
    assert found["loss"].type == pa.float32()


def test_a_buffer_reused_after_recording_changes_nothing():
    rows, array, plain = Rows(), np.zeros(2), [1, 2]
    rows.add({"item": plain, "value": array})
    array += 1
    plain[0] = 9
    assert table_of([rows]).to_pydict() == {"item": [1, 2], "value": [0.0, 0.0]}


def test_mixed_numbers_widen_without_loss():
    found = table(
        {"item": 2**63, "a": True, "b": np.float32(0.5), "c": None},
        {"item": 1, "a": 2, "b": 0.1, "c": enum.StrEnum("Split", "dev").dev},
    )
    assert found.to_pydict() == {
        "item": [str(2**63), "1"],
        "a": [1, 2],
        "b": [0.5, 0.1],
        "c": [None, "dev"],
    }


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ({"item": [1, 2], "a": [1]}, "differ in length"),
        ({"item": [1, 2], "a": np.zeros((2, 3))}, "3 values for one item"),
        ({"item": 1, "a": {"b": 1}}, "is a dict"),
        ({"item": {1, 2}, "a": 1}, "is a set"),
        ({"item": [1, None], "a": 1}, "`item` is None"),
        ({"item": 1, "a": "text"}, "both text and numbers"),
    ],
)
def test_a_bad_call_raises_and_adds_nothing(call, message):
    rows = Rows()
    rows.add({"item": 0, "a": 0})
    with pytest.raises((TypeError, ValueError), match=message):
        rows.add(call)
    assert table_of([rows]).to_pylist() == [{"item": 0, "a": 0}]


def test_columns_for_the_same_items_join_across_calls():
    found = table(
        {"item": [0, 1], "split": "dev", "correct": [1, 0]},
        {"item": [0, 1], "split": "test", "correct": [1, 1]},
        {"item": [1, 0], "split": "test", "loss": [0.25, 0.5]},
        {"item": [1], "split": "test", "steps": 3},
    )
    assert found.to_pydict() == {
        "item": [0, 1, 0, 1],
        "correct": [1, 0, 1, 1],
        "loss": [None, None, 0.5, 0.25],
        "split": ["dev", "dev", "test", "test"],
        "steps": [None, None, None, 3],
    }


@pytest.mark.parametrize(
    "calls",
    [
        [{"a": 1}, {"a": 1}],
        [{"a": 1}, {"a": 1, "b": 2}],
        [{"a": 1, "b": 1}, {"a": 2, "c": 1}],
        [{"split": "dev", "a": 1}, {"split": "test", "a": 1}, {"b": 1}],
        [{"split": "dev", "a": 1}, {"split": "test", "c": 1}, {"b": 1}],
    ],
    ids=["repeat", "repeat with more", "disagree", "two labels", "two kinds of row"],
)
def test_repeated_or_ambiguous_rows_stay_apart(calls):
    assert len(table(*({"item": 0} | call for call in calls))) == len(calls)


def test_a_float32_is_logged_as_the_decimal_that_it_shows():
    assert logged("x", np.float32(35) / np.float32(100)) == 0.35
    assert logged("x", 0.1 + 0.2) == 0.1 + 0.2
    for value in np.random.default_rng(0).normal(size=200).astype(np.float32):
        assert logged("x", value) == float(str(value))


@pytest.mark.parametrize("value", ["0.5", None, [1, 2]])
def test_only_one_number_can_be_logged(value):
    with pytest.raises(TypeError, match=r"t\.log: `x`"):
        logged("x", value)


def test_the_results_digest_sees_values_and_not_layout():
    whole = pa.table({"item": [1, 2], "a": [0.0, 1.0]})
    assert results_digest(pa.concat_tables([whole[:1], whole[1:]]), {}) == results_digest(whole, {})
    assert results_digest(pa.table({"item": [1, 2], "a": [-0.0, 1.0]}), {}) != results_digest(
        whole, {}
    )
    assert results_digest(whole, {"x": 1.0}) != results_digest(whole, {})


def test_ids_that_are_not_unicode_are_refused_and_not_merged(project):
    project.trial("t.record(item=[os.fsdecode(b'a\\xff'), os.fsdecode(b'a\\xfe')], x=1)")
    with pytest.raises(TrialCrashed, match="surrogates"):
        project.run()
