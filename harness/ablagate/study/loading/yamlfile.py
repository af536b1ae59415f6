"""A YAML file as JSON data that remembers its lines.

Scalars follow the YAML 1.2 core schema, keys are always text, and a repeated key is an error.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from ablagate.errors import InputError, Location
from ablagate.study.language.expression import Scalar

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 500_000
"""After aliases are expanded."""

_PLACEHOLDER = re.compile(r"\{\w+\}")
_QUOTE_PLACEHOLDER = 'YAML reads bare braces as a mapping. Quote the argument: "{seed}".'


class Table(dict[str, Any]):
    """A mapping, and where each of its keys stands."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[Any, Location] = {}

    def put(self, key: str, value: Any, at: Location) -> None:
        self[key] = value
        self.places[key] = at


class Row(list[Any]):
    """A list, and where each of its entries stands."""

    def __init__(self) -> None:
        super().__init__()
        self.places: dict[Any, Location] = {}


def locate(data: Any, path: Sequence[str | int]) -> Location | None:
    """The place of the longest start of `path` that the file holds."""
    found = None
    for step in path:
        if not isinstance(data, Table | Row) or step not in data.places:
            break
        found, data = data.places[step], data[step]  # type: ignore[index]
    return found


def read_yaml(path: Path, shown: str) -> Table:
    """The mapping in the file `path`, which messages call `shown`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {shown}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InputError("A study file may hold at most 1 MB.", at=Location(shown))
    try:
        return _Reader(yaml.parse(content, Loader=yaml.CSafeLoader), shown).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, content, shown) from None
    except yaml.reader.ReaderError as error:
        at = Location(shown, content.count(b"\n", 0, error.position) + 1)
        raise InputError(
            f"This is not UTF-8 text: {error.reason}.", at=at, fix="Save the file as UTF-8."
        ) from None


def plain_scalar(text: str) -> Scalar:
    """What unquoted `text` means in the YAML 1.2 core schema."""
    if text in ("", "~", "null", "Null", "NULL"):
        return None
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?[0-9]{1,300}", text):
        return int(text)
    if re.fullmatch(r"0o[0-7]{1,300}|0x[0-9a-fA-F]{1,200}", text):
        return int(text, 0)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return float(text)
    if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
        return float(text.replace(".", ""))
    return text


def lookalike(text: str) -> str | None:
    """The fix for a space, dash, quote or sign that a word processor put into `text`."""
    odd = next((each for each in text if not each.isascii() and not each.isalnum()), None)
    return odd and f"Replace the {unicodedata.name(odd, 'symbol').lower()} `{odd}` by plain ASCII."


def _syntax_error(error: yaml.MarkedYAMLError, content: bytes, shown: str) -> InputError:
    index = error.problem_mark.line if error.problem_mark else 0
    line = b"".join(content.splitlines()[index : index + 1]).decode(errors="replace")
    if content.lstrip().startswith(b"```"):
        fix = "Remove the Markdown fence (```) around the study."
    elif "\t" in line:
        fix = "Indent with spaces, not tabs."
    elif odd := lookalike(b"".join(content.splitlines()[: index + 1][-2:]).decode(errors="ignore")):
        fix = odd
    elif _PLACEHOLDER.search(line):
        fix = _QUOTE_PLACEHOLDER
    else:
        fix = "Check the indentation and brackets, and quote text that holds ': ' or starts with `."
    since = error.context_mark.line if error.context_mark else index
    context = f" ({error.context} from line {since + 1})" if since != index else ""
    message = f"This is not valid YAML: {error.problem}{context}."
    return InputError(message, at=Location(shown, index + 1), fix=fix)


class _Reader:
    def __init__(self, events: Iterator[Any], shown: str) -> None:
        self.events = events
        self.shown = shown
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.values = 0
        self.deepest = 0

    def at(self, event: Any) -> Location:
        return Location(self.shown, event.start_mark.line + 1)

    def document(self) -> Table:
        found = None
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self.value(next(self.events), 0)
                if found is not None and value is not None:
                    fix = "Remove the `---`, or move the second study to a file of its own."
                    raise InputError("A second document starts here.", at=self.at(event), fix=fix)
                found = found if value is None else value
        if not isinstance(found, Table):
            raise InputError(
                "Expected a mapping of keys such as `study`, `arms` and `gates`.",
                at=Location(self.shown, 1),
                fix="`ablagate init` writes an example.",
            )
        return found

    def value(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = f"No anchor &{event.anchor} is complete at this point."
                raise InputError(message, at=self.at(event), fix="Define it further up.")
            value, size, height = self.anchors[event.anchor]
            self.count(event, size, depth + height)
            return value
        before, deepest, self.deepest = self.values, self.deepest, depth
        self.count(event, 1, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise InputError(
                f"The tag {event.tag} is not supported.",
                at=self.at(event),
                fix="Remove it, or quote the value if it is text.",
            )
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.row(event, depth + 1)
        else:
            value = self.table(event, depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.values - before, self.deepest - depth)
        self.deepest = max(self.deepest, deepest)
        return value

    def count(self, event: Any, values: int, depth: int) -> None:
        self.values += values
        self.deepest = max(self.deepest, depth)
        if self.values > MAX_VALUES or depth > MAX_DEPTH:
            limit = f"{MAX_VALUES:,} values, nested {MAX_DEPTH} deep"
            raise InputError(f"A study file may hold at most {limit}.", at=self.at(event))

    def scalar(self, event: Any) -> Scalar:
        value = event.value if event.style or event.tag else plain_scalar(event.value)
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(
                f"{event.value} is not a finite number.",
                at=self.at(event),
                fix=f'Write a finite one, or quote it if it is text: "{event.value}".',
            )
        return value

    def entry(self, event: Any, within: Any, depth: int) -> Any:
        """A value inside a collection, unless a comma has cut it short."""
        bare = isinstance(event, yaml.ScalarEvent) and not event.style
        if within.flow_style and bare and event.value.count("(") > event.value.count(")"):
            raise InputError(
                f"YAML ends the text at the comma after `{event.value}`.",
                at=self.at(event),
                fix='Inside braces, quote the whole expression: {require: "max(a.x, b.x) > 0"}.',
            )
        return self.value(event, depth)

    def row(self, start: Any, depth: int) -> Row:
        row = Row()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            row.places[len(row)] = self.at(event)
            row.append(self.entry(event, start, depth))
        return row

    def table(self, start: Any, depth: int) -> Table:
        table = Table()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            at = self.at(event)
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError("A key must be text.", at=at, fix=_QUOTE_PLACEHOLDER)
            if event.value in table:
                message = f"`{event.value}` is repeated: it is also on line "
                message += f"{table.places[event.value].line}."
                raise InputError(message, at=at, fix="Remove or rename one of them.")
            following = next(self.events)
            table.put(event.value, self.entry(following, start, depth), at)
            blank = isinstance(following, yaml.ScalarEvent) and not following.value
            if start.flow_style and len(table) == 1 and blank and not following.style:
                message = f"`{{{event.value}}}` has no value."
                raise InputError(message, at=at, fix=_QUOTE_PLACEHOLDER)
        if "<<" in table:
            _merge(table, table.pop("<<"), table.places.pop("<<"))
        return table


def _merge(table: Table, merged: Any, at: Location) -> None:
    for source in merged if isinstance(merged, Row) else [merged]:
        if not isinstance(source, Table):
            raise InputError("`<<` merges only mappings.", at=at, fix="Write `<<: *anchor`.")
        for key, value in source.items():
            if key not in table:
                table.put(key, value, source.places[key])
