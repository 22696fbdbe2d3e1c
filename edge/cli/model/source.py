"""What these commands read: a model, a history from a site or a CSV file, and a period of it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click

from edge.advisors.forecast import Forecaster
from edge.advisors.history import History
from edge.advisors.history_store import read_history
from edge.advisors.models.tensors import BadModel
from edge.cli.common import BadInput, inert
from edge.plane.table.spellings import YEARS
from edge.protocol.models import MAX_MODEL_BYTES
from edge.site.reading import shown
from edge.site.site import state_dir_of
from edge.store.database import StoreError
from edge.training.history_csv import CsvForm, read_history_csv

if TYPE_CHECKING:
    from edge.training.span import Span

_IN_THE_EXTRA = {"google", "google.protobuf", "onnx", "onnxruntime"}
_UNITS = ["W", "kW", "MW", "Wh", "kWh", "MWh"]


def _zone(_context: click.Context, _option: click.Parameter, name: str | None) -> ZoneInfo | None:
    try:
        return None if name is None else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise click.BadParameter(
            f"{shown(name)} is not a time zone; give one such as Asia/Shanghai."
        ) from error


def _day(_context: click.Context, _option: click.Parameter, moment: datetime | None) -> date | None:
    if moment and moment.year not in YEARS:
        raise click.BadParameter(f"give a day from {YEARS[0]} to {YEARS[-1]}.")
    return moment.date() if moment else None


_DAY: dict[str, Any] = {"metavar": "DAY", "type": click.DateTime(["%Y-%m-%d"]), "callback": _day}
_PARAMETERS = [
    click.argument("source", type=click.Path(path_type=Path, readable=False)),
    click.option("--from", "first", **_DAY, help="The first day, such as 2027-01-05."),
    click.option("--until", **_DAY, help="The first day that is left out."),
    click.option(
        "--zone",
        metavar="NAME",
        callback=_zone,
        help="Of the days, which are otherwise UTC's, and of a CSV file's times, such as Asia/Shanghai.",
    ),
    click.option("--load-column", metavar="HEADING", help="If no heading says load."),
    click.option("--pv-column", metavar="HEADING", help="If no heading says PV."),
    click.option("--no-pv", is_flag=True, help="No column holds PV."),
    click.option(
        "--unit",
        metavar=f"[{'|'.join(_UNITS)}]",
        type=click.Choice(_UNITS, case_sensitive=False),
        help="If no heading gives one. Energy is that of one step.",
    ),
    click.option(
        "--encoding", default=CsvForm.encoding, help="Of a CSV file that is not UTF-8, such as gbk."
    ),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For dates such as 03/04/2027."),
    click.option(
        "--times", type=click.Choice(["start", "end"]), help="Whether a time starts or ends its step."
    ),
]


def source_parameters(command: Callable[..., None]) -> Callable[..., None]:
    """Gives it `source`, `first`, `until`, and the fields of a CsvForm."""
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


@contextmanager
def naming_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _IN_THE_EXTRA:
            raise
        raise click.ClickException('This needs an extra; in a clone, run: pip install ".[train]"') from error


def check_period(first: date | None, until: date | None) -> None:
    if first and until and until <= first:
        raise BadInput(f"--until {until} is the first day left out, so it must come after --from {first}.")


def check_not_read(output: Path, *inputs: Path) -> None:
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise BadInput(inert(f"{output}: would be written over, though it is an input; give another name."))


def read_source(source: Path, form: CsvForm) -> History:
    if not source.is_dir() and source.suffix.lower() != ".toml":
        if form.no_pv and form.pv_column:
            raise BadInput("--no-pv contradicts --pv-column; give one of them.")
        return read_history_csv(source, form)
    if form != CsvForm(zone=form.zone):
        raise BadInput(inert(f"{source}: is a site; leave out the options that describe a CSV file."))
    try:
        history = read_history(state_dir_of(source), time.time_ns() // 1_000_000)
    except StoreError as error:
        raise BadInput(inert(str(error))) from error
    if not len(history):
        raise BadInput(inert(f"{source}: has no history yet; `edge run` adds to it every half-hour."))
    return history


def load_model(path: Path) -> tuple[bytes, Forecaster, "Span | None"]:
    with naming_the_extra():
        from edge.advisors.models.runtime import Session
        from edge.advisors.models.vetting import check_file
        from edge.training.span import trained_span

    model = read_model(path)
    try:
        check_file(model)
        return model, Session(model), trained_span(model)
    except BadModel as error:
        raise BadInput(inert(f"{path}: {error}")) from error


def read_model(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            model = file.read(MAX_MODEL_BYTES + 1)
    except OSError as error:
        raise BadInput(inert(f"{path}: cannot be read ({error.strerror}); give an ONNX file.")) from error
    if len(model) > MAX_MODEL_BYTES:
        raise BadInput(
            inert(f"{path}: It is larger than {MAX_MODEL_BYTES // 2**20} MiB, which is the limit.")
        )
    return model


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(inert(f"{path}: cannot be written ({error.strerror}).")) from error


def span_text(from_ms: int, to_ms: int, zone: tzinfo) -> str:
    start, end = (f"{datetime.fromtimestamp(ms // 1000, zone):%Y-%m-%d %H:%M}" for ms in (from_ms, to_ms))
    return f"{start} to {end} ({zone})"
