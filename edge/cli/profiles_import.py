from pathlib import Path
from typing import Any, get_args

import click

from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.site.profiles.points import Order, Table
from edge.site.register_lists.addresses import Counting
from edge.site.register_lists.choices import Choices
from edge.site.register_lists.importer import BadRows, Imported, import_list
from edge.site.register_lists.scales import Scaling

_MAX_BAD_ROWS_SHOWN = 20
_FILE = click.Path(path_type=Path, readable=False)


def _one_of(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


@click.command("import")
@click.argument("path", metavar="LIST", type=_FILE)
@click.option(
    "-o", "--output", type=_FILE, metavar="FILE", help="Write the profile here, and do not print it."
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option(
    "--point",
    "points",
    multiple=True,
    metavar="NAME=ROW",
    help="Read this row as p_kw, soc_pct or the like. -ROW turns the sign; several powers add up.",
)
@click.option(
    "--control",
    "controls",
    multiple=True,
    metavar="NAME=ROW",
    help="Write the setpoint p_kw or q_kvar to this row. Without it, nothing is writable.",
)
@click.option(
    "--addresses",
    "counting",
    type=_one_of(Counting),
    help="What the list calls the first holding register, which is 0 on the wire.",
)
@click.option("--table", type=_one_of(Table), help="For rows that name none.")
@click.option("--word-order", type=_one_of(Order), help="little if the low word comes first.")
@click.option("--byte-order", type=_one_of(Order), help="little if the two bytes of each word are swapped.")
@click.option("--scales", "scaling", type=_one_of(Scaling), help="What the list's scales do to a raw value.")
@click.option(
    "--map", "map_path", type=_FILE, metavar="FILE", help="The register map of a VOLTTRON registry."
)
@click.option("--skip-bad-rows", is_flag=True, help="Leave out and name the rows that are not understood.")
@json_option
def import_(path: Path, output: Path | None, force: bool, as_json: bool, **choices: Any) -> None:
    """Turn a register list into a profile.

    LIST is a CSV file: a spreadsheet's export, or one of VOLTTRON's two forms.
    """
    try:
        imported = import_list(path, Choices(**choices))
    except BadRows as error:
        raise BadInput(_complaint(error)) from error
    if output:
        _write(output, imported, path, force)
    if as_json:
        left_out = [{"file": str(row.path), "row": row.number, "why": why} for row, why in imported.left_out]
        echo_json({"profile": imported.text, "remarks": imported.remarks, "left_out": left_out})
        return
    if not output:
        click.echo(imported.text, nl=False)
    left_out_lines = [f"Left out: {row} {why}." for row, why in imported.left_out]
    for line in (*imported.remarks, *left_out_lines, *_next_steps(imported, output)):
        click.echo(inert(line), err=True)


def _complaint(error: BadRows) -> str:
    count = len(error.sentences)
    lines = [inert(sentence) for sentence in error.sentences[:_MAX_BAD_ROWS_SHOWN]]
    rows = "1 row is" if count == 1 else f"{count} rows are"
    return "\n".join([*lines, f"{rows} not understood; --skip-bad-rows imports any others."])


def _write(output: Path, imported: Imported, list_path: Path, force: bool) -> None:
    if output.suffix.lower() == ".csv" or (output.exists() and output.samefile(list_path)):
        raise BadInput(inert(f"{output}: is the name of a register list; end the profile's in .toml."))
    try:
        with output.open("w" if force else "x", encoding="utf-8") as file:
            file.write(imported.text)
    except FileExistsError as error:
        raise BadInput(inert(f"{output}: exists already; choose another name, or add --force.")) from error
    except OSError as error:
        mend = "choose a file in a folder that you can write to"
        raise BadInput(inert(f"{output}: cannot be written ({error.strerror}); {mend}.")) from error


def _next_steps(imported: Imported, output: Path | None) -> list[str]:
    profile = imported.profile
    controls = " and ".join(name for name, control in profile.controls if control)
    counted = f"points: {len(profile.readings)}; writable: {controls or 'nothing'}"
    lines = [f"Wrote {output} ({counted})." if output else f"Imported ({counted})."]
    if "p_kw" in profile.points:
        lines.append("p_kw must be positive into the grid; if it is not, use --point p_kw=-ROW.")
    else:
        lines.append("To say which row is the power, add --point p_kw=ROW.")
    if profile.controls.p_kw and profile.controls.p_kw.percent_of:
        lines.append("p_kw is set in per cent of the site file's rating, so that must be the device's own.")
    if controls:
        lines.append("A list does not say if a setpoint needs enabling or wears out flash; see the manual.")
    return lines
