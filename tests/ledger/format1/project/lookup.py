"""Reads its data from `inputs`."""

from pathlib import Path


def trial(t):
    words = Path("data/words.txt").read_text().split()
    t.record(item=words, known=[len(word) <= t.config["longest"] for word in words])
