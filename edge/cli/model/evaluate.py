import math
from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, date, tzinfo
from pathlib import Path
from typing import Any

import click

from edge.advisors.forecast import Quantity
from edge.advisors.history import DAY_MS, History
from edge.advisors.models.tensors import BadModel
from edge.cli.common import BadInput, echo_json, echo_table, inert, json_option
from edge.cli.model.source import (
    check_not_read,
    check_period,
    load_model,
    read_source,
    source_parameters,
    span_text,
    write_file,
)
from edge.training.backtest import LEAD_DAYS, Backtest, backtest, midnights_ms
from edge.training.days import day_of
from edge.training.history_csv import CsvForm
from edge.training.plot import plot_svg
from edge.training.wording import FORECASTS, period_text, verdict


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path, readable=False))
@source_parameters
@click.option("--allow-overlap", is_flag=True, help="Also judge days in the span that it was trained on.")
@click.option(
    "--plot", metavar="FILE", type=click.Path(path_type=Path, readable=False), help="An SVG to write."
)
@json_option
def evaluate(
    model_path: Path,
    source: Path,
    first: date | None,
    until: date | None,
    allow_overlap: bool,
    plot: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Back-test a forecaster from each midnight, against the rules' forecast and two simpler ones.

    SOURCE is a site's file or folder, or a CSV file. Without --from, the days that the model was trained
    on are left out. Exits with 1 if the model fails, or beats the rules for neither load nor PV.
    """
    check_period(first, until)
    if plot:
        check_not_read(plot, model_path, source)
        if plot.suffix.lower() != ".svg":
            raise BadInput(inert(f"--plot {plot}: the plot is an SVG file; end its name with .svg."))
    _, forecaster, trained = load_model(model_path)
    form = CsvForm(**reading)
    zone = form.zone or UTC
    history = read_source(source, form)
    origins_ms = _origins_ms(history, zone, first, until)

    warnings = []
    if trained is None:
        warnings.append("The model does not say what it was trained on; these days may be among it.")
    elif seen := {each for each in origins_ms if trained.overlaps(each, each + DAY_MS)}:
        overlap = f"The model was trained on {len(seen)} of these {len(origins_ms)} days"
        overlap += f", from {span_text(*trained, zone)}"
        if allow_overlap:
            warnings.append(f"{overlap}; on the same data, its figures flatter it.")
        elif first or len(seen) == len(origins_ms):
            raise BadInput(
                f"{overlap}; choose others, train with an earlier --until, or give --allow-overlap."
            )
        else:
            origins_ms = [each for each in origins_ms if each not in seen]

    try:
        results = backtest(forecaster, history, origins_ms)
    except BadModel as error:
        raise click.ClickException(inert(f"{model_path}: {error}")) from error
    days = [day_of(each, zone) for each in origins_ms]
    if plot:
        write_file(plot, plot_svg(results, days, zone, warnings).encode())
    for warning in warnings:
        click.echo(f"Warning: {warning}", err=True)
    if as_json:
        echo_json(_summary(results, days, zone) | {"warnings": warnings})
    else:
        _echo_results(results, days, zone)
    click.get_current_context().exit(0 if any(each.model_wins for each in results.values()) else 1)


def _origins_ms(history: History, zone: tzinfo, first: date | None, until: date | None) -> list[int]:
    first, until = first or date.min, until or date.max
    if origins_ms := [each for each in midnights_ms(history, zone) if first <= day_of(each, zone) < until]:
        return origins_ms
    raise BadInput(
        f"No day of the period can be judged: each needs {LEAD_DAYS} days before it, and values for half of"
        f" them and of itself. The history runs from {span_text(history.start_ms, history.end_ms, zone)}."
    )


def _summary(results: Mapping[Quantity, Backtest], days: list[date], zone: tzinfo) -> dict[str, object]:
    quantities = {
        quantity: {
            "in_charge": "model" if result.model_wins else "rule",
            "gain_pct": result.gain_pct,
            "scores": {name: asdict(score) for name, score in result.scores.items()},
        }
        for quantity, result in results.items()
    }
    period = {"first_day": str(days[0]), "last_day": str(days[-1]), "days": len(days), "zone": str(zone)}
    return period | {"quantities": quantities}


def _echo_results(results: Mapping[Quantity, Backtest], days: list[date], zone: tzinfo) -> None:
    click.echo(period_text(days, zone))
    for quantity, result in results.items():
        click.echo(f"\n{verdict(quantity, result)}")
        scores = result.scores
        decimals = _decimals(max(score.mae_kw for score in scores.values()))
        rows = [["", "Forecast", "MAE kW", "Pinball kW", "In the 10-90 band"]]
        for name, score in scores.items():
            pinball = "" if score.pinball_kw is None else f"{score.pinball_kw:.{decimals}f}"
            coverage = "" if score.coverage_pct is None else f"{score.coverage_pct:.0f} %"
            rows.append(["", FORECASTS[name], f"{score.mae_kw:.{decimals}f}", pinball, coverage])
        echo_table(rows)


def _decimals(largest_kw: float) -> int:
    """For four figures, at a home as at a factory."""
    return min(4, max(0, 3 - math.floor(math.log10(largest_kw or 1))))
