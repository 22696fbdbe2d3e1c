import gc
import logging
import os
import sys
from pathlib import Path

import click

from edge.cli.common import BadInput, site_argument
from edge.daemon.exit_request import ignore_halting_signals
from edge.daemon.logs import FORMAT_VARIABLE, FORMATS, log_to_stderr
from edge.daemon.state_dir import InUse
from edge.site.reading import BadFile
from edge.store.database import StoreError

log = logging.getLogger(__name__)


@click.command()
@site_argument
@click.option("--observe", is_flag=True, help="Run everything, but write to no device.")
@click.option(
    "--log-format",
    type=click.Choice(FORMATS),
    default="text",
    envvar=FORMAT_VARIABLE,
    show_default=True,
    show_envvar=True,
    help="Lines of text, or one JSON object a line.",
)
def run(site_path: Path, observe: bool, log_format: str) -> None:
    """Run the daemon. SIGTERM or Ctrl-C runs the safe curve, then exits."""
    try:
        _run(site_path, observe, log_format)
    except Exception as error:
        if log_format == "text":
            raise
        log.critical("%s", error, exc_info=not isinstance(error, BadFile | InUse | StoreError))
        sys.exit(BadInput.exit_code if isinstance(error, BadFile) else 1)


def _run(site_path: Path, observe: bool, log_format: str) -> None:
    os.environ[FORMAT_VARIABLE] = log_format
    log_to_stderr()
    gc.disable()  # starting makes many objects, and frees few; the daemon turns it on again
    from edge.daemon.lifetime import run_daemon
    from edge.site.site import load_site
    from edge.uplink.tls import check_tls_files

    site = load_site(site_path)
    check_tls_files(site.mqtt)
    ignore_halting_signals()
    run_daemon(site_path.absolute(), site, observe)
