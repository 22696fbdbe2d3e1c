"""Arguments and output that the commands share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from edge.site.reading import suggestion
from edge.store.journal import to_json

site_argument = click.argument("site_path", metavar="SITE", type=click.Path(path_type=Path, readable=False))
device_argument = click.argument("device")
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


class BadInput(click.ClickException):
    exit_code = 2


def echo_json(value: object) -> None:
    click.echo(to_json(value))


def inert(text: str) -> str:
    """Spells out whatever a terminal might act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def check_devices(names: Iterable[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise BadInput(inert(f'"{name}" is not {what}; {suggestion(name, known)}.'))


def table_lines(rows: Iterable[Sequence[str]]) -> list[str]:
    table = list(rows)
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def echo_table(rows: Iterable[Sequence[str]]) -> None:
    for line in table_lines(rows):
        click.echo(line)


def format_reading(values: Mapping[str, float | None]) -> str:
    return "  ".join(f"{name} {'none' if value is None else f'{value:g}'}" for name, value in values.items())


def format_utc(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def fail_on_error(reply: Mapping[str, object]) -> None:
    if "bad_input" in reply:
        raise BadInput(inert(str(reply["bad_input"])))
    if "error" in reply:
        raise click.ClickException(str(reply["error"]))
