from dataclasses import asdict
from pathlib import Path

import click

from edge.audit.anchors import read_checkpoint
from edge.audit.source import record_of
from edge.cli.common import echo_json, inert, json_option, site_argument
from edge.cli.journal_export import export
from edge.cli.journal_replay import replay
from edge.cli.journal_source import fail_if_broken, key_option, open_site, open_source, source_argument
from edge.cli.journal_text import record_line
from edge.cli.journal_trace import trace
from edge.store.journal import to_json


@click.group(commands=[export, replay, trace])
def journal() -> None:
    """Verify, show, trace or export the record of what happened."""


@journal.command()
@source_argument
@key_option
@click.option(
    "--checkpoint",
    "kept_paths",
    metavar="FILE",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    help="A checkpoint or an export that was kept elsewhere. May be repeated.",
)
@json_option
def verify(path: Path, key: str | None, kept_paths: tuple[Path, ...], as_json: bool) -> None:
    """Look for a changed, removed or moved record. SOURCE is a site, or an export in JSON Lines."""
    kept = {str(each): read_checkpoint(each) for each in kept_paths}
    with open_source(path) as opened:
        result = opened.verify(key, kept)
    if as_json:
        echo_json({"ok": result.fault is None, **asdict(result)})
    fail_if_broken(result)
    if not as_json:
        click.echo(f"The chain of {result.records} records holds. Its head is {result.head.hex()}.")
        if result.signed:
            of_site = f" of {result.site}" if result.site else ""
            click.echo(
                inert(f"The gateway{of_site} has signed it, up to its last record, {result.last_seq}.")
            )
        for note in result.notes:
            click.echo(inert(note))


@journal.command()
@site_argument
def checkpoint(site_path: Path) -> None:
    """Print the latest checkpoint, to be kept elsewhere for `verify --checkpoint`."""
    with open_site(site_path) as opened:
        sealed = opened.source.seal.checkpoint
    if not sealed:
        raise click.ClickException("The journal has no checkpoint yet; `edge run` signs one.")
    click.echo(sealed.hex())


@journal.command()
@source_argument
@click.option("--last", type=click.IntRange(1, 2**62), metavar="N", help="Only the last N records.")
@json_option
def show(path: Path, last: int | None, as_json: bool) -> None:
    """Print the records of a site or an export, the oldest first, without verifying them."""
    with open_source(path) as opened:
        records = map(record_of, opened.source.rows(last))
        if as_json:
            click.echo("[", nl=False)
            for index, record in enumerate(records):
                click.echo(("\n," if index else "") + to_json(record), nl=False)
            click.echo("]")
            return
        for record in records:
            click.echo(inert(record_line(record)))
