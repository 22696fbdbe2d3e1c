"""What `stop`, `release`, `tag` and `untag` share: they work with or without a running daemon."""

import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.common import fail_on_error, format_utc, inert
from edge.daemon import admin
from edge.daemon.clock import wall_ms
from edge.daemon.state_dir import InUse, take_lock
from edge.store import latches, tables
from edge.store.database import StoreError
from edge.store.journal import Entry
from edge.store.writer import Writer

_PATIENCE_S = 60.0
_RETRY_S = 0.1

Reply = Mapping[str, Any]


def set_stop(state_dir: Path, stopped: bool) -> bool:
    def save() -> Reply:
        latches.latch_stop(state_dir, stopped)
        return {}

    running, reply = set_latch(state_dir, "stop" if stopped else "release", {}, save)
    fail_on_error(reply)
    return running


def format_tag(tag: Reply) -> str:
    return inert(f"the tag of {format_utc(tag['at_ms'])}: {tag['reason']}")


def set_latch(
    state_dir: Path, command: str, arguments: dict[str, str], save: Callable[[], Reply]
) -> tuple[bool, Reply]:
    """Through the daemon, or else by `save` for its next start. Gives whether one runs, and the reply."""
    deadline_s = time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline_s:  # a daemon that is starting has the lock, but no socket yet
        with suppress(admin.NotRunning):
            return True, admin.ask(state_dir, command, arguments=arguments)
        with suppress(InUse), take_lock(state_dir, _RETRY_S):
            reply = save()
            with suppress(StoreError), closing(Writer(tables.open_store(state_dir))) as writer:
                writer.record(Entry(wall_ms(), command, {**arguments, "saved": True}))
            return False, reply
    raise click.ClickException(f"The daemon on {state_dir} does not answer; end it with SIGTERM.")
