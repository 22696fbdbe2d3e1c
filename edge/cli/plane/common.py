"""What the plane's commands share."""

import getpass
import json
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from pydantic import BaseModel, ValidationError

from edge.cli.common import BadInput, echo_json, echo_table, inert
from edge.plane import PlaneError, Unknown

if TYPE_CHECKING:
    from edge.plane import Plane
    from edge.plane.settings import Settings

_POLL_S = 0.1
_SETTINGS = f"{__name__}.settings"
_EXTRAS = {"sqlalchemy": "plane", "openpyxl": "plane", "mcp": "mcp"}

plane_option = click.option(
    "--plane",
    "plane_path",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    envvar="EDGE_PLANE",
    default=".",
    show_envvar=True,
    help="The folder of plane.toml; by default, this one.",
)
actor_option = click.option(
    "--as", "actor", metavar="NAME", default=getpass.getuser, help="Who does it; by default, your login."
)
reason_option = click.option("--reason", required=True, help="Why, for the record.")
proposal_argument = click.argument("proposal_id", metavar="ID")
site_option = click.option("--site", help="Only this site.")
key_option = click.option(
    "--key",
    "key_path",
    metavar="FILE",
    required=True,
    type=click.Path(path_type=Path, readable=False),
    help="Your approver's key. It is read here, and never stored or sent.",
)
yes_option = click.option("--yes", is_flag=True, help="Sign without asking.")
wait_option = click.option(
    "--wait-s",
    type=click.FloatRange(0, 86_400),
    default=30.0,
    show_default=True,
    help="How long to wait for the gateways' receipts.",
)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(error.name or "")) is None:
            raise
        raise click.ClickException(
            f'This needs an extra; in a clone, run: pip install ".[{extra}]"'
        ) from error
    except ValidationError as error:
        fault = error.errors()[0]
        said = f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}."
        raise BadInput(inert(said.removeprefix(": "))) from error
    except (Unknown, ValueError) as error:
        raise BadInput(inert(str(error))) from error
    except PlaneError as error:
        raise click.ClickException(inert(str(error))) from error


@contextmanager
def opened(path: Path) -> Iterator["Plane"]:
    with explained():
        from edge.plane import Plane
        from edge.plane.settings import load_settings

        if path.is_dir() and not (path / "plane.toml").exists():
            mend = "name the plane's folder with --plane, or make one with `edge plane init DIR`"
            raise BadInput(inert(f"{path / 'plane.toml'}: does not exist; {mend}."))
        click.get_current_context().meta[_SETTINGS] = load_settings(path)
        with Plane(path) as plane:
            yield plane


def settings() -> "Settings":
    """Of the plane that this command has opened."""
    found: Settings = click.get_current_context().meta[_SETTINGS]
    return found


def when(time_ms: int) -> str:
    return settings().when(time_ms)


def plain(value: Any) -> Any:
    """As JSON can hold it, but for bytes."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_none=True)
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return [plain(each) for each in value] if isinstance(value, list) else value


def echo_lines(lines: Iterable[str], *, err: bool = False) -> None:
    for line in lines:
        click.echo(inert(line), err=err)


def echo_rows(heading: Sequence[str], rows: Iterable[Sequence[object]], if_none: str) -> None:
    if table := [[inert(str(cell)) for cell in row] for row in rows]:
        echo_table([heading, *table])
    else:
        click.echo(if_none)


def brief(value: object, most_chars: int = 60) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= most_chars else f"{text[:most_chars]}…"


def confirm_signing(summary: Iterable[str], *, yes: bool, as_json: bool) -> None:
    echo_lines(summary, err=as_json)
    if not yes:
        click.confirm("\nSign it?", abort=True, err=as_json)


def poll(is_done: Callable[[], bool], wait_s: float) -> bool:
    deadline_s = time.monotonic() + wait_s
    while not (done := is_done()) and time.monotonic() < deadline_s:
        time.sleep(_POLL_S)
    return done


def await_receipts(plane: "Plane", ids: Collection[int], wait_s: float, as_json: bool) -> None:
    """Of revocations. Exits with 1 unless each was accepted."""
    poll(lambda: not any(each.is_being_sent for each in plane.deliveries(ids)), wait_s)
    deliveries = plane.deliveries(ids)
    unconfirmed = [each for each in deliveries if each.answer != "accepted"]
    if as_json:
        echo_json(plain(deliveries))
    else:
        click.echo(f"Revoked. {len(ids) - len(unconfirmed)} of {len(ids)} gateways have confirmed it.")
        waiting = "no receipt yet; `edge plane serve` sends it until one comes"
        echo_lines(f"{each.site}: {each.answer or waiting}" for each in unconfirmed)
    click.get_current_context().exit(1 if unconfirmed else 0)
