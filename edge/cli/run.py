from pathlib import Path

import click

from edge.cli.common import site_argument
from edge.daemon.exit_request import ignore_halting_signals
from edge.daemon.logs import log_to_stderr
from edge.site.site import load_site
from edge.uplink.tls import check_tls_files


@click.command()
@site_argument
@click.option("--observe", is_flag=True, help="Run everything, but write to no device.")
def run(site_path: Path, observe: bool) -> None:
    """Run the daemon. SIGTERM or Ctrl-C runs the safe curve, then exits."""
    from edge.daemon.gateway import run_daemon

    site = load_site(site_path)
    check_tls_files(site.mqtt)
    log_to_stderr()
    ignore_halting_signals()
    run_daemon(site_path.absolute(), site, observe)
