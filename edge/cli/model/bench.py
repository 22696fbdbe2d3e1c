from datetime import UTC, date
from pathlib import Path
from typing import Any

import click

from edge.advisors.history import DAY_MS
from edge.advisors.models.tensors import BadModel
from edge.cli.common import BadInput, echo_json, echo_table, inert, json_option
from edge.cli.model.source import check_period, load_model, read_source, source_parameters, span_text
from edge.site.section import LARGEST_KW
from edge.training.backtest import LEAD_DAYS, midnights_ms
from edge.training.days import between
from edge.training.history_csv import CsvForm

_MOST_DAYS = 366
_SIZE = click.FloatRange(0.1, LARGEST_KW)


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(path_type=Path, readable=False))
@source_parameters
@click.option("--capacity-kwh", type=_SIZE, required=True, help="What the battery can use.")
@click.option("--rating-kw", type=_SIZE, required=True, help="Its power, either way.")
@json_option
def bench(
    model_path: Path,
    source: Path,
    first: date | None,
    until: date | None,
    capacity_kwh: float,
    rating_kw: float,
    as_json: bool,
    **reading: Any,
) -> None:
    """Shave each day's peak on a simulated battery, by the rules and by a model, beside perfect foresight.

    SOURCE is as for `evaluate`. Without --from, it starts where the model's training ended.
    A day takes a few seconds.
    """
    from hil.bench.peak_shaving import Trial

    check_period(first, until)
    if not capacity_kwh * rating_kw > 0:
        raise BadInput("--capacity-kwh and --rating-kw must be numbers.")
    model, session, trained = load_model(model_path)
    form = CsvForm(**reading)
    zone = form.zone or UTC
    history = between(whole := read_source(source, form), zone, None, until)
    earliest_ms = max(history.start_ms + LEAD_DAYS * DAY_MS, trained.to_ms if trained and not first else 0)
    from_ms = max(between(history, zone, first, None).start_ms, earliest_ms)
    from_ms = next((each for each in midnights_ms(history, zone) if each >= from_ms), history.end_ms)
    if not 1 <= (history.end_ms - from_ms) // DAY_MS <= _MOST_DAYS:
        raise BadInput(
            f"Choose 1 to {_MOST_DAYS} days with --from and --until, after {LEAD_DAYS} days of history and"
            f" the model's training. There is history for {span_text(whole.start_ms, whole.end_ms, zone)}."
        )
    if trained and trained.overlaps(from_ms, history.end_ms):
        click.echo("Warning: The model was trained on some of these days, which flatters it.", err=True)
    try:
        serves = tuple(session(history.before(from_ms)))
    except BadModel as error:
        raise click.ClickException(inert(f"{model_path}: {error}")) from error
    figures = Trial(history, from_ms, capacity_kwh, rating_kw).figures(model, serves)
    if as_json:
        echo_json(figures)
    else:
        _echo_figures(figures)


def _echo_figures(figures: dict[str, Any]) -> None:
    click.echo(
        f"Over {figures['days']} days the mean peak is {figures['mean_peak_kw']:g} kW. "
        f"Perfect foresight takes {figures['perfect_reduction_kw']:g} kW off it, and of that:"
    )
    fixed = figures["hindsight_threshold"]
    rows = [[f"The best fixed threshold, {fixed['kw']:g} kW", f"{fixed['share_pct']:g} %", ""]]
    for name in ("rules", "model"):
        pieces = ", ".join(f"{count} {what}" for what, count in figures[name]["pieces"].items())
        rows.append([f"The {name}", f"{figures[name]['share_pct']:g} %", f"advice: {pieces}"])
    echo_table(rows)
