"""The devices behind one host and port, taking turns on one connection.

A request that goes unanswered holds the connection for a whole timeout. So a pass ends at such a request,
and the next starts from the top: meters, the other devices that answer, and last one device that does not.
"""

import asyncio
import time

from edge.field.modbus import ModbusLink
from edge.field.modbus_driver import ModbusDriver
from edge.site.bus import BusAddress


class Endpoint:
    def __init__(self, address: BusAddress, drivers: list[ModbusDriver]) -> None:
        """The drivers are served in the order given."""
        self._drivers = drivers
        self._link = ModbusLink(address)
        self._work = asyncio.Event()
        self._round: asyncio.Future[None] | None = None
        self._is_first_round = True
        self._closed = False
        self.task = asyncio.create_task(self._serve())

    @property
    def is_silent(self) -> bool:
        return all(driver.is_silent for driver in self._drivers)

    def wake(self) -> None:
        self._work.set()

    def poll(self) -> asyncio.Future[None]:
        """Joins the round of reads that is under way, if there is one. The first round tries every device."""
        if self._round is None:
            self._round = asyncio.get_running_loop().create_future()
            self.wake()
        return self._round

    def close(self) -> None:
        self._closed = True  # pymodbus can turn a cancellation into an error of its own
        self.task.cancel()

    async def _serve(self) -> None:
        met_silence = False
        try:
            while not self._closed:
                await self._work.wait()
                self._work.clear()
                round_ = self._round
                met_silence = await self._visit_answering(with_read=round_ is not None or met_silence)
                if round_ is not None:
                    self._round, self._is_first_round = None, False
                    round_.set_result(None)
                # A round that was asked for during a pass of writes goes first.
                if not met_silence and self._round is None:
                    met_silence = await self._try_one_silent()
        finally:
            self._link.close()

    async def _visit_answering(self, with_read: bool) -> bool:
        """Returns whether one has fallen silent."""
        answering = [driver for driver in self._drivers if not driver.is_silent]
        for driver in answering:
            await driver.visit(self._link, with_read)
            if self._closed or (driver.is_silent and not self._is_first_round):
                return True
        return any(driver.is_silent for driver in answering)

    async def _try_one_silent(self) -> bool:
        """Returns whether one was tried in vain."""
        silent = [driver for driver in self._drivers if driver.is_silent]
        longest_due = min(silent, key=lambda driver: driver.rests_until_s, default=None)
        if longest_due is None or time.monotonic() < longest_due.rests_until_s:
            return False
        await longest_due.visit(self._link, with_read=True)
        return longest_due.is_silent
