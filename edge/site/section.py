"""What the tables of the site file and of profiles have in common."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from edge.site.sources import look_up

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
LARGEST_KW = 1e7
Power = Annotated[float, Field(ge=-LARGEST_KW, le=LARGEST_KW)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class Contradiction(ValueError):
    """A key, below the table being checked, and the rest of a sentence about it that ends in the mend."""

    def __init__(self, key: str, complaint: str) -> None:
        super().__init__(complaint)
        self.key = key


def pair_of(form: str) -> BeforeValidator:
    def parse(value: Any) -> tuple[Any, ...]:
        if isinstance(value, list) and len(value) == 2:
            return tuple(value)
        raise ValueError(f"is not a pair; write it as {form}")

    return BeforeValidator(parse)


# A pandapower file's buses are named by index, which people write without quotes.
BusName = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
BusPair = Annotated[tuple[BusName, BusName], pair_of('["one bus", "the other"]')]


class Address(NamedTuple):
    scheme: str
    host: str
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def parse_address(text: Any, default_ports: Mapping[str, int | None], *other_forms: str) -> Address:
    """Parses a URL whose scheme is one of the keys. `other_forms` are only for the complaint."""
    with suppress(ValueError):
        url = urlsplit(str(text).strip())
        plain = url.hostname and not (url.path.strip("/") or url.query or url.fragment or url.username)
        port = default_ports.get(url.scheme) if url.port is None else url.port
        if url.scheme in default_ports and plain and port:
            return Address(url.scheme, str(url.hostname), port)
    forms = [f'"{scheme}://HOST:{port or "PORT"}"' for scheme, port in default_ports.items()]
    mend = f"write it as {' or '.join([*forms, *other_forms])}"
    raise ValueError(f"is not an address that this version can use; {mend}")


def address_parser(**default_ports: int) -> BeforeValidator:
    return BeforeValidator(lambda text: parse_address(text, default_ports))


def folder_of(info: ValidationInfo) -> Path:
    """Relative paths start at the file that holds them."""
    return Path((info.context or {})["folder"])


def _resolve(text: Any, info: ValidationInfo) -> Path:
    if not isinstance(text, str) or "\0" in text:
        raise ValueError("is not a path; write one in quotes")
    return folder_of(info) / text


def _resolve_file(text: Any, info: ValidationInfo) -> Path:
    path = _resolve(text, info)
    if not look_up(f"presence of {path}", path.is_file):
        raise ValueError(f"names {path}, which does not exist; put the file there or correct the path")
    return path


Location = Annotated[Path, BeforeValidator(_resolve)]
ExistingFile = Annotated[Path, BeforeValidator(_resolve_file)]
