"""What the journal's commands share: finding the journal, and the key to verify it with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import click

from edge.audit.anchors import read_public_key
from edge.audit.export import ExportSource, seems_exported
from edge.audit.source import Broken, Source, StoreSource
from edge.audit.verification import Verification, verify
from edge.cli.common import BadInput, inert
from edge.daemon import admin
from edge.site.site import site_file, state_dir_of
from edge.store import tables

source_argument = click.argument("path", metavar="SOURCE", type=click.Path(path_type=Path, readable=False))
key_option = click.option(
    "--key", metavar="HEX_OR_FILE", help="The gateway's public key. For a site, its gateway.pub by default."
)


class Opened(NamedTuple):
    source: Source
    state_dir: Path | None  # None for an export

    def verify(self, key: str | None, kept: Mapping[str, bytes]) -> Verification:
        if key is None:
            if self.state_dir is None:
                raise BadInput(
                    "An export needs --key: the gateway's public key, from a source that you trust."
                )
            if not (self.source.seal.checkpoint or kept):
                return verify(self.source, None, kept)
            key = str(self.state_dir / "gateway.pub")
        return verify(self.source, read_public_key(key), kept)


def flushed_state_dir(site_path: Path) -> Path:
    """Of a site, or a copy of one's state folder. A daemon on it first commits the records that wait."""
    is_copy = any((site_path / name).exists() for name in ("captures", tables.FILE_NAME))
    state_dir = site_path if is_copy and not site_file(site_path).exists() else state_dir_of(site_path)
    with suppress(admin.NotRunning, OSError):
        admin.ask(state_dir, "flush")
    return state_dir


@contextmanager
def open_site(path: Path) -> Iterator[Opened]:
    if _is_export(path):
        raise BadInput(inert(f"{path}: is an export; give a site file, or its folder."))
    state_dir = flushed_state_dir(path)
    with _naming(state_dir / tables.FILE_NAME), tables.reading_store(state_dir) as database:
        yield Opened(StoreSource(database), state_dir)


@contextmanager
def open_source(path: Path) -> Iterator[Opened]:
    if _is_export(path):
        with _naming(path), path.open("rb") as file:
            yield Opened(ExportSource(path, file), None)
    else:
        with open_site(path) as opened:
            yield opened


def _is_export(path: Path) -> bool:
    try:
        if path.is_dir():
            return False
        if path.exists() and not path.is_file():
            raise BadInput(inert(f"{path}: is a pipe or a device; save it to a file first."))
        return seems_exported(path)
    except OSError as error:
        mend = "give the path of a site, or of an export"
        raise BadInput(inert(f"{path}: cannot be read ({error.strerror}); {mend}.")) from None


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except Broken as fault:
        raise click.ClickException(inert(f"{path}: is damaged: {fault}.")) from None


def fail_if_broken(verification: Verification) -> None:
    if verification.fault:
        raise click.ClickException(inert(f"The chain is broken: {verification.fault}."))
