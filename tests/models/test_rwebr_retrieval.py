"""The problem generators, the key encoders and the memory of RW-EBR."""

import math

import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import connected_components

from models.rwebr.encoders import GraphEncoder, SudokuEncoder
from models.rwebr.graphs import cell_agreement, fresh_graphs, validation_graphs
from models.rwebr.keys import contrastive_loss, key_quality, train_encoder
from models.rwebr.memory import Memory
from models.rwebr.sudoku_boards import blank_agreement, fresh_boards


def unit_vectors(count, size=6):
    vectors = torch.randn(count, size, generator=torch.Generator().manual_seed(count))
    return vectors / vectors.norm(dim=1, keepdim=True)


@pytest.mark.parametrize(("kind", "prior"), [("nearest", 0.632), ("erdos_renyi", 0.787)])
def test_graphs_have_their_class_prior_and_true_answers(kind, prior):
    adjacency, reachability = fresh_graphs(kind, 4000, np.random.default_rng(0))
    assert (reachability > 0).float().mean() == pytest.approx(prior, abs=0.012)
    assert torch.equal(adjacency, adjacency.mT)
    assert (adjacency.diagonal(0, 1, 2) == -1).all()
    for edges, answer in zip(adjacency[:100], reachability, strict=False):
        _, component = connected_components(edges.numpy() > 0)
        assert np.array_equal(answer, np.where(component[:, None] == component, 1, -1))


def test_validation_set_has_the_published_prior():
    assert (validation_graphs("nearest", 1000, 20260420).reachability > 0).sum() == 90_174


def test_unknown_graphs_list_the_known_ones():
    with pytest.raises(ValueError, match="nearest, erdos_renyi"):
        validation_graphs("random", 1, 0)


def test_relabelled_matchings_get_different_keys():
    """Every node has degree 1 in both, so an encoder blind to labels could not tell them apart."""
    edges = torch.eye(4)[torch.tensor([[1, 0, 3, 2], [2, 3, 0, 1]])]
    assert cell_agreement(2 * (edges + torch.eye(4)) - 1)[0, 1] == 0.5
    torch.manual_seed(0)
    encoder = GraphEncoder(nodes=4)
    assert torch.dist(*encoder(2 * edges - 1)) > 0.05
    with torch.no_grad():
        encoder.labels[:] = encoder.labels[0].clone()
    assert torch.dist(*encoder(2 * edges - 1)) < 1e-6


def test_contrastive_training_improves_the_keys():
    torch.manual_seed(0)
    rng, encoder = np.random.default_rng(0), GraphEncoder(width=32)
    adjacency, reachability = fresh_graphs("nearest", 500, rng)

    def retrieved():
        return key_quality(encoder(adjacency), cell_agreement(reachability), 500, 20).retrieved

    before = retrieved().mean()
    batches = (fresh_graphs("nearest", 64, rng) for _ in range(150))
    train_encoder(encoder, ((a, cell_agreement(r)) for a, r in batches), rate=3e-3)
    assert retrieved().mean() > before + 0.03


def test_contrastive_loss_equals_its_definition():
    keys, agreement = unit_vectors(9), unit_vectors(9, size=9)
    terms = []
    for i in range(9):
        others = sorted(set(range(9)) - {i}, key=lambda j: -agreement[i, j])
        weights = [math.exp(keys[i] @ keys[j] / 0.1) for j in others]
        terms += [-math.log(weight / sum(weights)) for weight in weights[:4]]
    assert contrastive_loss(keys, agreement).item() == pytest.approx(np.mean(terms), rel=1e-5)


def test_key_screen_looks_only_at_the_rest_of_the_pool():
    keys, agreement = unit_vectors(20), unit_vectors(20, size=20) + 9 * torch.eye(20)
    quality = key_quality(keys, agreement, pool=10, beta=2)
    for i in range(20):
        others = [j for j in range(20) if j != i and j // 10 == i // 10]
        others.sort(key=lambda j: -keys[i] @ keys[j])
        weights = [math.exp(2 * keys[i] @ keys[j]) for j in others[:8]]
        offered = agreement[i, others].tolist()
        expected = [offered[0], max(offered), np.mean(offered), weights[0] / sum(weights)]
        assert [column[i].item() for column in quality] == pytest.approx(expected, abs=1e-5)


def test_pool_that_leaves_a_remainder_is_refused():
    with pytest.raises(ValueError, match="divide 25 problems; got 10"):
        key_quality(unit_vectors(25), torch.eye(25), pool=10, beta=20)


def test_memory_blends_the_eight_nearest_values():
    keys, queries, values = unit_vectors(30), unit_vectors(3), unit_vectors(30, 4).view(30, 2, 2)
    for query, retrieved in zip(queries, Memory(keys, values).retrieve(queries, 3), strict=True):
        nearest = sorted(range(30), key=lambda entry: -keys[entry] @ query)[:8]
        weights = [math.exp(3 * keys[entry] @ query) for entry in nearest]
        blend = sum(weight * values[e] for weight, e in zip(weights, nearest, strict=True))
        torch.testing.assert_close(retrieved, blend / sum(weights))


@pytest.fixture(scope="module")
def boards():
    return fresh_boards(200, np.random.default_rng(0))


def count_solutions(grid):
    """By search, on a 9 by 9 array of digits from 1, with 0 for a blank."""

    def options(cell):
        row, column = cell
        box = grid[row // 3 * 3 :, column // 3 * 3 :][:3, :3]
        return set(range(1, 10)) - {*grid[row], *grid[:, column], *box.flat}

    if grid.all():
        return 1
    cell, total = min(map(tuple, np.argwhere(grid == 0)), key=lambda c: len(options(c))), 0
    for digit in options(cell):
        filled = grid.copy()
        filled[cell] = digit
        total += count_solutions(filled)
    return total


def test_sudoku_boards_are_valid_and_have_one_solution(boards):
    puzzles, solutions = boards
    in_boxes = solutions.view(-1, 3, 3, 3, 3, 9).sum((2, 4))
    for counts in (solutions.sum(1), solutions.sum(2), solutions.sum(3), in_boxes):
        assert (counts == 1).all()
    assert (puzzles <= solutions).all()
    assert puzzles.sum() / len(puzzles) == pytest.approx(35.6, abs=0.5)
    for grid in (puzzles[:10] @ torch.arange(1.0, 10)).int().numpy():
        assert count_solutions(grid) == 1


def test_sudoku_agreement_counts_only_the_blanks_of_the_query(boards):
    agreement, digits = blank_agreement(*boards), boards.solutions.argmax(-1)
    blanks = boards.puzzles[3].sum(-1) == 0
    assert agreement[3, 7] == pytest.approx((digits[3] == digits[7])[blanks].float().mean())
    assert (agreement.diagonal() == 1).all()


def test_sudoku_encoder_has_the_published_size_and_unit_keys(boards):
    encoder = SudokuEncoder()
    assert round(sum(parameter.numel() for parameter in encoder.parameters()), -3) == 593_000
    torch.testing.assert_close(encoder(boards.puzzles[:4]).norm(dim=1), torch.ones(4))
