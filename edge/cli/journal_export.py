import os
import sys
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from edge.audit.export import export_lines
from edge.cli.common import BadInput, inert, site_argument
from edge.cli.journal_csv import csv_lines
from edge.cli.journal_source import open_site
from edge.site.reading import BadFile
from edge.site.site import site_file


@click.command()
@site_argument
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="jsonl can be verified, and is the default unless FILE ends in .csv.",
)
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path, readable=False),
    help="Instead of printing it.",
)
def export(site_path: Path, form: str | None, output: Path | None) -> None:
    """Write out the whole journal, for an auditor or a spreadsheet."""
    is_csv = form == "csv" if form else output is not None and output.suffix.lower() == ".csv"
    with open_site(site_path) as opened:
        lines = csv_lines(opened.source) if is_csv else export_lines(opened.source)
        if output is None:
            stdout = sys.stdout.buffer
            stdout.writelines(lines)
            stdout.flush()
        else:
            assert opened.state_dir
            _check_output(output, site_file(site_path), opened.state_dir)
            _write_whole(output, lines)
        try:
            fault = opened.verify(None, {}).fault
        except BadFile:
            click.echo("It is exported, but not verified: gateway.pub cannot be read.", err=True)
            return
    if fault:
        raise click.ClickException(inert(f"It is exported as it stands, but the chain is broken: {fault}."))


def _check_output(output: Path, site: Path, state_dir: Path) -> None:
    target = output.resolve()
    if target.exists() and not target.is_file():
        raise BadInput(inert(f"{output}: is not a plain file; name one, or leave out --output."))
    is_state = target.parent == state_dir.resolve() and target.name.startswith(
        ("store.", "latches.", "gateway.")
    )
    if is_state or target == site.resolve():
        raise BadInput(inert(f"{output}: is one of the gateway's own files; choose another name."))


def _write_whole(output: Path, lines: Iterable[bytes]) -> None:
    """Or not at all: a file that is there stays until the new one is on disk."""
    target = output.resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
            with (draft := Path(folder, "draft")).open("wb") as file:
                file.writelines(lines)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise BadInput(
            inert(f"{output}: cannot be written ({error.strerror}); choose another place.")
        ) from None
