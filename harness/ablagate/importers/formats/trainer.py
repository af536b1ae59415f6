"""The `log_history` of Hugging Face's `trainer_state.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ablagate.errors import InputError, Location
from ablagate.evidence.curves import Curve, curve
from ablagate.importers.files import reading, text_of
from ablagate.importers.tables import parse_json


def read(files: Mapping[str, Path], *, stepped: bool) -> dict[str, Curve]:
    """Each checkpoint repeats the history so far, so of several files the longest counts."""
    histories = {name: _history(file, Location(name)) for name, file in files.items()}
    name = max(histories, key=lambda name: len(histories[name][0]))
    history, done, planned = histories[name]
    # The Trainer sums a run up when it ends, also if it stopped early by design.
    if done < planned and not any("train_runtime" in row for row in history):
        message = f"This was saved at step {done:,} of {planned:,}, before its run ended."
        fix = "Finish the run. `trainer.save_state()` then writes its final state."
        raise InputError(message, at=Location(name), fix=fix)
    points: dict[str, list[tuple[float, float]]] = {}
    for row in history:
        for key, value in row.items():
            if isinstance(value, int | float):
                points.setdefault(key, []).append((row["step"], value))
    with reading(Location(name), OverflowError):
        return {
            key: curve([s for s, _ in each] if stepped else None, [value for _, value in each])
            for key, each in points.items()
        }


def _history(file: Path, at: Location) -> tuple[list[dict[str, Any]], int, int]:
    with reading(at):
        state = parse_json(text_of(file, at), at)
    match state:
        case {"log_history": [_, *_] as rows, "global_step": int(done), "max_steps": int(planned)}:
            if all(isinstance(row, dict) and isinstance(row.get("step"), int) for row in rows):
                return rows, done, planned
    raise InputError("This is no Trainer's state with a `log_history`.", at=at)
