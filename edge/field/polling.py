"""Polling all endpoints side by side, so that the grid meter's reading is the freshest."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from edge.field.endpoint import Endpoint
from edge.field.iec104.endpoint import Iec104Endpoint

_ROUNDS_IN_HAND = 2  # the meter may take that much longer than last time, and still be in time


async def poll_all(endpoints: Sequence[Endpoint | Iec104Endpoint], patience_s: float | None) -> None:
    """The others get a head start on the grid meter's bus: until they have answered, or half the patience."""
    grid = next((each for each in endpoints if isinstance(each, Endpoint) and each.has_grid_meter), None)
    rounds = _start([each for each in endpoints if each is not grid])
    if grid and rounds and patience_s:
        head_start_s = min(patience_s - _ROUNDS_IN_HAND * grid.round_s, patience_s / 2)
        if head_start_s > 0:
            began_s = time.monotonic()
            _, rounds = await asyncio.wait(rounds, timeout=head_start_s)
            patience_s -= min(time.monotonic() - began_s, head_start_s)
    rounds |= _start([grid] if grid else [])
    if rounds and patience_s is not None:
        await asyncio.wait(rounds, timeout=patience_s)
    elif rounds:  # a task that has failed never ends its round
        ends: list[asyncio.Future[Any]] = [asyncio.gather(*rounds), *(each.task for each in endpoints)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        for endpoint in endpoints:
            _check_alive(endpoint)


def _check_alive(endpoint: Endpoint | Iec104Endpoint) -> None:
    if endpoint.task.done():
        raise RuntimeError("A field task has ended.") from endpoint.task.exception()


def _start(endpoints: Sequence[Endpoint | Iec104Endpoint]) -> set[asyncio.Future[None]]:
    """Returns the rounds that are worth waiting for."""
    rounds = set()
    for endpoint in endpoints:
        _check_alive(endpoint)
        round_ = endpoint.poll()
        if not endpoint.is_silent:
            rounds.add(round_)
    return rounds
