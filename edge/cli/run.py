import gc
from pathlib import Path

import click

from edge.cli.common import site_argument
from edge.daemon.exit_request import ignore_halting_signals
from edge.daemon.logs import log_to_stderr


@click.command()
@site_argument
@click.option("--observe", is_flag=True, help="Run everything, but write to no device.")
def run(site_path: Path, observe: bool) -> None:
    """Run the daemon. SIGTERM or Ctrl-C runs the safe curve, then exits."""
    gc.disable()  # starting makes many objects, and frees few; the daemon turns it on again
    from edge.daemon.gateway import run_daemon
    from edge.site.site import load_site
    from edge.uplink.tls import check_tls_files

    site = load_site(site_path)
    check_tls_files(site.mqtt)
    log_to_stderr()
    ignore_halting_signals()
    run_daemon(site_path.absolute(), site, observe)
