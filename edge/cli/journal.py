from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from edge.cli.common import echo_json, inert, json_option, site_argument
from edge.cli.journal_replay import replay
from edge.site.site import state_dir_of
from edge.store import journal as chain
from edge.store.tables import reading_store

_DIGEST_KEYS = {"subject", "proposal_digest", "permit_digest", "grant_digest"}
_SHORT_DIGEST_CHARS = 12


@click.group()
def journal() -> None:
    """Verify or show the record of what happened."""


journal.add_command(replay)


@journal.command()
@site_argument
@json_option
def verify(site_path: Path, as_json: bool) -> None:
    """Check the hash chain for a changed, removed or moved record."""
    with reading_store(state_dir_of(site_path)) as database:
        result = chain.verify(database)  # type: ignore[attr-defined]
    if as_json:
        echo_json({"ok": result.fault is None, **result._asdict()})
    if result.fault:
        raise click.ClickException(f"The chain is broken: {result.fault}.")
    if not as_json:
        click.echo(f"The chain of {result.records} records holds. Its head is {result.head.hex()}.")


@journal.command()
@site_argument
@click.option("--last", type=click.IntRange(1, 2**62), metavar="N", help="Only the last N records.")
@json_option
def show(site_path: Path, last: int | None, as_json: bool) -> None:
    """Print the records, the oldest first."""
    with reading_store(state_dir_of(site_path)) as database:
        records = chain.records(database, last)
        if as_json:
            click.echo("[", nl=False)
            for index, record in enumerate(records):
                click.echo(("\n," if index else "") + chain.to_json(record), nl=False)
            click.echo("]")
            return
        for record in records:
            click.echo(inert(_line(record)))


def _line(record: dict[str, Any]) -> str:
    at = datetime.fromtimestamp(record.pop("at_ms") / 1000, UTC).isoformat(timespec="milliseconds")
    head = f"{record.pop('seq'):>5} {at} {record.pop('kind'):<11}"
    shown = {
        key: str(value)[:_SHORT_DIGEST_CHARS] if key in _DIGEST_KEYS else value
        for key, value in record.items()
    }
    return " ".join([head, *(f"{key}={value!r}" for key, value in shown.items())])
