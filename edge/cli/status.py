from pathlib import Path
from typing import Any

import click

from edge.cli.common import (
    echo_json,
    echo_table,
    format_reading,
    format_utc,
    inert,
    json_option,
    site_argument,
)
from edge.cli.latch import format_restriction
from edge.daemon import admin
from edge.site.site import state_dir_of

_MAIN_POINTS = ("p_kw", "q_kvar", "soc_pct")
_POINTS_IN_A_ROW = 4


@click.command()
@site_argument
@json_option
def status(site_path: Path, as_json: bool) -> None:
    """Ask the running daemon what it is doing."""
    reply = admin.ask(state_dir_of(site_path), "status")
    if as_json:
        echo_json(reply)
        return
    link, step_us = reply["link"], reply["step_us"]
    click.echo(f"Site {reply['site']}: {reply['mode']}")
    if reply.get("observing"):
        click.echo("Observing: no setpoint below is written")
    click.echo("Link: up" if link["connected"] else f"Link: down ({inert(link['error'] or 'connecting')})")
    if console := reply.get("console"):
        click.echo(f"Console: {console['url'] or inert(console['error'] or 'starting')}")
    _echo_restrictions(reply)
    if not reply["clock_trusted"]:
        click.echo("Clock: untrusted, until the system clock or the plane gives a time that can be believed")
    if reply["store_error"]:
        click.echo(f"Store: cannot be written ({reply['store_error']})")
    _echo_record_keeping(reply)
    for finding in reply["unmet_limits"]:
        click.echo(f"Cannot be met: {finding['detail']}")
    for plan in reply["plans"]:
        click.echo(
            f"Plan {plan['proposal_id']!r}: approved by {', '.join(plan['approvers'])}, "
            f"live until {format_utc(plan['expires_at_ms'])}, held until {format_utc(plan['hold_until_ms'])}"
        )
    if advisors := reply.get("advisors"):
        _echo_advisors(advisors)
    if reply["network"]:
        _echo_network(reply["network"])
    _echo_sequences(reply["sequences"])
    for name, tag in reply["tags"].items():
        click.echo(inert(f"Tag on {name}, since {format_utc(tag['at_ms'])}: {tag['reason']}"))
    click.echo(f"step(): {', '.join(f'{rank} {us} µs' for rank, us in step_us.items()).replace('_', '.')}\n")
    devices = reply["meters"] | reply["devices"]
    echo_table([("device", "mode", "setpoint", "reading", "notes"), *map(_row, devices, devices.values())])
    if gear := reply["switchgear"]:
        click.echo()
        rows = (_switch_row(name, switch, name in reply["tags"]) for name, switch in gear.items())
        echo_table([("switchgear", "kind", "position", "today", "notes"), *rows])


def _echo_restrictions(reply: dict[str, Any]) -> None:
    """Until it is restarted, the daemon may be of a version that sends none of these fields."""
    if dispatch := reply.get("dispatch"):
        up, down = (
            f"listening, {dispatch['connections']} connected",
            f"down ({dispatch['error'] or 'starting'})",
        )
        click.echo(f"Dispatch: {up if dispatch['listening'] else down}")
    if reply.get("local_stop"):
        click.echo("Stopped locally, until `edge release`")
    for source, restriction in reply.get("restrictions", {}).items():
        click.echo(f"Restriction by {format_restriction(source, restriction)}")


def _echo_record_keeping(reply: dict[str, Any]) -> None:
    if loss := reply.get("store_lost"):
        since = "until now" if loss["at_ms"] is None else f"before {format_utc(loss['at_ms'])}"
        click.echo(inert(f"Store: {loss['detail']}. Proposals and grants made {since} are refused"))
    if problem := reply.get("captures", {}).get("error"):
        click.echo(inert(f"Captures: not being saved ({problem})"))
    if queues := reply.get("queue"):
        figures = (
            f"{name} {queue['waiting']}"
            + "".join(f" ({queue[fate]} {fate})" for fate in ("thinned", "dropped") if queue[fate])
            for name, queue in queues.items()
        )
        click.echo(f"Waiting for the plane: {', '.join(figures)}")
    if versions := [f"{name} {number}" for name, number in reply.get("versions", {}).items() if number]:
        click.echo(f"Versions from the root keys: {', '.join(versions).replace('_', ' ')}")
    if room := reply.get("room"):
        click.echo(f"Room to move: {room['up_kw']:g} kW up, {room['down_kw']:g} kW down")


