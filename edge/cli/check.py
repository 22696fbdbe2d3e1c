from pathlib import Path

import click

from edge.cli.common import echo_json, json_option, site_argument
from edge.site.reading import BadFile
from edge.site.site import load_site
from edge.uplink.tls import check_tls_files


@click.command()
@site_argument
@json_option
def check(site_path: Path, as_json: bool) -> None:
    """Validate a site file and its profiles."""
    try:
        site = load_site(site_path)
        check_tls_files(site.mqtt)
    except BadFile as error:
        if as_json:
            echo_json({"ok": False, "error": str(error)})
        raise
    warnings = []
    if names := ", ".join(site.controlled):
        warnings.append(
            f"No reversion timer is armed on {names}: if the gateway dies, the last setpoint stays."
        )
    if site.mqtt.allow_plaintext and not site.mqtt.uses_tls:
        warnings.append("MQTT is not encrypted: orders cannot be forged, but others can read them.")
    if not site.clock.has_rtc:
        warnings.append(
            "With has_rtc = false, the site stays SAFE after a start until NTP has set the clock."
        )
    if as_json:
        echo_json({"ok": True, "site": site.id, "devices": list(site.devices), "warnings": warnings})
        return
    click.echo(f"{site_path}: the site {site.id} is valid (devices: {', '.join(site.devices)}).")
    for warning in warnings:
        click.echo(f"Warning: {warning}")
