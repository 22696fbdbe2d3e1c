from collections.abc import Iterator
from typing import Any

import click

from edge.cli.common import echo_json, echo_table, json_option

_BUDGET_US = 100
_MOST_LATE_SHARE, _MOST_CORES = 0.01, 0.5
_SITES = {
    "reference": "Reference site",
    "ten_times": "Ten times the size",
    "without_network": "Without a network",
    "daemon": "In the daemon, flooded",
}
_TIMINGS = {
    "pass_us": "step(), passing",
    "correct_us": "step(), correcting",
    "step_us": "step(), correcting",
    "pass_power_grid_model_us": "power-grid-model, passing",
    "power_grid_model_us": "power-grid-model, correcting",
    "correction_us": "the correction alone",
    "daqp_us": "daqp",
    "daqp_warm_us": "daqp, warm-started",
}
_CLIENTS = {
    "daemon": "the daemon",
    "pymodbus_blocking": "pymodbus, blocking",
    "pymodbus_asyncio": "pymodbus, asyncio",
}
_RATIOS = {
    "pass_gain": "power-grid-model over step(), passing",
    "correct_gain": "power-grid-model and daqp over step(), correcting",
    "pass_growth": "ten times the size over the reference, passing",
    "correct_growth": "ten times the size over the reference, correcting",
}


@click.command()
@click.option(
    "--cycles", default=2000, type=click.IntRange(100, 1_000_000), show_default=True, help="Cycles to time."
)
@click.option(
    "--daemon-s",
    default=0.0,
    type=click.FloatRange(0, 800),
    metavar="SECONDS",
    help="Also time step() for this long in a real daemon, on simulated devices, with its uplink flooded.",
)
@click.option(
    "--buses-s",
    default=0.0,
    type=click.FloatRange(0, 800),
    metavar="SECONDS",
    help="Also run a real daemon this long on 64 Modbus TCP devices, and on two, beside bare pymodbus loops.",
)
@json_option
def bench(cycles: int, daemon_s: float, buses_s: float, as_json: bool) -> None:
    """Time step() on 64 devices on a 33-bus feeder, beside power-grid-model and daqp if they are installed.

    Fails if a p99 at that size is over 100 µs, if what was written breaks a voltage limit, or if a peer
    finds another answer. On the buses, it fails at 1 % of cycles late or half a core. A ratio that misses
    its target is only reported.
    """
    from hil.bench.in_daemon import time_in_daemon
    from hil.bench.in_loop import time_in_loop
    from hil.bench.on_buses import time_on_buses
    from hil.processes import RigError

    try:
        result = time_in_loop(cycles)
    except RigError as error:
        raise click.ClickException(str(error)) from error
    faults = []
    for name, measure, duration_s in (
        ("daemon", time_in_daemon, daemon_s),
        ("buses", time_on_buses, buses_s),
    ):
        try:
            result |= {name: measure(duration_s)} if duration_s else {}
        except RigError as error:  # the loop's figures still stand
            faults.append(str(error))
    faults += _faults(result)
    result["ok"] = not faults
    if as_json:
        echo_json(result)
    else:
        _echo(result)
    if faults:
        raise click.ClickException(" ".join(faults))


def _faults(result: dict[str, Any]) -> Iterator[str]:
    from hil.bench.audit import VOLTAGE_TOLERANCE_PU

    for name, title in _SITES.items():
        site = result.get(name, {})
        excess_pu = max(
            site.get(key, {"max": 0})["max"] for key in ("voltage_excess_pu", "pass_voltage_excess_pu")
        )
        if not excess_pu <= VOLTAGE_TOLERANCE_PU:
            yield f"{title}: what was written passed a voltage limit by {excess_pu:.4f} pu."
        steps = [site[key] for key in ("pass_us", "correct_us", "step_us") if key in site]
        if name != "ten_times" and any(timing["p99"] >= _BUDGET_US for timing in steps):
            yield f"{title}: a p99 of step() is over the budget of {_BUDGET_US} µs."
    for site in result.get("buses", {}).values():
        if site["late_cycles"] >= _MOST_LATE_SHARE * site["cycles"]:
            yield f"On {site['devices']} devices, {site['late_cycles']} of {site['cycles']} cycles came late."
        if site["cpu_cores"] >= _MOST_CORES:
            yield f"On {site['devices']} devices, the daemon took {site['cpu_cores']:.2f} of a core."


