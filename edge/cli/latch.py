"""What `stop`, `release`, `tag` and `untag` share: they work with or without a running daemon."""

import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from edge.cli.common import fail_on_error, format_utc, inert
from edge.daemon import admin
from edge.daemon.clock import wall_ms
from edge.daemon.state_dir import InUse, gateway_key, take_lock
from edge.site.reading import BadFile
from edge.site.restrictions import UNRESTRICTED
from edge.store import latches, tables
from edge.store.database import StoreError
from edge.store.journal import Entry, Scribe

_PATIENCE_S = 60.0
_RETRY_S = 0.1

Reply = Mapping[str, Any]


def set_stop(state_dir: Path, stopped: bool) -> tuple[bool, Reply]:
    """Gives whether a daemon runs, and the `local_stop` and `restrictions` that are left."""

    def save() -> Reply:
        latches.latch_stop(state_dir, stopped)
        return _saved_hindrances(state_dir)

    running, reply = set_latch(state_dir, "stop" if stopped else "release", {}, save)
    fail_on_error(reply)
    return running, reply


def release_dispatch(state_dir: Path) -> tuple[bool, Reply]:
    """Gives the same as `set_stop`."""

    def save() -> Reply:
        latches.latch_dispatch(state_dir, latches.Standing(UNRESTRICTED, wall_ms()))
        return _saved_hindrances(state_dir)

    running, reply = set_latch(state_dir, "release_dispatch", {}, save)
    fail_on_error(reply)
    return running, reply


def _saved_hindrances(state_dir: Path) -> Reply:
    restrictions = {
        source: standing.as_fields()
        for source, standing in latches.load_restrictions(state_dir).items()
        if standing.restriction != UNRESTRICTED
    }
    return {"local_stop": latches.is_stopped(state_dir), "restrictions": restrictions}


def format_restriction(source: str, restriction: Reply) -> str:
    sizes_kw = {way: restriction[f"max_{way}_kw"] for way in ("export", "import")}
    terms = ["stop"] if restriction["stop"] else []
    terms += [f"{way} at most {size_kw:.10g} kW" for way, size_kw in sizes_kw.items() if size_kw is not None]
    lost = " (its input cannot be read)" if restriction.get("input_lost") else ""
    since = format_utc(restriction["since_ms"])
    return inert(f"{source}, since {since}: {', '.join(terms) or 'none'}{lost}")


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
            _record(state_dir, Entry(wall_ms(), command, {**arguments, "saved": True}))
            return False, reply
    raise click.ClickException(f"The daemon on {state_dir} does not answer; end it with SIGTERM.")


def _record(state_dir: Path, entry: Entry) -> None:
    """The latch holds whether or not the journal can be written."""
    with (
        suppress(StoreError, BadFile, OSError, sqlite3.Error),
        closing(tables.open_store(state_dir)) as database,
        database,
    ):
        Scribe(gateway_key(state_dir)).append(database, [entry])
