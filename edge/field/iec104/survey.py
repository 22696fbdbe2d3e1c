"""What an RTU reports when it is interrogated, for someone who has yet to write its profiles."""

import time
from dataclasses import dataclass, field

from edge.field.iec104.asdu import EVERY_STATION, INTERROGATION, MONITORING_TYPES, Asdu, Report, interrogation
from edge.field.iec104.link import Link, LinkDown, open_link
from edge.field.iec104.outstation import Exchange
from edge.site.section import Address

_LONGEST_S = 30.0
_MAX_OBJECTS = 100_000
_NEXT_STATION_S = 0.5  # nothing tells how many stations will answer to the global address


class SurveyFailed(Exception):
    """A sentence without its full stop."""


@dataclass
class Survey:
    stations: dict[int, dict[int, Report]] = field(default_factory=dict)  # by common address, then address
    unread_types: set[int] = field(default_factory=set)  # type ids that no profile can name
    is_complete: bool = False


class _Surveyor:
    def __init__(self, common_address: int) -> None:
        self.found = Survey()
        self._request = interrogation(common_address)
        self._exchanges: dict[int, Exchange] = {}
        self._objects = 0

    def take(self, asdu: Asdu) -> None:
        if self._request.common_address not in (asdu.common_address, EVERY_STATION):
            return
        if asdu.type_id == INTERROGATION:
            what = f"the interrogation of common address {asdu.common_address}"
            self._exchanges.setdefault(asdu.common_address, Exchange(self._request, what)).take(asdu)
        elif asdu.is_readable and self._objects < _MAX_OBJECTS:
            self._objects += asdu.object_count
            reports = self.found.stations.setdefault(asdu.common_address, {})
            reports.update((report.address, report) for report in asdu.reports())
        elif not asdu.is_readable and asdu.type_id in MONITORING_TYPES:
            self.found.unread_types.add(asdu.type_id)

    def _all_have_ended(self) -> bool:
        return all(exchange.is_ended or exchange.refusal for exchange in self._exchanges.values())

    async def interrogate(self, link: Link, timeout_s: float) -> None:
        exchanges, is_global = self._exchanges, self._request.common_address == EVERY_STATION
        link.on_data, deadline_s = self.take, time.monotonic() + _LONGEST_S
        link.send(self._request)
        await link.until(lambda: exchanges, timeout_s)
        while await link.until(self._all_have_ended, deadline_s - time.monotonic()) and is_global:
            if not await link.until(lambda: not self._all_have_ended(), _NEXT_STATION_S):
                break
        if not any(exchange.is_confirmed for exchange in exchanges.values()):
            refusals = (exchange.refusal for exchange in exchanges.values() if exchange.refusal)
            complaint = next(refusals, f"the station did not confirm an interrogation within {timeout_s:g} s")
            raise SurveyFailed(f"{complaint}; give its {'own' if is_global else 'right'} common address")
        has_all = self._objects < _MAX_OBJECTS
        self.found.is_complete = has_all and all(exchange.is_ended for exchange in exchanges.values())


async def survey(address: Address, common_address: int | None = None, timeout_s: float = 2.0) -> Survey:
    """One interrogation, to every station if no common address is given. Raises SurveyFailed."""
    surveyor = _Surveyor(common_address or EVERY_STATION)
    try:
        async with open_link(address, timeout_s) as link:
            await surveyor.interrogate(link, timeout_s)
    except LinkDown as error:
        raise SurveyFailed(str(error)) from error
    found = surveyor.found
    found.stations = {station: dict(sorted(each.items())) for station, each in sorted(found.stations.items())}
    return found
