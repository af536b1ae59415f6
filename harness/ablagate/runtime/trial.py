"""What a trial sees of the harness."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import ablagate
from ablagate.runtime.job import Job

if TYPE_CHECKING:
    import numpy as np

    from ablagate.observe import Observer

Batch = TypeVar("Batch")


class Config(Mapping[str, Any]):
    """A read-only mapping that reports each key asked for. Printing it reads nothing."""

    def __init__(self, values: Mapping[str, Any], on_read: Callable[[str], None]) -> None:
        self._values = values
        self._on_read = on_read

    def __getitem__(self, key: str) -> Any:
        # A key that this arm lacks counts too: `get` and `in` are how its absence is read.
        self._on_read(key)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def __ror__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**other, **self}

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __reduce__(self) -> tuple[Any, ...]:
        # A checkpoint that holds the config must load without ablagate, and with `weights_only`.
        return OrderedDict, (), None, None, iter(self.items())


class Recorder(Protocol):
    observer: Observer | None

    def read(self, key: str) -> None: ...
    def record(self, columns: dict[str, Any]) -> None: ...
    def log(self, values: dict[str, Any]) -> None: ...
    def track(self, step: Any, values: dict[str, Any]) -> None: ...


class Trial:
    """One arm at one seed. The arm's name is not here: config is the only way to differ."""

    config: Mapping[str, Any]
    seed: int
    dir: Path
    """An empty folder of its own, for checkpoints and anything else that it writes."""
    parent: Path | None
    """The folder of the arm or step named by `from`, for reading only."""
    needs: Mapping[str, Path]
    """The folder of each prerequisite, for reading only."""

    def __init__(self, job: Job, session: Recorder) -> None:
        self._session = session
        self.config = Config(job.config, session.read)
        self.seed = job.seed
        self.dir = job.folder.files
        self.parent = None if job.parent is None else Path(job.parent)
        self.needs = MappingProxyType({name: Path(path) for name, path in job.needs.items()})

    def record(self, /, item: Any, **columns: Any) -> None:
        """Add per-item results: scalars, lists, arrays or tensors, with scalars broadcast."""
        self._session.record({"item": item, **columns})

    def log(self, /, **values: Any) -> None:
        """Set one number per name. The last value logged under a name stands."""
        self._session.log(values)

    def track(self, step: Any, /, **values: Any) -> None:
        """Add a point at `step` to the curve of each name."""
        self._session.track(step, values)

    def generator(self, name: str) -> Any:
        """A `torch.Generator` that depends on the seed and `name` alone."""
        from ablagate.observe import generator

        return generator(self.seed, name)

    def rng(self, name: str) -> np.random.Generator:
        """A NumPy generator that depends on the seed and `name` alone."""
        from ablagate.observe import rng

        return rng(self.seed, name)

    def batches(self, batches: Iterable[Batch]) -> Iterable[Batch]:
        """Mark `batches` as the training data, where no DataLoader delivers them."""
        observer = self._session.observer
        return batches if observer is None else observer.batches(batches)

    def __reduce__(self) -> tuple[Any, ...]:
        return ablagate.current, ()
