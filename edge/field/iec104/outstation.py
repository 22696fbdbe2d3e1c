"""One common address on one connection: what it has reported, and what it has been asked."""

import time
from collections.abc import Container
from dataclasses import dataclass

from edge.field.iec104.asdu import END_OF_INITIALIZATION, Asdu, Cause, Report, interrogation, mirrors
from edge.field.iec104.link import Link

_LONGEST_INTERROGATION_S = 30.0
_UNKNOWN: dict[int, str] = {
    Cause.UNKNOWN_TYPE: "it does not know the type",
    Cause.UNKNOWN_CAUSE: "it does not know the cause of transmission",
    Cause.UNKNOWN_COMMON_ADDRESS: "it does not know the common address",
    Cause.UNKNOWN_OBJECT_ADDRESS: "it does not know the object address",
}


class RequestFailed(Exception):
    pass


class Refused(RequestFailed):
    pass


@dataclass
class Exchange:
    """A request that has gone out. A station may confirm it, and yet end it with a refusal."""

    request: Asdu
    what: str
    is_confirmed: bool = False
    is_ended: bool = False
    is_misquoted: bool = False
    refusal: str | None = None

    def take(self, reply: Asdu) -> None:
        confirmation = self.request.cause + 1
        is_ending = reply.cause == Cause.TERMINATION and self.is_confirmed
        if reply.cause in _UNKNOWN:
            self.refusal = f"the station refused {self.what}: {_UNKNOWN[reply.cause]}"
        elif reply.is_negative and (is_ending or reply.cause == confirmation):
            self.refusal = f"the station {'could not finish' if is_ending else 'refused'} {self.what}"
        elif is_ending:
            self.is_ended = True
        elif reply.cause == confirmation:  # perhaps a late one, of an earlier request
            self.is_misquoted = not mirrors(reply, self.request)
            self.is_confirmed |= not self.is_misquoted


class Outstation:
    def __init__(self, link: Link, common_address: int, wanted: Container[int]) -> None:
        self.link, self.common_address = link, common_address
        self.reports: dict[int, tuple[Report, float]] = {}  # each with the time at which it came
        self.fault: str | None = "the station has yet to answer its interrogation"
        self.restarts = 0
        self._wanted = wanted
        self._interrogated: set[int] = set()
        self._exchanges: dict[tuple[int, int], Exchange] = {}

    def take(self, asdu: Asdu) -> None:
        """Raises Malformed."""
        if asdu.is_readable:
            now_s = time.monotonic()
            for report in () if asdu.is_negative else asdu.reports():
                if report.address in self._wanted:
                    self.reports[report.address] = report, now_s
                    if asdu.cause == Cause.INTERROGATED:
                        self._interrogated.add(report.address)
        elif asdu.type_id == END_OF_INITIALIZATION:
            self.restarts += 1
            self.reports.clear()
            self.fault = "the station has restarted, and has yet to answer its interrogation"
        elif exchange := self._exchanges.get((asdu.type_id, asdu.address)):
            exchange.take(asdu)

    async def wait_for_room(self, timeout_s: float) -> None:
        """Raises RequestFailed or LinkDown."""
        if not await self.link.until(lambda: self.link.has_room, timeout_s):
            raise RequestFailed("the station has yet to acknowledge earlier requests")

    def send(self, request: Asdu, what: str) -> Exchange:
        """Straight after `wait_for_room`. Raises LinkDown."""
        self.link.send(request)
        exchange = self._exchanges[request.type_id, request.address] = Exchange(request, what)
        return exchange

    async def confirmation(self, exchange: Exchange, timeout_s: float) -> None:
        """Raises RequestFailed or LinkDown."""
        await self.link.until(lambda: exchange.is_confirmed or exchange.refusal, timeout_s)
        if exchange.refusal:
            raise Refused(exchange.refusal)
        if not exchange.is_confirmed:
            instead = ", but something else at that address" if exchange.is_misquoted else ""
            raise RequestFailed(
                f"the station did not confirm {exchange.what} within {timeout_s:g} s{instead}"
            )

    async def ask(self, request: Asdu, what: str, timeout_s: float) -> Exchange:
        """Raises RequestFailed or LinkDown."""
        await self.wait_for_room(timeout_s)
        exchange = self.send(request, what)
        await self.confirmation(exchange, timeout_s)
        return exchange

    async def interrogate(self, timeout_s: float) -> None:
        """Raises RequestFailed or LinkDown."""
        restarts, started_s = self.restarts, time.monotonic()
        what = f"the interrogation of common address {self.common_address}"
        exchange = await self.ask(interrogation(self.common_address), what, timeout_s)
        await self.link.until(
            lambda: exchange.is_ended or exchange.refusal or self.restarts != restarts,
            _LONGEST_INTERROGATION_S,
        )
        if self.restarts != restarts:
            return
        if exchange.refusal or not exchange.is_ended:
            unfinished = f"the station did not finish {what} within {_LONGEST_INTERROGATION_S:g} s"
            raise RequestFailed(exchange.refusal or unfinished)
        for address in self._interrogated & self.reports.keys():
            if self.reports[address][1] < started_s:  # the station no longer has it
                del self.reports[address]
        self.fault = None
