"""Reads a TOML file into a typed value, or says in one sentence what to mend."""

import json
import tomllib
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from edge.site.section import Contradiction, Section

_MAX_FILE_BYTES = 1024 * 1024
_WANTED = {
    "bool_type": "true or false, without quotes",
    "dict_type": "a table",
    "finite_number": "a finite number",
    "float_type": "a number, without quotes or a unit",
    "int_type": "a whole number, without quotes",
    "list_type": "a list in square brackets",
    "model_type": "a table",
    "string_type": "text in quotes",
}

S = TypeVar("S", bound=Section)


class BadFile(Exception):
    """One sentence that names the file, the key and the mend."""


def read_toml(shape: type[S], path: Path) -> S:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise BadFile(f"{path}: is larger than 1 MiB; check that this is the right file.")
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadFile(f"{path}: cannot be read ({error.strerror}); give the path of a TOML file.") from error
    except UnicodeDecodeError as error:
        raise BadFile(f"{path}: is not UTF-8 text; save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise BadFile(f"{path}: is not valid TOML: {error}; mend that line.") from error
    try:
        return shape.model_validate(table, context={"folder": path.absolute().parent})
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the better clue.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise BadFile(f"{path}: {_explain(shape, fault)}.") from error


def suggestion(typed: str, known: Iterable[str]) -> str:
    """The mend for a name that is not among the known ones."""
    names = sorted(known)
    close = get_close_matches(typed.lower(), names, n=1)
    return f"write {close[0]}" if close else f"use one of {', '.join(names)}"


def _explain(shape: type[Section], fault: ErrorDetails) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, Contradiction):
        return f"{'.'.join(filter(None, (key, cause.key)))} {cause}"
    if cause is not None:
        return f"{key} {cause}"
    if fault["type"] == "missing":
        return f"{key} is missing; add it"
    if fault["type"] == "extra_forbidden":
        *table, typed = fault["loc"]
        return f"{key} is not a known key; {suggestion(str(typed), _section_at(shape, table).model_fields)}"
    found = json.dumps(fault["input"], default=str, ensure_ascii=False)[:80]
    wanted = _WANTED.get(fault["type"]) or fault["msg"].removeprefix("Input should be ")
    if wanted == fault["msg"]:
        return f"{key} is {found}; {wanted[0].lower()}{wanted[1:]}"
    return f"{key} is {found}; make it {wanted}"


def _section_at(section: type[Section], location: list[int | str]) -> type[Section]:
    parts = iter(location)
    for part in parts:
        annotation = section.model_fields[str(part)].annotation
        if get_origin(annotation) in (dict, list):
            next(parts)
        section = next(_sections_in(annotation))
    return section


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
