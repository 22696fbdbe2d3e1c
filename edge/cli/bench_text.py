"""The figures of `edge bench`, for a person."""

from collections.abc import Iterator
from typing import Any

import click

from edge.cli.common import echo_table

SITES = {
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
_TARGETS = _RATIOS | {
    "reached_per_s": "forgeries that reached the uplink, a second",
    "late_cycles": "late cycles",
    "growth_mb": "growth of memory in the second half, MB",
    "revocation_ms": "the slowest revocation, to the last write, ms",
    "memory_mb": "both processes' proportional set size, MB",
    "core_pct": "per cent of a core",
    "start_ratio": "start to first write, over the imports alone",
    "disk_mb": "written to disk, MB",
    "sent_mb": "sent, MB",
    "sent_with_headers_mb": "sent, with TCP/IP headers, MB",
}
_SPANS = {"whole_run": "whole run", "after_warm_up": "last third"}
_BYTES = {
    "disk": "written to disk",
    "checkpoint": "of that, the closing checkpoints",
    "peer_disk": "written by a bare SQLite logger",
    "log": "the log, not counted",
    "sent": "sent",
    "sent_with_headers": "sent, with TCP/IP headers",
}


def echo_figures(result: dict[str, Any]) -> None:
    click.echo(f"On {result['machine']}. Times are in µs.")
    for name, title in SITES.items():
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
    if "under_flood" in result:
        _echo_under_flood(result["under_flood"])
    for site in result.get("revoking", {}).values():
        _echo_revoking(site)
    if "daily" in result:
        _echo_daily(result["daily"])
    if "advising" in result:
        _echo_advising(result["advising"])
    if run := result.get("footprint"):
        _echo_targets(f"Ten batteries, with the {run['kernel']} kernel", run["targets"])
        click.echo(f"  It starts in {run['start_s']} s, and the imports alone take {run['imports_s']} s.")
    if run := result.get("soak"):
        _echo_targets(f"After {run['cycles']:,} cycles and {run['plans']} plans", run["targets"])
        click.echo(f"  MB at the start, and after each sixth: {', '.join(map(str, run['sizes_mb']))}.")
    _echo_targets("Ratio of medians", result["ratios"])
    if len(result["ratios"]) < len(_RATIOS):
        click.echo("A peer is not installed; the `bench` extra adds both.")


def _echo_advising(run: dict[str, Any]) -> None:
    rows = [
        (
            name,
            *(f"{case['step_us'][rank]:.1f}" for rank in ("p50", "p99")),
            f"{case['late_cycles']} of {case['cycles']}",
            ", ".join(f"{count} {what}" for what, count in case["pieces"].items()),
        )
        for name, case in run["cases"].items()
    ]
    click.echo()
    echo_table([("With a model: step()", "p50", "p99", "late cycles", "advice"), *rows])
    whole_ms, bare_ms = run["cases"]["advising"]["model_advice_ms"], run["bare_inference_ms"]
    click.echo(
        f"  A piece of the model's advice took {whole_ms['p50']} ms, and {whole_ms['max']} ms at most. "
        f"Its inference alone takes {bare_ms['p50']} ms."
    )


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
    ratio, target, verdict = _target_cells(site["delay_ratio"])
    click.echo(f"  To the last cut, the daemon over the quicker bare loop: {ratio}; {target}, {verdict}.")


def _echo_under_flood(run: dict[str, Any]) -> None:
    _echo_targets("Under a flood of forgeries", run["targets"])
    forgeries, revocations = run["forgeries"], run["revocations"]
    fate = f"{forgeries['reached']:,} reached the uplink, and {forgeries['answered']:,} got a receipt"
    click.echo(f"  Of {forgeries['sent']:,} forgeries, {fate}, in {run['cycles']:,} cycles.")
    median = f"the median took {revocations['p50_ms']} ms"
    click.echo(f"  Of {revocations['sent']} revocations, {revocations['lost']} were lost; {median}.")
    for name, process in run["processes"].items():
        sizes = ", ".join(f"{size_mb:.1f}" for size_mb in process["resident_mb"])
        click.echo(
            f"  The {name} process took {process['cpu_cores']:.2f} of a core; by quarters, {sizes} MB."
        )


def _echo_revoking(site: dict[str, Any]) -> None:
    rows = [
        (f"the {client}", *(f"{figure:.0f}" for figure in delays_us.values()))
        for client, delays_us in site["first_write_us"].items()
    ]
    click.echo()
    echo_table([(f"Revoking a plan of {site['batteries']}: to the first write", "p50", "p90", "max"), *rows])
    ratio, target, verdict = _target_cells(site["delay_ratio"])
    click.echo(f"  In {site['trials']} trials each, the daemon over the relay: {ratio}; {target}, {verdict}.")


def _echo_daily(run: dict[str, Any]) -> None:
    spans = [run[key] for key in _SPANS]
    rows = [(label, *(f"{span['mb_a_day'][key]:.2f}" for span in spans)) for key, label in _BYTES.items()]
    rows += [
        (f"payloads of {name}", *(f"{span['topics_mb_a_day'].get(name, 0):.2f}" for span in spans))
        for name in run["whole_run"]["topics_mb_a_day"]
    ]
    click.echo()
    echo_table([(f"{run['devices']} devices, tracking: MB a day", *_SPANS.values()), *rows])
    for label, span in zip(_SPANS.values(), spans, strict=True):
        counts = ", ".join(f"{span[key]:,} {key}" for key in ("cycles", "permits", "corrections", "captures"))
        load = f"{span['setpoints_per_cycle']} new setpoints a cycle"
        click.echo(f"  {label.capitalize()}: {span['duration_s']:.0f} s, {counts}, {load}.")
    _echo_targets(f"The first day, the rest of it as in the {_SPANS[run['scaled_from']]}", run["targets"])


def _echo_targets(title: str, targets: dict[str, Any]) -> None:
    rows = [(_TARGETS[name], *_target_cells(target)) for name, target in targets.items()]
    click.echo()
    echo_table([(title, "", "target", ""), *rows])


def _target_cells(figure: dict[str, Any]) -> tuple[str, ...]:
    bound = next(key for key in ("at_least", "at_most", "under") if key in figure)
    value = f"{figure['value']:.2f}" if isinstance(figure["value"], float) else str(figure["value"])
    return value, f"{bound.replace('_', ' ')} {figure[bound]}", "met" if figure["met"] else "MISSED"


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
