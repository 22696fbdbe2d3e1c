from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.common import echo_json, inert, json_option, site_argument
from edge.daemon import admin, realtime
from edge.deploy import box, latency, ports
from edge.deploy.findings import Finding
from edge.site.realtime import Realtime
from edge.site.site import Site, load_site


@click.command()
@site_argument
@json_option
def doctor(site_path: Path, as_json: bool) -> None:
    """Examine this box: the build, clock, disk, certificates and ports, and the latency of step().

    Run it as the daemon's user. It writes to no device. The exit status is 1 if anything has failed, such as
    a p99 over 100 µs.
    """
    findings = []
    for finding in _examine(load_site(site_path)):
        findings.append(finding)
        if not as_json:
            click.echo(inert(f"{finding.result:<8} {finding.topic:<13} {finding.detail}"))
    is_sound = all(finding.result != "failed" for finding in findings)
    if as_json:
        echo_json({"ok": is_sound, "findings": [finding._asdict() for finding in findings]})
    click.get_current_context().exit(0 if is_sound else 1)


def _examine(site: Site) -> Iterator[Finding]:
    status: dict[str, Any] = {}
    silence = None
    try:
        with suppress(admin.NotRunning):
            status = admin.ask(site.state_dir, "status")
    except OSError as error:
        silence = Finding("daemon", "failed", str(error))
    yield box.examine_kernel(site, status.get("kernel"))
    yield box.examine_clock(site)
    yield box.examine_disk(site)
    yield from box.examine_certificates(site)
    if silence:  # it may still hold the ports and its core
        yield silence
        return
    yield from ports.ports_as_seen_by(status) if status else ports.examine_ports(site)
    # Beside a daemon it claims nothing, lest it take that one's core.
    with realtime.claimed(Realtime() if status else site.realtime) as refusals:
        for refusal in status.get("realtime_refused", refusals):
            yield Finding("realtime", "warning", refusal)
        if (cycles := status.get("cycles", 0)) >= latency.CYCLES:
            yield latency.judge_latency(status["step_us"], f"in the daemon, which has run {cycles} cycles")
        else:
            yield latency.examine_latency(site)
