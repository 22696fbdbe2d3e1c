"""What `edge stop` and `edge release` share."""

import time
from contextlib import closing, suppress
from pathlib import Path

import click

from edge.cli.common import fail_on_error
from edge.daemon import admin
from edge.daemon.clock import wall_ms
from edge.daemon.state_dir import InUse, take_lock
from edge.store import latches, tables
from edge.store.database import StoreError
from edge.store.journal import Entry
from edge.store.writer import Writer

_PATIENCE_S = 60.0
_RETRY_S = 0.1


def set_stop(state_dir: Path, stopped: bool) -> bool:
    """Through the daemon, or else on disk for its next start. Returns whether a daemon took it."""
    command, deadline_s = "stop" if stopped else "release", time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:  # a daemon that is starting has the lock, but no socket yet
        with suppress(admin.NotRunning):
            fail_on_error(admin.ask(state_dir, command))
            return True
        with suppress(InUse), take_lock(state_dir, _RETRY_S):
            latches.latch_stop(state_dir, stopped)
            with suppress(StoreError), closing(Writer(tables.open_store(state_dir))) as writer:
                writer.record(Entry(wall_ms(), command, {"saved": True}))
            return False
    raise click.ClickException(f"The daemon on {state_dir} does not answer; end it with SIGTERM.")