def _echo(result: dict[str, Any]) -> None:
    click.echo(f"On {result['machine']}. Times are in µs.")
    for name, title in _SITES.items():
        if site := result.get(name):
            rows = [
                (label, *(f"{figure:.1f}" for figure in site[key].values()))
                for key, label in _TIMINGS.items()
                if key in site
            ]
            click.echo()
            echo_table([(title, "p50", "p99", "p99.9", "max"), *rows])
            for note in _notes(site):
                click.echo(f"  {note}")
    for site in result.get("buses", {}).values():
        _echo_buses(site)
    click.echo()
    ratios = [(_RATIOS[name], *_ratio_cells(ratio)) for name, ratio in result["ratios"].items()]
    echo_table([("Ratio of medians", "", "target", ""), *ratios])
    if len(ratios) < len(_RATIOS):
        click.echo("A peer is not installed; the `bench` extra adds both.")


def _echo_buses(site: dict[str, Any]) -> None:
    rows = [
        (f"{_CLIENTS[client]}, to the {label}", *(f"{figure:.0f}" for figure in delays[key].values()))
        for key, label in (("first_cut_us", "first cut"), ("corrected_us", "last cut"))
        for client, delays in site["delays"].items()
    ]
    click.echo()
    echo_table([(f"{site['devices']} devices: from the meter's reply", "p50", "p99", "p99.9", "max"), *rows])
    load = f"{site['reads_per_cycle']} reads and {site['changes_per_cycle']} new setpoints a cycle"
    click.echo(f"  {site['late_cycles']} of {site['cycles']:,} cycles were late, with {load}.")
    click.echo(f"  The daemon and its uplink took {site['cpu_cores']:.2f} of a core.")
    ratio, target, verdict = _ratio_cells(site["delay_ratio"])
    click.echo(f"  To the last cut, the daemon over the quicker bare loop: {ratio}; {target}, {verdict}.")


def _ratio_cells(ratio: dict[str, Any]) -> tuple[str, ...]:
    target = f"at least {ratio['at_least']}" if "at_least" in ratio else f"at most {ratio['at_most']}"
    return f"{ratio['value']:.2f}", target, "met" if ratio["met"] else "MISSED"


def _notes(site: dict[str, Any]) -> Iterator[str]:
    counts = ("devices", "groups", "buses", "switches", "cycles", "quiet_cycles", "late_cycles")
    yield ", ".join(f"{site[key]:,} {key.replace('_', ' ')}" for key in counts if key in site) + "."
    if excess := site.get("voltage_excess_pu"):
        yield f"Corrected, the worst bus is {excess['min']:+.5f} to {excess['max']:+.5f} pu past its limit."
    if batch_us := site.get("power_grid_model_batch_us"):
        agreement = f"it is within {site['power_grid_model_difference_pu']:.0e} pu of the plant"
        yield f"In a batch, power-grid-model takes {batch_us:.1f} µs a case; {agreement}."
    if "daqp_difference" in site:
        yield f"daqp's answers differ from ours by at most {site['daqp_difference']:.0e} of rating."
    if flood := site.get("flood"):
        yield f"The flood was {flood['sent_per_s']:,} messages and {flood['sent_mb_per_s']} MB a second."
        restarts = f"and was restarted {flood['uplink_restarts']} times"
        yield f"Of {flood['sent']:,} sent, the uplink screened out {flood['screened']:,}, {restarts}."