def _echo_advisors(advisors: dict[str, Any]) -> None:
    lines = [f"Advisors: {advisors['error']}"] if "error" in advisors else []
    if (days := advisors.get("history_days")) is not None:
        lines.append(f"History: {days:g} of the last 56 days")
    for piece in advisors["advice"]:
        source = f"{piece['strategy']} by {piece['backend']} {piece['version']}"
        lines.append(f"Advice for {source}: {piece['output']['explanation']}")
    for name, backend in advisors.get("backends", {}).items():
        if not backend["healthy"]:
            lines.append(
                f"Back end {name} is {'resting' if backend['resting'] else 'out'}: {backend['detail']}"
            )
    for model in advisors.get("models", ()):
        errors = (
            f"{name} {kw['model']:.3g} kW off, the rules {kw['rules']:.3g}"
            for name, kw in model.get("errors_kw", {}).items()
        )
        facts = "; ".join([model["state"].replace("_", " "), *errors])
        lines.append(f"Model {model['version']}: {facts}. {model.get('detail', '')}".rstrip())
    for line in lines:
        click.echo(inert(line))


def _echo_network(network: dict[str, Any]) -> None:
    facts = []
    if voltages_pu := network["voltages_pu"].values():
        facts.append(f"{min(voltages_pu):.3f} to {max(voltages_pu):.3f} pu")
    if loadings_pct := network["loadings_pct"]:
        branch = max(loadings_pct, key=loadings_pct.get)
        facts.append(f"most loaded is {branch}, at {loadings_pct[branch]:g} %")
    if network["dead_buses"]:
        facts.append(f"dead: {', '.join(network['dead_buses'])}")
    if network["looped"]:
        facts.append("a loop is closed")
    if network["unknown_position"]:
        facts.append(f"the position of {network['unknown_position']} is lost")
    click.echo(inert(f"Network: {'; '.join(facts) or 'no flow'}"))
    for name, heat in network["transformers"].items():
        if heat:
            click.echo(
                f"Transformer {name}: hot spot {heat['hot_spot_c']:g} °C, top oil {heat['top_oil_c']:g} °C, "
                f"load {heat['load_pct']:g} % of the {heat['allowed_load_pct']:g} % allowed"
            )


def _echo_sequences(sequences: list[dict[str, Any]]) -> None:
    """The last to have ended, and those still open."""
    ended = [sequence for sequence in sequences if sequence["state"] in ("done", "halted")]
    for sequence in sequences[max(len(ended) - 1, 0) :]:
        line = "Sequence {proposal_id!r}: {state}, {steps_done} of {step_count} steps done".format(**sequence)
        if "detail" in sequence:
            why = sequence.get("rule", sequence["cause"]).replace("_", " ")
            line += f". At {sequence['target']}, {why}: {sequence['detail']}"
        click.echo(inert(line))


def _switch_row(name: str, switch: dict[str, Any], is_tagged: bool) -> tuple[str, ...]:
    notes = [
        "tagged" if is_tagged else None,
        switch["reading"].get("local") and "local mode",
        switch["read_error"],
    ]
    kind = switch["kind"].replace("_", " ")
    return name, kind, switch["position"], str(switch["operations_today"]), "; ".join(filter(None, notes))


def _main_points(reading: dict[str, float | None]) -> dict[str, float | None]:
    """`edge read` has them all."""
    names = sorted(reading, key=lambda name: name not in _MAIN_POINTS)[:_POINTS_IN_A_ROW]
    return {name: value for name, value in reading.items() if name in names}


def _row(name: str, device: dict[str, Any]) -> tuple[str, ...]:
    notes = [device.get("cause", "").replace("_", " "), device["read_error"], device["write_error"]]
    notes += [
        f"{device[key]['action']}: {device[key]['detail']}"
        for key in ("fallback", "verdict")
        if key in device
    ]
    notes.append(None if device.get("following", True) else "not following")
    setpoint = f"{device['setpoint_kw']:g} kW" if "mode" in device else ""
    return (
        name,
        device.get("mode", ""),
        setpoint,
        format_reading(_main_points(device["reading"])),
        "; ".join(filter(None, notes)),
    )
