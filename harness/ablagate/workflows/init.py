"""`init`: a working project, from a template or one of the shipped studies."""

import json
from collections.abc import Iterator
from pathlib import Path

from ablagate.errors import InputError, Refusal
from ablagate.ledger.store import Ledger
from ablagate.study.files import shown
from ablagate.study.loading.document import choices
from ablagate.study.loading.schema import json_schema

SCHEMA_FILE = "study.schema.json"

_TEMPLATES = Path(__file__).parents[1] / "templates"
_SHIPPED = {"ceer": ("ceer", "pcdl"), "merited": ("merited",), "rwebr": ("rwebr",)}
"""Each folder of models/, and what the names of its studies start with."""
EXAMPLES = ("starter", "five-arm", "gpt", *_SHIPPED)


def init(folder: Path, example: str = "starter") -> list[Path]:
    """Write the example into `folder`, and return its studies. Nothing is ever overwritten."""
    if example not in EXAMPLES:
        raise InputError(
            f"There is no example `{example}`.", fix=choices(example, EXAMPLES, "examples")
        )
    files = {folder / name: _with_schema(name, content) for name, content in _files(example)}
    for path, content in files.items():
        if path.is_symlink() or (path.exists() and path.read_bytes() != content):
            fix = "Name an empty folder: ablagate init DIR"
            raise Refusal(f"{shown(path)} already exists, and is left as it is.", fix=fix)
    schema = json.dumps(json_schema(), indent=1).encode() + b"\n"
    for path, content in {**files, folder / SCHEMA_FILE: schema}.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():
            path.write_bytes(content)
    Ledger(folder).create()
    return sorted(path for path in files if path.parent == folder / "gates")


def _files(example: str) -> Iterator[tuple[Path, bytes]]:
    # A wheel carries the studies as data; in a checkout they stand at its top.
    base = _TEMPLATES / "shipped" if (_TEMPLATES / "shipped").is_dir() else _TEMPLATES.parents[2]
    if example == "gpt":
        # Its verdicts stay behind: with them, the closed claims could not be run again.
        base, patterns = base / "examples/gpt", ["*.py", "*.txt", "arms/*", "gates/*", "ideas/*"]
    elif example in _SHIPPED:
        patterns = [
            f"{kind}/{stem}*.yaml" for kind in ("gates", "arms") for stem in _SHIPPED[example]
        ]
        patterns += ["models/__init__.py", f"models/{example}/**/*"]
    else:
        base, patterns = _TEMPLATES / example, ["**/*"]
    for path in (path for pattern in patterns for path in sorted(base.glob(pattern))):
        name = path.relative_to(base)
        if path.is_file() and "__pycache__" not in name.parts:
            yield name, path.read_bytes()


def _with_schema(name: Path, content: bytes) -> bytes:
    if name.suffix != ".yaml":
        return content
    up = "../" * (len(name.parts) - 1)
    return f"# yaml-language-server: $schema={up}{SCHEMA_FILE}\n".encode() + content
