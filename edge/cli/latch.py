"""What `stop`, `release`, `tag` and `untag` share: they work with or without a running daemon."""

import time
from collections.abc import Callable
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
    command = "stop" if stopped else "release"
    return set_latch(state_dir, command, {}, lambda: latches.latch_stop(state_dir, stopped))


def set_latch(state_dir: Path, command: str, arguments: dict[str, str], save: Callable[[], None]) -> bool:
    """Through the daemon, or else by `save` for its next start. Returns whether a daemon took it."""
    deadline_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:  # a daemon that is starting has the lock, but no socket yet
        with suppress(admin.NotRunning):
            fail_on_error(admin.ask(state_dir, command, arguments=arguments))
            return True
        with suppress(InUse), take_lock(state_dir, _RETRY_S):
            save()
            with suppress(StoreError), closing(Writer(tables.open_store(state_dir))) as writer:
                writer.record(Entry(wall_ms(), command, {**arguments, "saved": True}))
            return False
    raise click.ClickException(f"The daemon on {state_dir} does not answer; end it with SIGTERM.")
