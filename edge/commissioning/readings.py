"""The devices' latest readings: from the daemon if one runs, since many devices take only one connection."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, NamedTuple

from edge.daemon import admin
from edge.daemon.state_dir import is_in_use
from edge.field.field import open_field
from edge.site.site import Site

_REFRESH_S = 0.5
_START_PATIENCE_S = 60.0


class Readings(NamedTuple):
    devices: dict[str, Any]  # each one's status, with the details of its `points`
    is_from_daemon: bool

    @property
    def faults(self) -> dict[str, str]:
        return {name: fault for name, device in self.devices.items() if (fault := _fault(device))}


def _fault(device: dict[str, Any]) -> str | None:
    error: str | None = device["read_error"]
    if not error and not 0 <= (soc_pct := device["reading"].get("soc_pct") or 0) <= 100:
        return f"soc_pct is {soc_pct:g}, which the checker takes as no value; check the profile's scale"
    return error


def read_once(site: Site) -> Readings:
    async def first() -> Readings:
        async with aclosing(follow(site)) as stream:
            return await anext(stream)

    return asyncio.run(first())


async def follow(site: Site) -> AsyncGenerator[Readings, None]:
    """It gives way to a daemon that starts, and never takes the devices back: that may be a restart."""
    if not is_in_use(site.state_dir):
        async with open_field(site, observes=True) as field:
            await field.poll(patience_s=None)
            while not is_in_use(site.state_dir):
                drivers = field.drivers.items()
                yield Readings(
                    {name: each.status() | {"points": each.details()} for name, each in drivers}, False
                )
                await asyncio.sleep(_REFRESH_S)
                await field.poll(patience_s=_REFRESH_S)
    while True:
        yield Readings(await _ask_daemon(site), True)
        await asyncio.sleep(_REFRESH_S)


async def _ask_daemon(site: Site) -> dict[str, Any]:
    deadline_s = time.monotonic() + _START_PATIENCE_S
    while True:
        try:
            reply = admin.ask(site.state_dir, "readings")
            break
        except admin.NotRunning:  # one that is starting has the lock, but no socket yet
            if not is_in_use(site.state_dir) or time.monotonic() > deadline_s:
                raise
            await asyncio.sleep(_REFRESH_S)
    if "error" in reply:  # it was started before an upgrade
        status = admin.ask(site.state_dir, "status")
        return dict(status["meters"] | status["devices"] | status["switchgear"])
    return dict(reply["devices"])
