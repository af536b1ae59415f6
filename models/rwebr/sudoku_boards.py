"""Sudoku puzzles with one solution and about 36 givens, like those of the SATNet data set."""

import random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

SIDE = 9
CELLS = SIDE * SIDE
# The row, column and box of each cell, numbered 0 to 26.
_HOUSES_OF = [
    (row, SIDE + column, 2 * SIDE + row // 3 * 3 + column // 3)
    for row in range(SIDE)
    for column in range(SIDE)
]
_CELLS_OF = [[cell for cell in range(CELLS) if house in _HOUSES_OF[cell]] for house in range(27)]


class Boards(NamedTuple):
    """One-hot tensors of shape (boards, row, column, digit). A blank is all zeros."""

    puzzles: Tensor
    solutions: Tensor


def fresh_boards(count: int, rng: np.random.Generator) -> Boards:
    chance = random.Random(rng.bytes(16))
    digits = [_solved_board(chance) for _ in range(count)]
    given = torch.tensor([_givens(board, chance) for board in digits]).view(count, SIDE, SIDE, 1)
    solutions = F.one_hot(torch.tensor(digits), SIDE).view(count, SIDE, SIDE, SIDE).float()
    return Boards(solutions * given, solutions)


def blank_agreement(puzzles: Tensor, solutions: Tensor) -> Tensor:
    """At [i, j]: the share of puzzle i's blanks that solution j fills with the right digit."""
    missing = (solutions - puzzles).flatten(1)
    return missing @ solutions.flatten(1).T / missing.sum(1, keepdim=True)


def _solved_board(chance: random.Random) -> list[int]:
    board = [0] * CELLS
    used = [0] * len(_CELLS_OF)  # per house, one bit for each digit

    def fill(cell: int) -> bool:
        if cell == CELLS:
            return True
        taken = _taken(used, cell)
        options = [digit for digit in range(SIDE) if not taken >> digit & 1]
        chance.shuffle(options)
        for digit in options:
            board[cell] = digit
            _toggle(used, cell, digit)
            if fill(cell + 1):
                return True
            _toggle(used, cell, digit)
        return False

    fill(0)
    return board


def _givens(board: list[int], chance: random.Random) -> list[bool]:
    """Blank each cell whose digit then has no other place in one of the cell's houses.

    The blanks can be filled back in reverse order without a guess, so the solution stays unique.
    """
    given = [True] * CELLS
    used = [2**SIDE - 1] * len(_CELLS_OF)
    for cell in chance.sample(range(CELLS), CELLS):
        digit = board[cell]
        _toggle(used, cell, digit)
        if any(
            all(given[other] or _taken(used, other) >> digit & 1 for other in _CELLS_OF[house])
            for house in _HOUSES_OF[cell]
        ):
            given[cell] = False
        else:
            _toggle(used, cell, digit)
    return given


def _taken(used: list[int], cell: int) -> int:
    row, column, box = _HOUSES_OF[cell]
    return used[row] | used[column] | used[box]


def _toggle(used: list[int], cell: int, digit: int) -> None:
    for house in _HOUSES_OF[cell]:
        used[house] ^= 1 << digit
