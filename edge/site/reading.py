"""Reads a TOML file into a typed value, or says in one sentence what to mend."""

import json
import re
import tomllib
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edge.site.section import Contradiction, Section
from edge.site.sources import load_noting_sources, look_up

MAX_FILE_BYTES = 1024 * 1024
_MAX_SHOWN_CHARS = 60
_MAX_LISTED = 20
_WANTED = {
    "bool_type": "true or false, without quotes",
    "dict_type": "a table, under a heading in single square brackets",
    "finite_number": "a finite number",
    "float_type": "a number, without quotes or a unit",
    "int_type": "a whole number, without quotes",
    "list_type": "a list in square brackets",
    "greater_than": "more than {gt:g}",
    "greater_than_equal": "at least {ge:.12g}",
    "less_than_equal": "at most {le:.12g}",
    "literal_error": "{expected}",
    "model_type": "a table, under a heading in single square brackets",
    "string_too_long": "at most {max_length} characters long",
    "string_too_short": "at least one character long",
    "string_type": "text in quotes",
    "too_long": "hold at most {max_length} entries",
    "too_short": "hold at least one entry",
}

S = TypeVar("S", bound=Section)


class BadFile(Exception):
    """One sentence that names the file, the key and the mend."""


def read_toml(shape: type[S], path: Path) -> S:
    return load_noting_sources(path, lambda: validate(shape, parse_toml(path), path))


def read_text(path: Path, form: str) -> str:
    """`form`, such as "TOML", is for the complaint."""
    return look_up(f"text of {path.absolute()}", lambda: _read_text(path, form))


def _read_text(path: Path, form: str) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadFile(f"{path}: is larger than 1 MiB; check that this is the right file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        mend = f"give the path of a {form} file"
        raise BadFile(f"{path}: cannot be read ({error.strerror}); {mend}.") from error
    except UnicodeDecodeError as error:
        raise BadFile(f"{path}: is not UTF-8 text; save it as UTF-8 {form}.") from error


def parse_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, "TOML")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadFile(f"{path}: is not valid TOML: {error}; mend {_line_named(error, text)}.") from error


def validate(shape: type[S], table: dict[str, Any], path: Path, under: str = "") -> S:
    """`under` is the table's own key, if it is not the whole file."""
    try:
        return shape.model_validate(table, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise BadFile(f"{path}: {_explain(shape, fault, under)}.") from error


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The mend for a name that is not among the known ones."""
    names = {name.lower(): name for name in known}
    if not names:
        return "add one first"
    # A number that looks like another is no clue.
    if not typed.isdigit() and (close := get_close_matches(typed.lower(), names, n=1)):
        return f"write {names[close[0]]}"
    return f"use {one_of(sorted(names.values(), key=lambda name: name.zfill(9 * name.isdigit())))}"


def check_known(key: str, name: str, known: Collection[str], what: str) -> None:
    if name not in known:
        raise Contradiction(key, f'names "{name}", which is not {what}; {suggestion(name, known)}')


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + rest


def one_of(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"one of {listed(names)}"


def _line_named(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The parser gives only a position, and the line itself shows the key."""
    position = re.search(r"at line (\d+)", str(error))
    if position is None:
        return "the quote or bracket that is left open"
    lines = text.split("\n")
    return f"the line {shown(lines[int(position[1]) - 1].strip())}"


def shown(value: object) -> str:
    text = repr(value) if isinstance(value, str) else json.dumps(value, default=str)
    return text if len(text) <= _MAX_SHOWN_CHARS else f"{text[:_MAX_SHOWN_CHARS]}…"


def _explain(shape: type[Section], fault: ErrorDetails, under: str) -> str:
    below = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    key = f"{under}{below}".lstrip(".")
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, Contradiction):
        return f"{'.'.join(filter(None, (key, cause.key)))} {cause}"
    if cause is not None:
        return f"{key} {cause}"
    if fault["type"] == "missing":
        return f"{key} is missing; add it"
    if fault["type"] == "extra_forbidden":
        *table, typed = fault["loc"]
        return f"{key} is not a known key; {suggestion(str(typed), _keys_at(shape, table))}"
    if wanted := _WANTED.get(fault["type"]):
        return f"{key} is {shown(fault['input'])}; make it {wanted.format_map(fault.get('ctx', {}))}"
    return f"{key} is {shown(fault['input'])}; correct it ({fault['msg']})"


def _keys_at(section: type[Section], location: list[int | str]) -> set[str]:
    parts, sections = iter(location), [section]
    for part in parts:
        annotation = sections[0].model_fields[str(part)].annotation
        if get_origin(annotation) in (dict, list):
            next(parts)
        sections = list(_sections_in(annotation))
    return {key for section in sections for key in section.model_fields}


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
