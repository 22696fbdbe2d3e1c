from datetime import UTC, date
from pathlib import Path
from typing import Any

import click

from edge.cli.common import BadInput, inert
from edge.cli.model.source import (
    check_not_read,
    check_period,
    naming_the_extra,
    read_source,
    source_parameters,
    span_text,
    write_file,
)
from edge.training.days import between
from edge.training.errors import TooLittleHistory
from edge.training.history_csv import CsvForm


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path, readable=False),
    help="The ONNX file to write.",
)
@source_parameters
def train(source: Path, output: Path, first: date | None, until: date | None, **reading: Any) -> None:
    """Make a forecaster of load and PV for the day ahead.

    SOURCE is a site's file or folder, or a CSV file. Keep the last weeks back with --until, to evaluate on.
    """
    with naming_the_extra():
        from edge.training import fitting

    check_period(first, until)
    check_not_read(output, source)
    form = CsvForm(**reading)
    zone = form.zone or UTC
    whole = read_source(source, form)
    history = between(whole, zone, first, until)
    try:
        model = fitting.train(history)
    except TooLittleHistory as error:
        extent = span_text(whole.start_ms, whole.end_ms, zone)
        cut = f" That is within --from and --until; all of it runs from {extent}." if first or until else ""
        raise BadInput(inert(f"{source}: {error}{cut}")) from error
    write_file(output, model)
    span = span_text(history.start_ms, history.end_ms, zone)
    click.echo(f"Trained on {history.known_days:.1f} days of values, from {span}.")
    click.echo(
        inert(f"Wrote {output}, {len(model) / 1000:.0f} kB. `edge model evaluate` tries it on other days.")
    )
