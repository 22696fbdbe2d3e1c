import time
from contextlib import suppress
from pathlib import Path

import click

from edge.cli.common import echo_json, fail_on_error, json_option, site_argument
from edge.daemon import admin
from edge.site.site import load_site
from edge.uplink.tls import check_tls_files

_PREFLIGHT_PATIENCE_S = 630.0
_HANDOVER_PATIENCE_S = 10.0


@click.command()
@site_argument
@json_option
def restart(site_path: Path, as_json: bool) -> None:
    """Take up new code or a changed site file, holding the setpoints.

    If the new daemon has not taken over within restart_hold_s, the devices follow their safe curves.
    """
    site = load_site(site_path)
    check_tls_files(site.mqtt)
    before = admin.ask(site.state_dir, "restart", _PREFLIGHT_PATIENCE_S)
    fail_on_error(before)
    deadline_s = time.monotonic() + before["within_s"] + _HANDOVER_PATIENCE_S
    while time.monotonic() < deadline_s:
        with suppress(admin.NotRunning, TimeoutError):
            if (after := admin.ask(site.state_dir, "status")).get("started_s") != before.get("started_s"):
                break
        time.sleep(0.1)
    else:
        raise click.ClickException("The daemon did not come back; see its log.")
    if as_json:
        echo_json({"run": after["run"], "mode": after["mode"]})
    else:
        click.echo(f"Restarted: the site is in {after['mode']}.")
