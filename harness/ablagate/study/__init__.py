"""YAML to a validated plan.

A trial's process imports `study.plan`, so the readers are imported only when they are called.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ablagate.study.plan import Study

PathLike = str | os.PathLike[str]


def load(path: PathLike) -> Study:
    """The study in the file `path`, linted. Raises InputError with file, line and fix."""
    from ablagate.study.files import read_document, root_of_study, shown
    from ablagate.study.lint import check_comparisons
    from ablagate.study.loading.build import build
    from ablagate.study.loading.document import Document
    from ablagate.study.satisfiable import check_satisfiable

    file = Path(os.path.realpath(path))
    study = build(Document(read_document(file), shown(file)), file, root_of_study(file))
    check_comparisons(study)
    check_satisfiable(study)
    return study


def from_document(document: Mapping[str, Any], root: Path | None = None) -> Study:
    """The plan of a study held as data, as in a verdict. It is not linted."""
    from ablagate.study.loading.build import build
    from ablagate.study.loading.document import Document

    return build(Document(document), root=root)
