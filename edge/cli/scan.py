import asyncio
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import click

from edge.cli.assignments import number_between
from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.commissioning.scan.findings import Block, Found, ScanFailed
from edge.commissioning.scan.iec104 import scan_iec104
from edge.commissioning.scan.modbus import scan_modbus, usual_units
from edge.site.bus import BusAddress, parse_device_url, unit_fault
from edge.site.section import Address
from edge.site.toml_text import inline

_MODBUS_UNITS, _COMMON_ADDRESSES = range(256), range(1, 0xFFFF)
_SUNSPEC_UNITS = (126, 200, 240)
_SUSPECTS = {
    "modbus-tcp": "the scheme and port, and that no other program has the device's only connection",
    "modbus-rtu-tcp": "the scheme and port, and the converter's baud rate and parity",
    "modbus-rtu": "the baud rate and parity, and that A and B are not swapped",
}


@click.command()
@click.argument("url_text", metavar="URL")
@click.option(
    "--unit",
    "unit_text",
    metavar="IDS",
    help="Unit ids to ask, such as 3 or 1-10,126.  [default: 1; for IEC 104, every common address]",
)
@click.option(
    "--timeout-s",
    metavar="NUMBER",
    type=number_between(0.01, 60),
    default="2",
    show_default=True,
    help="For each reply.",
)
@click.option(
    "--save",
    "folder",
    metavar="DIR",
    type=click.Path(path_type=Path, file_okay=False),
    help="For IEC 104: where to save a profile of each station.",
)
@json_option
def scan(url_text: str, unit_text: str | None, timeout_s: float, folder: Path | None, as_json: bool) -> None:
    """Identify what answers at one endpoint, and print its block for the site file. It only reads.

    \b
    URL is one of:
      modbus-tcp://HOST[:502]
      modbus-rtu-tcp://HOST:PORT
      'modbus-rtu:///dev/ttyUSB0?baud=9600&parity=N&stop_bits=1'
      iec104://HOST[:2404]
    """
    try:
        url = parse_device_url(url_text)
    except ValueError as error:
        raise BadInput(inert(f"{url_text} {error}.")) from error
    units = [] if unit_text is None else _parse_units(unit_text, url)
    try:
        if isinstance(url, Address) and url.scheme == "iec104":
            answers = asyncio.run(scan_iec104(url, next(iter(units), None), timeout_s, folder))
        elif folder:
            raise BadInput("--save is for IEC 104; remove it.")
        else:
            answers = _scan_units(url, units or [1], timeout_s)
    except ScanFailed as error:
        raise click.ClickException(
            inert(f"{error}." if str(url) in str(error) else f"{url}: {error}.")
        ) from error
    if as_json:
        echo_json({"url": str(url), "units": [_as_fields(found, len(answers) > 1) for found in answers]})
    else:
        click.echo("\n\n".join("\n".join(_as_lines(found, len(answers) > 1)) for found in answers))
    if not any(found.is_identified for found in answers):
        raise SystemExit(1)


def _parse_units(text: str, url: BusAddress) -> list[int]:
    is_iec104 = url.scheme == "iec104"
    allowed, units = _COMMON_ADDRESSES if is_iec104 else _MODBUS_UNITS, list[int]()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*([0-9]{1,5})\s*(?:-\s*([0-9]{1,5})\s*)?", part)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else range(0)
        if not span or span[0] not in allowed or span[-1] not in allowed:
            mend = f"give numbers from {allowed[0]} to {allowed[-1]}, such as 3 or 1-10,126"
            raise BadInput(inert(f"--unit {text} is not understood; {mend}."))
        units += span
        if is_iec104 and len(units) > 1:
            raise BadInput("--unit takes one common address for IEC 104; leave it out to ask them all.")
    if fault := unit_fault(url, min(units)):
        raise BadInput(f"--unit {fault}.")
    return list(dict.fromkeys(units))


def _scan_units(url: BusAddress, units: Sequence[int], timeout_s: float) -> list[Found]:
    """A whole bus takes minutes, so Ctrl-C keeps what has been found."""
    answers: list[Found | str] = []

    async def ask() -> None:
        is_quiet = len(units) == 1 or not sys.stderr.isatty()
        with click.progressbar(length=len(units), label="Units", file=sys.stderr, hidden=is_quiet) as bar:
            async for answer in scan_modbus(url, units, timeout_s):
                answers.append(answer)
                bar.update(1)

    with suppress(KeyboardInterrupt):
        asyncio.run(ask())
    found = [answer for answer in answers if isinstance(answer, Found)]
    if len(answers) < len(units):
        click.echo(f"Stopped at unit {units[len(answers)]}.", err=True)
        if not found:
            raise click.Abort
    if found:
        return found
    who = f"unit {units[0]} does not answer" if len(units) == 1 else f"none of {len(units)} units answers"
    usual = ",".join(map(str, sorted({1, *usual_units(), *_SUNSPEC_UNITS})))
    others = f"; or try other ids, such as --unit {usual}" if len(units) == 1 else ""
    raise ScanFailed(f"{who} ({answers[0]}). Check {_SUSPECTS[url.scheme]}{others}")


def _id_of(block: Block, is_one_of_several: bool) -> str:
    if str(block.keys["url"]).startswith("iec104:"):  # only watched, so it is not to pass for the grid meter
        return f"station_{block.keys['unit']}"
    return f"{block.keys['kind']}_{block.keys['unit']}" if is_one_of_several else str(block.keys["kind"])


def _as_fields(found: Found, is_one_of_several: bool) -> dict[str, object]:
    blocks = {_id_of(block, is_one_of_several): block for block in found.blocks}
    return {
        "unit": found.unit,
        "maker": found.maker,
        "model": found.model,
        "firmware": found.firmware,
        "notes": found.notes,
        "devices": {name: block.keys for name, block in blocks.items()},
        "stand_ins": [f"{name}.{key}" for name, block in blocks.items() for key in block.stand_ins],
    }


def _as_lines(found: Found, is_one_of_several: bool) -> Iterator[str]:
    """All of it is TOML."""
    firmware = found.firmware and f", firmware {found.firmware}"
    name = f"{found.maker} {found.model}".strip()
    for comment in (
        f"Unit {found.unit}: {name}{firmware}" if name else f"Unit {found.unit} answers.",
        *found.notes,
    ):
        yield f"# {inert(comment)}"
    for block in found.blocks:
        yield f"\n[devices.{_id_of(block, is_one_of_several)}]"
        for key, value in block.keys.items():
            yield f"{key} = {inline(value)}" + "  # CHANGE THIS to the nameplate's" * (key in block.stand_ins)
