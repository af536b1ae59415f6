"""Compile project code once, remembered by its content rather than by its timestamp."""

import contextlib
import hashlib
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType

from ablagate.runtime.job import CACHE


def compiled(root: Path, loader: SourceFileLoader, source: bytes, path: str) -> CodeType:
    if type(loader) is not SourceFileLoader:  # it may rewrite the code
        return loader.source_to_code(source, path)
    recipe = b"\0".join([MAGIC_NUMBER, bytes([sys.flags.optimize]), os.fsencode(path), source])
    file = root / CACHE / "bytecode" / hashlib.sha256(recipe).hexdigest()
    with contextlib.suppress(OSError):
        saved = file.read_bytes()
        if saved[:32] == hashlib.sha256(saved[32:]).digest():
            code: CodeType = marshal.loads(saved[32:])
            return code
    code = loader.source_to_code(source, path)
    with contextlib.suppress(OSError):  # a reader rejects a partial file by its digest
        file.parent.mkdir(exist_ok=True)
        content = marshal.dumps(code)
        file.write_bytes(hashlib.sha256(content).digest() + content)
    return code
