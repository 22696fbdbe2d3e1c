"""The devices behind one RTU's host and port, on one connection.

    connect ── let the backlog pass ── for each common address: interrogate, and send commands one at a time

The RTU sends what changes by itself, so a poll only copies what has come, and waits for nothing.
"""

import asyncio

from edge.field.iec104.asdu import Asdu
from edge.field.iec104.driver import Iec104Driver
from edge.field.iec104.link import Link, LinkDown, open_link
from edge.field.iec104.outstation import Outstation, RequestFailed
from edge.site.section import Address

_RECONNECT_AFTER_S = 1.0
_INTERROGATE_EVERY_S = 60.0  # a link can be alive while what is behind it has hung
_INTERROGATE_AGAIN_S = 2.0
_LONGEST_FIRST_ROUND_S = 10.0
_LONGEST_QUIET_S = 1.0
_TESTS_PER_STALE_TIME = 4


class Iec104Endpoint:
    def __init__(self, address: Address, drivers: list[Iec104Driver]) -> None:
        self._address, self._drivers = address, drivers
        self._timeout_s = max(driver.device.timeout_s for driver in drivers)
        self._link: Link | None = None
        self._stations: dict[int, Outstation] = {}
        self._unheard = {driver.device.unit for driver in drivers}
        loop = asyncio.get_running_loop()
        self._first_round: asyncio.Future[None] = loop.create_future()
        self._first_round_timer = loop.call_later(_LONGEST_FIRST_ROUND_S, self._end_first_round)
        self._lose(f"{address} has yet to answer")
        self.task = asyncio.create_task(self._serve())

    @property
    def is_silent(self) -> bool:
        """Whether there is no round of reads to wait for."""
        return self._first_round.done()

    def wake(self) -> None:
        if self._link:
            self._link.stir()

    def poll(self) -> asyncio.Future[None]:
        """Only the first round is waited for: it ends when each station has been interrogated once."""
        self._read()
        return self._first_round

    def close(self) -> None:
        self._first_round_timer.cancel()
        self.task.cancel()

    def _read(self) -> None:
        for driver in self._drivers if self._stations else ():
            driver.read(self._stations[driver.device.unit])

    def _lose(self, fault: str) -> None:
        self._link, self._stations = None, {}
        for driver in self._drivers:
            driver.lose(fault)

    def _end_first_round(self) -> None:
        if not self._first_round.done():
            self._read()
            self._first_round.set_result(None)

    async def _serve(self) -> None:
        while True:
            try:
                async with open_link(self._address, self._timeout_s) as link:
                    await self._serve_link(link)
            except LinkDown as error:
                self._lose(str(error))
            for driver in self._drivers:
                driver.failed_requests += 1
            self._end_first_round()
            await asyncio.sleep(_RECONNECT_AFTER_S)

    async def _serve_link(self, link: Link) -> None:
        stale_times_s = [driver.device.stale_after_s for driver in self._drivers]
        quiet_s = min(min(stale_times_s) / _TESTS_PER_STALE_TIME, _LONGEST_QUIET_S)
        self._link, link.on_data = link, self._route
        jobs = [link.watch(quiet_s, patience_s=max(stale_times_s))]
        for unit in sorted({driver.device.unit for driver in self._drivers}):
            drivers = [driver for driver in self._drivers if driver.device.unit == unit]
            wanted = {address for driver in drivers for address in driver.addresses}
            station = self._stations[unit] = Outstation(link, unit, wanted)
            jobs += [self._keep_interrogating(station, drivers), _keep_commanding(station, drivers)]
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            # Not `gather`: it forgets a cancellation that comes together with a job's error.
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            ended.pop().result()
        finally:
            for task in tasks:
                task.cancel()

    def _route(self, asdu: Asdu) -> None:
        if station := self._stations.get(asdu.common_address):
            station.take(asdu)

    async def _keep_interrogating(self, station: Outstation, drivers: list[Iec104Driver]) -> None:
        has_failed = False
        while True:
            restarts = station.restarts
            try:
                await station.interrogate(self._timeout_s)
                has_failed = False
            except RequestFailed as error:
                if has_failed or station.fault:  # a station may be busy once
                    station.fault = str(error)
                has_failed = True
                for driver in drivers:
                    driver.failed_requests += 1
            if station.restarts == restarts:
                self._unheard.discard(station.common_address)
            if not self._unheard:
                self._end_first_round()
            await _until_restart(
                station, restarts, _INTERROGATE_AGAIN_S if has_failed else _INTERROGATE_EVERY_S
            )


async def _until_restart(station: Outstation, restarts: int, timeout_s: float) -> None:
    await station.link.until(lambda: station.restarts != restarts, timeout_s)


async def _keep_commanding(station: Outstation, drivers: list[Iec104Driver]) -> None:
    """Many stations hold only one selection. A switch goes first, and setpoints take turns."""
    turns, restarts = list(drivers), None
    while True:
        await station.link.until(lambda: any(each.has_operation or each.has_setpoint for each in turns), None)
        if fault := station.link.fault:
            raise LinkDown(fault)
        if restarts != station.restarts:
            restarts = station.restarts
            for driver in drivers:
                driver.doubt_setpoints()
        if switch := next((each for each in turns if each.has_operation), None):
            await switch.operate(station)
        elif due := next((each for each in turns if each.has_setpoint), None):
            turns.remove(due)
            turns.append(due)
            await due.set(station)
