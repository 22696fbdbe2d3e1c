"""`edge model send` and `rollback`: straight to a gateway, by the plane's broker and its list of sites."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from edge.advisors.models.shelf import HELD
from edge.advisors.plugins import NotInstalled
from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.cli.model.source import read_model
from edge.cli.plane.common import confirm_signing, opened, plane_option, settings, wait_option, yes_option
from edge.plane import Key, Link, Receipt, offer_model
from edge.protocol.codec import digest
from edge.protocol.models import version_of
from edge.uplink.tls import client_context

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_site_option = click.option("--site", required=True, help="The site's id.")
_STANDINGS = {
    "shadow": "It runs in shadow, and takes over only if it scores better than the present forecast.",
    "active": "It has been promoted already.",
    "previous": "It returns if the active model is rolled back.",
}


@click.command()
@click.argument("model_path", metavar="MODEL", type=_FILE)
@_site_option
@click.option(
    "--key",
    "key_paths",
    metavar="FILE",
    type=_FILE,
    required=True,
    multiple=True,
    help="An approver's key: as many as the site needs for a plan.",
)
@yes_option
@wait_option
@plane_option
@json_option
def send(
    model_path: Path,
    site: str,
    key_paths: tuple[Path, ...],
    yes: bool,
    wait_s: float,
    plane_path: Path,
    as_json: bool,
) -> None:
    """Sign an ONNX forecaster, and send it to a gateway.

    If it is cut short, run it again: only the missing pieces are sent.
    """
    model, keys = read_model(model_path), [Key.load(path) for path in key_paths]
    with _link(plane_path, site) as link:
        try:
            offer = offer_model(site, model, *keys)
        except NotInstalled as error:
            raise click.ClickException(str(error)) from error
        except ValueError as error:
            raise BadInput(inert(f"{model_path}: {error}")) from error
        summary = f"Model {version_of(digest(model))}, {len(model):,} bytes, to forecast for {site}."
        confirm_signing([summary, f"SHA-256 {digest(model).hex()}"], yes=yes, as_json=as_json)
        receipt = link.send_model(offer, model, keys[0], wait_s)
    standing = _STANDINGS.get(getattr(receipt, "state", ""))
    _conclude(receipt, digest(model), standing and f"Accepted. {standing}", as_json)


@click.command()
@click.argument("named", metavar="MODEL")
@_site_option
@click.option(
    "--key", "key_path", metavar="FILE", type=_FILE, required=True, help="An approver's or the permit key."
)
@wait_option
@plane_option
@json_option
def rollback(named: str, site: str, key_path: Path, wait_s: float, plane_path: Path, as_json: bool) -> None:
    """Take a model back, so that the one before it, or the rules, are in charge.

    MODEL is its file, or its SHA-256.
    """
    if re.fullmatch("[0-9a-fA-F]{64}", named):
        model_digest = bytes.fromhex(named)
    elif Path(named).is_file():
        model_digest = digest(read_model(Path(named)))
    else:
        raise BadInput(
            inert(f"{named}: is neither a file nor a whole SHA-256; `edge status --json` has that.")
        )
    key = Key.load(key_path)
    with _link(plane_path, site) as link:
        receipt = link.roll_back_model(model_digest, key, wait_s)
    active, state = getattr(receipt, "active", None), getattr(receipt, "state", None)
    if state in HELD:
        raise click.ClickException("Not rolled back: its offer is dated later. Check this machine's clock.")
    done = "Rolled back." if state == "rolled_back" else "The gateway did not hold it."
    in_charge = f"Model {version_of(active)} is in charge." if active else "The rules are in charge."
    _conclude(receipt, model_digest, f"{done} {in_charge}", as_json)


@contextmanager
def _link(plane_path: Path, site: str) -> Iterator[Link]:
    with opened(plane_path) as plane:
        gateway_key_hex, mqtt = plane.site(site).gateway_key_hex, settings().mqtt
    if mqtt is None:
        raise BadInput("plane.toml names no broker; add [mqtt] with its url.")
    tls = client_context(*mqtt.tls_files) if mqtt.tls_files else None
    with Link(str(mqtt.url), site, gateway_key_hex, tls) as link:
        yield link


def _conclude(receipt: Receipt, model_digest: bytes, if_accepted: str | None, as_json: bool) -> None:
    is_done = receipt.result == "accepted" and if_accepted is not None
    if as_json:
        fields = receipt.model_dump(exclude={"run", "seq", "subject"}, exclude_none=True)
        echo_json({"version": version_of(model_digest), "digest": model_digest, **fields})
    elif receipt.result == "refused":
        click.echo(inert(f"Refused, {receipt.reason}: {receipt.detail}"))
    else:
        click.echo(if_accepted or "The gateway has lost some pieces; send it again.")
    click.get_current_context().exit(0 if is_done else 1)
