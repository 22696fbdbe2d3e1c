from pathlib import Path

import click

from edge.cli.common import echo_json, json_option, site_argument
from edge.site.gaps import gaps
from edge.site.reading import BadFile, listed
from edge.site.site import Site, load_site
from edge.uplink.tls import check_tls_files


@click.command()
@site_argument
@json_option
def check(site_path: Path, as_json: bool) -> None:
    """Validate a site file and its profiles."""
    try:
        site = load_site(site_path)
        check_tls_files(site.mqtt)
        warnings = [*gaps(site), *_check_network(site_path, site)]
    except BadFile as error:
        if as_json:
            echo_json({"ok": False, "error": str(error)})
        raise
    if as_json:
        echo_json({"ok": True, "site": site.id, "devices": list(site.devices), "warnings": warnings})
        return
    click.echo(f"{site_path}: the site {site.id} is valid (devices: {listed(list(site.devices))}).")
    for warning in warnings:
        click.echo(f"Warning: {warning}")


def _check_network(site_path: Path, site: Site) -> list[str]:
    if site.network is None:
        return []
    from edge.dry_run.safe_values import UnsafeValues, check_safe_values

    try:
        passed = check_safe_values(site)
    except UnsafeValues as error:
        raise BadFile(f"{site_path}: {error}.") from error
    more = f" (and {len(passed) - 1} more)" if len(passed) > 1 else ""
    return [f"With its typical loads and every device at zero, {clause}{more}." for clause in passed[:1]]
