"""The episode generators, checked by searching for the hidden rule behind each episode."""

import itertools
import random

import numpy as np
import pytest
import torch

from models.ceer import tasks
from tests.models import ceer_plain as plain


def each_episode(batch):
    """(family, descriptors, {probe: outcome}, query, label) in plain Python, without padding."""
    for i, family in enumerate(batch.family.tolist()):
        mask = batch.evidence_mask[i]
        probes = [tuple(probe) for probe in batch.probes[i][mask].tolist()]
        query = tuple(batch.query[i].tolist())
        assert len({*probes, query}) == len(probes) + 1, "a probe repeats"
        yield (
            tasks.FAMILIES[family],
            batch.descriptors[i][batch.descriptor_mask[i]].tolist(),
            dict(zip(probes, batch.outcomes[i][mask].tolist(), strict=True)),
            query,
            batch.label[i].item(),
        )


def drawn(family, depth, count):
    """Each episode's descriptors, and its evidence together with its query and label."""
    batch = tasks.draw_episodes(np.random.default_rng(depth), 3 * count, depth)
    return [
        (descriptors, evidence | {query: label})
        for name, descriptors, evidence, query, label in each_episode(batch)
        if name == family
    ]


def explains(rule, answer, pairs):
    return all(answer(rule, *probe) == outcome for probe, outcome in pairs.items())


def run_program(program, x, _depth, _zero):
    return plain.run_program(program, x)


def follow(permutation, item, hops, _size):
    return plain.follow(permutation, item, hops)


@pytest.mark.parametrize("depth", [2, 3, 4, 5, 7])
def test_some_order_of_the_shown_operations_explains_a_noncommuting_episode(depth):
    episodes = drawn("noncommuting", depth, 20)
    for operations, pairs in episodes:
        assert (len(operations), len(pairs)) == (depth, depth + 3)
        assert {probe[1:] for probe in pairs} == {(depth, 0)}
        assert len(set(pairs.values())) == len(pairs), "a program is a bijection"
        assert any(explains(p, run_program, pairs) for p in itertools.permutations(operations))
    assert not all(explains(shown, run_program, pairs) for shown, pairs in episodes)


@pytest.mark.parametrize(("depth", "count"), [(2, 20), (3, 20), (4, 20), (5, 8), (7, 1)])
def test_some_relabelling_of_the_shown_permutation_explains_a_binding_episode(depth, count):
    size = depth + 2
    unrelabelled = 0
    for descriptors, pairs in drawn("binding", depth, count):
        types, shown = zip(*descriptors, strict=True)
        assert set(types) == {3}
        assert sorted(shown) == list(range(size))
        assert len(pairs) == min(9, size + 1) + 1
        assert set(pairs) <= set(itertools.product(range(size), (1, 2, 3), [size]))
        candidates = itertools.permutations(range(size))
        assert any(
            cycle_lengths(p) == cycle_lengths(shown)
            for p in candidates
            if explains(p, follow, pairs)
        )
        unrelabelled += explains(shown, follow, pairs)
    assert unrelabelled < count


def cycle_lengths(permutation):
    """Two permutations are relabellings of each other exactly when these agree."""
    hops = range(1, len(permutation) + 1)
    return sorted(
        next(n for n in hops if plain.follow(permutation, i, n) == i) for i in permutation
    )


@pytest.mark.parametrize("depth", [2, 3, 4, 5, 7])
def test_interpolating_the_evidence_gives_the_induction_label(depth):
    def interpolate(points, x):
        total = 0
        for xi, term in points:
            for xj, _ in points:
                if xj != xi:
                    term *= (x - xj) * pow(xi - xj, -1, 11)
            total += term
        return total % 11

    fewer_points_suffice = []
    for descriptors, pairs in drawn("induction", depth, 20):
        assert descriptors == [[4, power] for power in range(depth + 1)]
        assert {probe[1:] for probe in pairs} == {(depth, 0)}
        *evidence, (x, label) = [(probe[0], outcome) for probe, outcome in pairs.items()]
        assert len(evidence) == depth + 1
        assert interpolate(evidence, x) == label
        fewer_points_suffice.append(interpolate(evidence[1:], x) == label)
    assert sum(fewer_points_suffice) < 10


def test_every_field_is_distributed_as_in_the_plain_generator():
    count = 3000
    fast = plain.padded(tasks.draw_episodes(np.random.default_rng(0), count, 3))
    slow = plain.draw_episodes(random.Random(0), count, 3)
    for name, ours, theirs in zip(fast._fields, fast, slow, strict=True):
        for family in range(3):
            ours_seen, theirs_seen = (
                torch.nn.functional.one_hot(field[family::3].long(), 11).sum(0)
                for field in (ours, theirs)
            )
            assert torch.equal(ours_seen > 0, theirs_seen > 0), name
            assert ((ours_seen - theirs_seen) ** 2 <= 20 * (ours_seen + theirs_seen)).all(), name


def test_training_batches_cycle_the_depths_and_are_fresh():
    batches = list(tasks.training_batches(np.random.default_rng(0), updates=4, size=256))
    assert [batch.query[0, 1].item() for batch in batches] == [4, 2, 3, 4]
    assert batches[0].family.bincount().tolist() == [86, 85, 85]
    assert not torch.equal(batches[0].outcomes, batches[3].outcomes)


def test_cohorts_that_changed_are_refused(monkeypatch):
    monkeypatch.setattr(tasks, "COHORT_SIZE", 1023)
    with pytest.raises(RuntimeError, match="update COHORT_SHA256"):
        tasks.frozen_cohorts()


def test_elimination_is_a_uniform_guess_among_valid_unobserved_labels():
    batch = tasks.draw_episodes(np.random.default_rng(0), 600, 2)
    expected, exhausted = [], 0
    for family, _, evidence, query, label in each_episode(batch):
        valid = set(range(query[2] if family == "binding" else 11))
        exhausted += valid == set(evidence.values())
        candidates = valid - set(evidence.values()) or valid
        expected.append((label in candidates) / len(candidates))
    assert exhausted > 0
    assert tasks.elimination_accuracy(batch).tolist() == pytest.approx(expected)


def test_elimination_scores_a_quarter_and_a_half_on_the_noncommuting_cohorts():
    scores = {
        depth: tasks.elimination_accuracy(episodes).tolist()
        for family, depth, episodes in tasks.frozen_cohorts()
        if family == "noncommuting"
    }
    assert scores == {5: [0.25] * 1024, 7: [0.5] * 1024}
