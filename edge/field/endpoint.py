"""The devices on one connection or serial port, taking turns.

    the grid meter ── writes, shortest watchdog first ── the other reads ── one device that has been silent

A keep-alive that falls due cuts in anywhere. A request that goes unanswered holds the bus for a whole
timeout, so the pass ends there and the next starts from the top, with every meter ahead of the writes.
"""

import asyncio
import math
import time
from collections import deque

from edge.field.driver import Driver
from edge.field.modbus import ModbusLink
from edge.field.modbus_driver import ModbusDriver
from edge.site.bus import BusAddress

_FREE_TIME_PER_VAIN_TRY = 3  # so dead devices take a quarter of a bus's time


class _FellSilent(Exception):
    pass


class Endpoint:
    def __init__(self, address: BusAddress, drivers: list[ModbusDriver], grid_meter: Driver | None) -> None:
        """The drivers are read in the order given, after the grid meter if it is among them."""
        self._link = ModbusLink(address, max(driver.device.min_gap_s for driver in drivers))
        self._drivers = drivers
        self._grid_meter = next((driver for driver in drivers if driver is grid_meter), None)
        self._others = [driver for driver in drivers if driver is not grid_meter]
        self._writable = sorted(
            (driver for driver in drivers if driver.device.takes_setpoint or driver.device.is_switchgear),
            key=lambda driver: driver.device.reverts_after_s,
        )
        self.round_s = math.inf  # how long the last round of reads took
        self._round_began_s = 0.0
        self._work = asyncio.Event()
        self._is_polled = self._is_woken = False  # since the pass began
        self._round: asyncio.Future[None] | None = None
        self._unread: deque[ModbusDriver] = deque()  # in this round
        self._overdue: deque[ModbusDriver] = deque()  # meters that have waited out a timeout
        self._may_cut_in: list[ModbusDriver] = []  # once for each wake, or a refused write would hog the bus
        self._lost_one_reply: set[ModbusDriver] = set()
        self._tries_resume_s = -math.inf
        self.task = asyncio.create_task(self._serve())

    @property
    def is_silent(self) -> bool:
        return all(driver.is_silent for driver in self._drivers)

    @property
    def has_grid_meter(self) -> bool:
        return self._grid_meter is not None

    def wake(self) -> None:
        """For when there may be something to write."""
        self._is_woken, self._may_cut_in = True, self._writable.copy()
        self._work.set()

    def poll(self) -> asyncio.Future[None]:
        """Joins the round of reads that is under way, if there is one. The grid meter is read anew."""
        if self._round is None:
            self._round, self._round_began_s = asyncio.get_running_loop().create_future(), time.monotonic()
            self._unread.extend(self._others)
        self._is_polled = True
        self._work.set()
        return self._round

    def close(self) -> None:
        self.task.cancel()

    async def _serve(self) -> None:
        follows_writes = False
        try:
            while await self._work.wait():
                self._work.clear()
                has_writes, round_ = self._is_woken, self._round
                try:
                    await self._make_pass()
                    if self._unread or self._round is not round_:
                        continue
                    if round_:
                        round_.set_result(None)
                        self._round, self.round_s = None, time.monotonic() - self._round_began_s
                    # A try waits for the writes that these readings lead to, unless cycles bring none.
                    if (has_writes or not follows_writes) and (silent := self._next_to_try()):
                        await self._try(silent)
                    follows_writes = has_writes
                except _FellSilent:
                    self._start_over()
        finally:
            self._link.close()

    def _start_over(self) -> None:
        self.poll()
        self.wake()
        self._overdue = deque(driver for driver in self._others if driver.device.kind == "meter")
        self._unread = deque(driver for driver in self._others if driver.device.kind != "meter")

    async def _make_pass(self) -> None:
        """It breaks off for a new cycle, but only once the reads have had as long as what went before."""
        began_s, is_polled, is_woken = time.monotonic(), self._is_polled, self._is_woken
        self._is_polled = self._is_woken = False
        has_reads = bool(self._unread)  # a round that is asked for later begins with the meter
        if is_polled and self._grid_meter:
            await self._visit(self._grid_meter, with_read=True)
        while self._overdue:
            await self._keep_alive()
            await self._visit(self._overdue.popleft(), with_read=True)
        if is_woken:
            self._may_cut_in.clear()
            for driver in self._writable:
                await self._keep_alive()
                await self._visit(driver, with_read=False)
        now_s = time.monotonic()
        reads_until_s = now_s + (now_s - began_s)
        while has_reads and self._unread:
            await self._keep_alive()
            await self._visit(self._unread.popleft(), with_read=True)
            if self._work.is_set() and time.monotonic() >= reads_until_s:
                return

    async def _keep_alive(self) -> None:
        for driver in self._may_cut_in.copy():
            if time.monotonic() >= driver.keep_alive_due_s:
                self._may_cut_in.remove(driver)
                await self._visit(driver, with_read=False)

    async def _visit(self, driver: ModbusDriver, with_read: bool) -> None:
        if driver.is_silent:
            return
        await self._link.wait_out_gap()
        await driver.visit(self._link, with_read)
        if driver.is_silent:
            self._lost_one_reply.add(driver)
            raise _FellSilent

    def _next_to_try(self) -> ModbusDriver | None:
        """The grid meter, and a device that has lost only one reply, are not held back by the others."""
        if not (silent := [driver for driver in self._drivers if driver.is_silent]):
            return None
        now_s = time.monotonic()
        due = [driver for driver in silent if now_s >= driver.rests_until_s]
        if now_s < self._tries_resume_s and len(silent) < len(self._drivers):
            due = [driver for driver in due if driver is self._grid_meter or driver in self._lost_one_reply]
        return min(due, key=lambda driver: driver.rests_until_s, default=None)

    async def _try(self, driver: ModbusDriver) -> None:
        await self._keep_alive()
        self._lost_one_reply.discard(driver)
        await self._link.wait_out_gap()
        began_s = time.monotonic()
        await driver.visit(self._link, with_read=True)
        if driver.is_silent:
            now_s = time.monotonic()
            self._tries_resume_s = now_s + _FREE_TIME_PER_VAIN_TRY * (now_s - began_s)
            raise _FellSilent
