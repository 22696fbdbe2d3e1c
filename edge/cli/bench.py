from collections.abc import Callable, Iterator
from typing import Any

import click

from edge.cli.bench_text import SITES, echo_figures
from edge.cli.common import echo_json, json_option

_BUDGET_US = 100
_MOST_LATE_SHARE, _MOST_CORES = 0.01, 0.5


def _duration_option(name: str, longest_s: float, text: str) -> Callable[[Any], Any]:
    return click.option(name, default=0.0, type=click.FloatRange(0, longest_s), metavar="SECONDS", help=text)


@click.command()
@click.option(
    "--cycles", default=2000, type=click.IntRange(100, 1_000_000), show_default=True, help="Cycles to time."
)
@_duration_option(
    "--daemon-s",
    800,
    "Also time step() for this long in a real daemon, on simulated devices, with its uplink flooded.",
)
@_duration_option(
    "--buses-s",
    800,
    "Also run a real daemon this long on 64 Modbus TCP devices, and on two, beside bare pymodbus loops.",
)
@_duration_option(
    "--flood-s",
    3600,
    "Also flood a real daemon this long with 2,000 forgeries a second, and revoke its plans.",
)
@_duration_option(
    "--revoke-s", 3600, "Also time revocations this long on one battery, and on ten, beside a bare relay."
)
@_duration_option(
    "--daily-s", 43_200, "Also count this long what a ten-device site writes and sends. Give it 900 or more."
)
@_duration_option(
    "--advice-s",
    800,
    "Also time a real daemon this long with a model, and with each way that one goes wrong.",
)
@_duration_option(
    "--footprint-s",
    800,
    "Also measure this long a ten-device site's memory and processor, and time its start.",
)
@_duration_option("--soak-s", 43_200, "Also watch its memory this long, at ten times the pace.")
@json_option
def bench(
    cycles: int,
    daemon_s: float,
    buses_s: float,
    flood_s: float,
    revoke_s: float,
    daily_s: float,
    advice_s: float,
    footprint_s: float,
    soak_s: float,
    as_json: bool,
) -> None:
    """Time step() on 64 devices on a 33-bus feeder, beside power-grid-model and daqp if they are installed.

    Fails if a p99 at that size is over 100 µs, if what was written breaks a voltage limit, or if a peer
    finds another answer. On the buses, it fails at 1 % of cycles late or half a core. Any other target that
    is missed is only reported.
    """
    from hil.bench.daily_bytes import count_daily_bytes
    from hil.bench.footprint import measure_footprint, soak
    from hil.bench.in_daemon import time_in_daemon
    from hil.bench.in_loop import time_in_loop
    from hil.bench.on_buses import time_on_buses
    from hil.bench.revoking import time_revoking
    from hil.bench.under_flood import time_under_flood
    from hil.processes import RigError

    try:
        result = time_in_loop(cycles)
    except RigError as error:
        raise click.ClickException(str(error)) from error
    faults = []
    for name, measure, duration_s in (
        ("daemon", time_in_daemon, daemon_s),
        ("buses", time_on_buses, buses_s),
        ("under_flood", time_under_flood, flood_s),
        ("revoking", time_revoking, revoke_s),
        ("daily", count_daily_bytes, daily_s),
        ("advising", _time_advising, advice_s),
        ("footprint", measure_footprint, footprint_s),
        ("soak", soak, soak_s),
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
        echo_figures(result)
    if faults:
        raise click.ClickException(" ".join(faults))


def _time_advising(duration_s: float) -> dict[str, Any]:
    from edge.cli.model.source import naming_the_extra

    with naming_the_extra():
        from hil.bench.advising import time_advising
    return time_advising(duration_s)


def _faults(result: dict[str, Any]) -> Iterator[str]:
    from hil.bench.audit import VOLTAGE_TOLERANCE_PU

    for name, title in SITES.items():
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
    for name, case in result.get("advising", {}).get("cases", {}).items():
        if case["excess_kw"]:
            yield f"With a model in the case {name}, a setpoint passed a limit by {case['excess_kw']:g} kW."
