from collections.abc import Collection
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from edge.cli.assignments import number_between, parse_assignments
from edge.cli.common import BadInput, echo_json, inert, json_option
from edge.cli.plane.common import (
    actor_option,
    await_receipts,
    confirm_signing,
    echo_lines,
    echo_rows,
    key_option,
    opened,
    plain,
    plane_option,
    reason_option,
    site_option,
    wait_option,
    when,
    yes_option,
)
from edge.plane import Key, Limit, cosign, grant_envelope
from edge.plane.wording import describe_envelope, describe_limits
from edge.protocol.messages import GRID, TIMESCALES_SHORTEST_FIRST, ProposalType, Timescale
from edge.site.section import LARGEST_KW

if TYPE_CHECKING:
    from edge.plane import EnvelopeView, Plane

_DAY_S = 86_400
_AMOUNT = click.FloatRange(0, LARGEST_KW)
_site_argument, _id_argument = click.argument("site"), click.argument("envelope_id", metavar="ID")


@click.group()
def envelope() -> None:
    """Approval given ahead, for plans that stay inside it and raise no warning."""


@envelope.command()
@_site_argument
@_id_argument
@click.option("--kw", metavar="TARGET=LOW:HIGH", multiple=True, help="Such as battery=-50:50.")
@click.option("--kvar", metavar="DEVICE=LOW:HIGH", multiple=True)
@click.option("--kwh", metavar="DEVICE=KWH", multiple=True, help="The most in a UTC day.")
@click.option("--total-kw", type=_AMOUNT, help="The most that all its plans may move at once.")
@click.option("--days", type=click.FloatRange(0, 3660, min_open=True), required=True, help="From now.")
@click.option("--window", "windows", metavar="FROM/TO", multiple=True, help="ISO times with their offsets.")
@click.option(
    "--timescale",
    "timescales",
    type=click.Choice(TIMESCALES_SHORTEST_FIRST, case_sensitive=False),
    multiple=True,
    default=("REALTIME", "INTRADAY"),
    help="By default, realtime and intraday.",
)
@click.option("--type", "proposal_type", type=click.Choice(get_args(ProposalType)), default="CONTROL_PLAN")
@click.option("--level", type=click.IntRange(1, 3), default=1, help="How many approvers must sign it.")
@click.option("--deviation-kw", type=_AMOUNT, help="How far its plans may be missed.")
@click.option("--deviations", type=click.IntRange(1, 1000), default=1, help="So many in a row suspend it.")
@key_option
@yes_option
@plane_option
@json_option
def grant(
    site: str,
    envelope_id: str,
    kw: tuple[str, ...],
    kvar: tuple[str, ...],
    kwh: tuple[str, ...],
    days: float,
    windows: tuple[str, ...],
    timescales: tuple[Timescale, ...],
    key_path: Path,
    yes: bool,
    plane_path: Path,
    as_json: bool,
    **terms: Any,
) -> None:
    """Sign a new envelope."""
    key = Key.load(key_path)
    with opened(plane_path) as plane:
        limits = _limits([*plane.site(site).devices, GRID], kw, kvar, kwh)
        terms |= {"windows_ms": [_window_ms(text) for text in windows] or None, "valid_s": days * _DAY_S}
        unsigned = grant_envelope(site, envelope_id, limits, timescales=timescales, **terms)
        _sign(plane, unsigned, key, yes, as_json)


def _limits(
    targets: Collection[str], kw: tuple[str, ...], kvar: tuple[str, ...], kwh: tuple[str, ...]
) -> dict[str, Limit]:
    keys: dict[str, dict[str, float]] = {}
    for unit, texts in (("kw", kw), ("kvar", kvar)):
        for target, (low, high) in parse_assignments(f"--{unit}", texts, targets, _range).items():
            keys.setdefault(target, {}).update({f"min_{unit}": low, f"max_{unit}": high})
    if not keys:
        raise BadInput("The envelope allows nothing; give --kw or --kvar.")
    devices = keys.keys() - {GRID}
    for target, energy_kwh in parse_assignments("--kwh", kwh, devices, number_between(0, 1e12)).items():
        keys[target]["energy_kwh"] = energy_kwh
    return {target: Limit.model_validate(each) for target, each in keys.items()}


def _range(text: str) -> tuple[float, float]:
    ends = [number_between(-LARGEST_KW, LARGEST_KW)(end) for end in text.split(":")]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError("gives no range; write it as LOW:HIGH")
    return ends[0], ends[1]


def _window_ms(text: str) -> tuple[int, int]:
    try:
        start, end = map(datetime.fromisoformat, text.split("/"))
        if start.tzinfo and end.tzinfo and start < end:
            return round(1000 * start.timestamp()), round(1000 * end.timestamp())
    except ValueError:
        pass
    form = "2027-01-05T17:00+01:00/2027-01-05T20:00+01:00"
    raise BadInput(inert(f"--window {text} is not a span of time; write it as {form}."))


@envelope.command()
@_site_argument
@_id_argument
@key_option
@yes_option
@plane_option
@json_option
def sign(site: str, envelope_id: str, key_path: Path, yes: bool, plane_path: Path, as_json: bool) -> None:
    """Add your signature to an envelope that needs more."""
    key = Key.load(key_path)
    with opened(plane_path) as plane:
        _sign(plane, plane.envelope(site, envelope_id).grant, key, yes, as_json)


def _sign(plane: "Plane", grant: bytes, key: Key, yes: bool, as_json: bool) -> None:
    confirm_signing(describe_envelope(grant, when), yes=yes, as_json=as_json)
    _echo_state(plane.add_envelope(cosign(grant, key)), as_json)


def _echo_state(view: "EnvelopeView", as_json: bool) -> None:
    if as_json:
        echo_json(plain(view))
    else:
        echo_lines([f"The envelope {view.id} is {view.state}: {view.grounds}"])


@envelope.command("list")
@site_option
@plane_option
@json_option
def list_envelopes(site: str | None, plane_path: Path, as_json: bool) -> None:
    """List the envelopes."""
    with opened(plane_path) as plane:
        views = plane.envelopes(site)
    if as_json:
        echo_json(plain(views))
        return
    rows = [
        (
            each.site,
            each.id,
            "ended" if each.has_ended else each.state,
            when(each.terms.validity.to_ms),
            "; ".join(describe_limits(each.terms.bounds)),
            f"{each.actor}: {each.grounds}",
        )
        for each in views
    ]
    echo_rows(("site", "id", "state", "until", "allows", "last change"), rows, "There are none.")


@envelope.command()
@_site_argument
@_id_argument
@reason_option
@actor_option
@plane_option
@json_option
def suspend(site: str, envelope_id: str, reason: str, actor: str, plane_path: Path, as_json: bool) -> None:
    """Use it no more. Its plans end, and go to a person."""
    with opened(plane_path) as plane:
        plane.suspend_envelope(site, envelope_id, actor=actor, reason=reason)
        _echo_state(plane.envelope(site, envelope_id), as_json)


@envelope.command()
@_site_argument
@_id_argument
@reason_option
@actor_option
@wait_option
@plane_option
@json_option
def revoke(
    site: str, envelope_id: str, reason: str, actor: str, wait_s: float, plane_path: Path, as_json: bool
) -> None:
    """End it at the gateway for good, with every plan that names it."""
    with opened(plane_path) as plane:
        await_receipts(
            plane, [plane.revoke_envelope(site, envelope_id, actor=actor, reason=reason)], wait_s, as_json
        )
