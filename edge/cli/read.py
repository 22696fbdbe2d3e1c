import asyncio
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.common import check_devices, echo_json, inert, json_option, site_argument, table_lines
from edge.commissioning.readings import Readings, follow, read_once
from edge.site.profiles.profile import unit_of
from edge.site.site import Site, load_site

_MAX_SHOWN_WORDS = 8
_MANY_DIGITS = 1e5  # a counter needs more than the seven that a 32-bit float has
_ENTER_SCREEN, _LEAVE_SCREEN = "\x1b[?1049h", "\x1b[?1049l"
_HOME, _CLEAR_LINE, _CLEAR_BELOW = "\x1b[H", "\x1b[K", "\x1b[J"


@click.command()
@site_argument
@click.argument("names", metavar="[DEVICE]...", nargs=-1)
@click.option("--once", is_flag=True, help="Print one table, also on a terminal.")
@json_option
def read(site_path: Path, names: tuple[str, ...], once: bool, as_json: bool) -> None:
    """Show each point with its unit, age and raw words. Nothing is written.

    On a terminal the table is live until Ctrl-C. Naming a device adds its helper points, which begin with _.
    A running daemon is asked in place of the devices, since many take only one connection.
    """
    site = load_site(site_path)
    check_devices(names, site.devices, "a device of this site")
    is_live = sys.stdout.isatty() and not (once or as_json)
    readings = _watch(site, names) if is_live else _only(names, read_once(site))
    if as_json:
        echo_json({name: device["reading"] for name, device in readings.devices.items()})
    else:
        click.echo("\n".join(_table(readings, names)))
    if faults := _faults(readings):
        raise click.ClickException("; ".join(faults) + ".")


def _watch(site: Site, names: Sequence[str]) -> Readings:
    """Returns the last that was shown."""
    shown = Readings({}, False)

    async def show() -> None:
        nonlocal shown
        async with aclosing(follow(site)) as stream:
            async for readings in stream:
                shown = _only(names, readings)
                _draw(shown, names)

    click.echo(f"{_ENTER_SCREEN}{_HOME}Reading...", nl=False)
    try:
        with suppress(KeyboardInterrupt):
            asyncio.run(show())
    finally:
        click.echo(_LEAVE_SCREEN, nl=False)
    return shown


def _draw(readings: Readings, names: Sequence[str]) -> None:
    columns, rows = shutil.get_terminal_size()
    source = "through the daemon" if readings.is_from_daemon else "from the devices"
    faults = [
        fault[at : at + columns - 1]
        for fault in _faults(readings)
        for at in range(0, len(fault), columns - 1)
    ]
    lines = [f"Live, {source}. Ctrl-C ends it.", *faults, "", *_table(readings, names)]
    if len(lines) > rows:
        lines[rows - 1 :] = [f"{len(lines) - rows + 1} more rows: name the devices to show, or use --once."]
    frame = "\n".join(line[: columns - 1] + _CLEAR_LINE for line in lines)
    click.echo(_HOME + frame + _CLEAR_BELOW, nl=False)


def _only(names: Sequence[str], readings: Readings) -> Readings:
    devices = {name: device for name, device in readings.devices.items() if name in names or not names}
    if missing := [name for name in names if name not in devices]:
        raise click.ClickException(f"The running daemon has no {missing[0]}; run `edge restart`.")
    return readings._replace(devices=devices)


def _faults(readings: Readings) -> list[str]:
    return [inert(f"{name}: {fault}") for name, fault in readings.faults.items()]


def _table(readings: Readings, names: Sequence[str]) -> list[str]:
    """One inverter's helper points alone can fill a screen."""
    rows = [
        (name, point, *cells)
        for name, device in readings.devices.items()
        for point, *cells in _rows(device)
        if names or not point.startswith("_")
    ]
    heading = ("device", "point", "value", "unit", "age", "raw words")
    return table_lines([list(map(inert, row)) for row in (heading, *rows)])


def _rows(device: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, point in ({name: {} for name in device["reading"]} | device.get("points", {})).items():
        value, text = device["reading"].get(name, point.get("value")), point.get("text")
        age_s, words = point.get("age_s", device["age_s"]), point.get("words") or []
        raw = " ".join(f"{word:04X}" for word in words[:_MAX_SHOWN_WORDS])
        yield (
            name,
            _shown(value, text),
            point.get("unit", unit_of(name)),
            "never" if age_s is None else f"{age_s:.1f} s",
            raw + " ..." * (len(words) > _MAX_SHOWN_WORDS),
        )


def _shown(value: float | None, text: str | None) -> str:
    if value is None:
        return text or "none"
    number = f"{value:.7g}" if abs(value) < _MANY_DIGITS else f"{value:.12g}"
    return f"{number} ({text})" if text else number
