"""The one trial of the Sudoku study: train a key encoder and screen its keys."""

from collections.abc import Iterator

import torch
from torch import Tensor

import ablagate

from .encoders import SudokuEncoder
from .keys import key_quality, train_encoder
from .sudoku_boards import blank_agreement, fresh_boards


def screen_keys(t: ablagate.Trial) -> None:
    config, device = t.config, t.config["device"]
    training = fresh_boards(config["training_boards"], t.rng("training boards"))
    puzzles, solutions = (boards.to(device) for boards in training)

    def batches() -> Iterator[tuple[Tensor, Tensor]]:
        order = t.generator("batches")
        for _ in range(config["steps"]):
            rows = torch.randperm(len(puzzles), generator=order)[: config["batch_size"]]
            yield puzzles[rows], blank_agreement(puzzles[rows], solutions[rows])

    encoder = SudokuEncoder().to(device)
    train_encoder(encoder, t.batches(batches()), config["rate"])

    held_out = fresh_boards(config["validation_boards"], t.rng("validation boards"))
    with torch.no_grad():
        keys = encoder.eval()(held_out.puzzles.to(device)).cpu()
    quality = key_quality(keys, blank_agreement(*held_out), config["pool"], config["beta"])
    t.record(item=torch.arange(len(keys)), **quality._asdict())
