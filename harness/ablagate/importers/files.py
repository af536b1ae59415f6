"""A file's bytes as text, whether it is compressed, from Windows, or a spreadsheet."""

import csv
import gzip
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Set
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from ablagate.errors import AblagateError, InputError, Location, missing_extra

MAX_EXPANDED = 2**30
"""Bytes that a compressed file may hold."""


@contextmanager
def reading(at: Location, *also: type[Exception]) -> Iterator[None]:
    """Turns what a damaged file raises in a library into an InputError."""
    try:
        yield
    except AblagateError:
        raise
    except (OSError, EOFError, zlib.error, pa.ArrowException, UnicodeError, *also) as error:
        code = getattr(error, "errno", None)
        reason = os.strerror(code) if code else first_line(error).rstrip(".")
        raise InputError(f"This file cannot be read: {reason}.", at=at) from None


def first_line(error: Exception) -> str:
    return (str(error).splitlines() or [type(error).__name__])[0][:200]


def suffix_of(name: str) -> str:
    return os.path.splitext(name.lower().removesuffix(".gz"))[1]


def unpacked(file: Path, at: Location) -> bytes:
    if file.suffix.lower() != ".gz":
        return file.read_bytes()
    with gzip.open(file) as stream:
        # A first pass holds nothing, so a file that is too large costs no memory.
        _check_size(stream.seek(MAX_EXPANDED + 1), at)
        stream.seek(0)
        return stream.read()


def text_of(file: Path, at: Location) -> str:
    """Unicode, or else the code page in which Excel saves CSV in western locales."""
    content = unpacked(file, at)
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = content.decode("cp1252", "replace")
    if "\0" in text:
        raise InputError("This is not text.", at=at, fix="Save it as UTF-8.")
    if not text or text.isspace():
        raise InputError("This file is empty.", at=at)
    return text


def check_archive(file: Path, at: Location) -> None:
    with reading(at, zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(file) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), at)


def sheet_text(file: Path, at: Location, ids: Set[str]) -> str:
    """As CSV: the only sheet that names one of `ids`, or else the only one with anything in it."""
    try:
        import openpyxl
    except ImportError:
        raise missing_extra("openpyxl", "excel") from None
    check_archive(file, at)
    texts: dict[bool, dict[str, str]] = {True: {}, False: {}}
    with reading(at, Exception), file.open("rb") as stream:
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()
            rows = [row for row in sheet.values if any(cell is not None for cell in row)]
            width, text = max(map(len, rows), default=0), io.StringIO()
            _check_size(width * len(rows), at)
            csv.writer(text).writerows((*row, *[None] * (width - len(row))) for row in rows)
            if rows and sheet.sheet_state == "visible":
                cells = (str(cell).strip().casefold() for row in rows[:50] for cell in row)
                texts[not ids.isdisjoint(cells)][sheet.title] = text.getvalue()
    if len(found := texts[True] or texts[False]) != 1:
        message = f"This workbook has {len(found)} sheets of results: {', '.join(found) or 'none'}."
        raise InputError(message, at=at, fix="Hide the others, or save the results by themselves.")
    return found.popitem()[1]


def _check_size(size: int, at: Location) -> None:
    if size > MAX_EXPANDED:
        message = f"This file expands to more than {MAX_EXPANDED >> 30} GiB."
        raise InputError(message, at=at, fix="Unpack it first, or save it as Parquet.")
