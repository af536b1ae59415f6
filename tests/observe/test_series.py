"""A series against the plain list of its values."""

import json
import random
from dataclasses import asdict

from hypothesis import given
from hypothesis import strategies as st

from ablagate.evidence.series import Divergence, Recorder, comparable, divergence


def series(values):
    recorder = Recorder()
    for value in values:
        recorder.add(value, lambda value: {"value": str(value)})
    return recorder.series()


def noise(length, seed=0):
    source = random.Random(seed)
    return [source.getrandbits(64) for _ in range(length)]


_PALETTE = noise(3)
_values = st.lists(st.sampled_from(_PALETTE), max_size=60)


@given(_values, _values, _values)
def test_first_difference_is_that_of_the_lists(start, one, other):
    one, other = start + one, start + other
    pairs = enumerate(zip(one, other, strict=False), 1)
    first = next((position for position, (a, b) in pairs if a != b), None)
    assert divergence(series(one), series(other)) == (first and Divergence(first, first))


@given(_values)
def test_a_note_is_right_or_missing(values):
    recorded = series(values)
    for position, value in enumerate(values, 1):
        assert recorded.note_at(position) in (None, {"value": str(value)})


def test_long_run_is_small_and_still_locates_a_difference():
    values = noise(100_000)
    base = series(values)
    assert len(json.dumps(asdict(base))) < 5000

    once = series([*values[:77_776], 1, *values[77_777:]])
    assert divergence(base, once) == Divergence(77_777, 77_777)

    late = divergence(base, series(values[:77_776] + noise(22_224, seed=1)))
    assert late.first <= 77_777 <= late.last < late.first * 1.04

    shorter = series(values[:50_000])
    assert divergence(base, shorter) is None
    assert 48_000 < comparable(base, shorter) <= 50_000


def test_steady_million_is_exact_in_a_few_bytes():
    recorders = Recorder(), Recorder()
    for recorder, change in zip(recorders, (600_000, 600_001), strict=True):
        recorder.add(5)
        recorder.length = change - 1
        recorder.add(7)
        recorder.length = 1_000_000
    one, other = (recorder.series() for recorder in recorders)
    assert len(json.dumps(asdict(one))) < 200
    assert divergence(one, other) == Divergence(600_000, 600_000)
