"""YAML to a resolved plan.

Reports import `study.plan`, so the readers are imported only when they are called.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ablagate.study.loading.document import Document
    from ablagate.study.plan import Study

PathLike = str | os.PathLike[str]


def load(
    path: PathLike,
    registered: Callable[[Document, Path], Study | None] | None = None,
    *,
    gated: bool = True,
) -> Study:
    """The study in the file `path`, linted. Raises InputError with file, line and fix.

    `registered` may know the document and its project root, and answer with the plan on record.
    """
    from ablagate.study.files import read_document, root_of_study, shown
    from ablagate.study.language.satisfiable import check_satisfiable
    from ablagate.study.lint import check_comparisons, check_written
    from ablagate.study.loading.build import build
    from ablagate.study.loading.document import Document

    file = Path(os.path.realpath(path))
    document, root = Document(read_document(file), shown(file)), root_of_study(file)
    if registered and (study := registered(document, root)):
        return replace(study, path=file, root=root)
    study = build(document, file, root)
    check_written(document, study)
    if gated and not study.stages:
        fix = "For example: gates: {helps: {require: new.accuracy > old.accuracy, worthwhile: 1pp}}"
        raise document.error((), "A study needs either `gates`, `stages` or `claims`.", fix)
    check_comparisons(study)
    check_satisfiable(study)
    return study


def from_document(document: Mapping[str, Any], root: Path | None = None) -> Study:
    """The plan of a study held as data. It is not linted."""
    from ablagate.study.loading.build import build
    from ablagate.study.loading.document import Document

    return build(Document(document), root=root)
