"""A contract's device on a real socket, and the gateway's driver at the other end."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from edge.field import driver, gauges, modbus_driver, outputs, readback, steering
from edge.field.driver import Command, Operation
from edge.field.modbus_driver import ModbusDriver
from edge.site.device import Device
from tests.field.buses import link_to
from tests.field.server import open_server
from tests.field.support import PATIENT_S
from tests.profiles.contract import FOLDER

_TABLES = {3: "holding", 4: "input"}
_JUNK = 0x5A5A
_NO_SUCH_REGISTER = 2


class StandIn:
    """It has only the registers that its contract lists. A read of others is refused, or else gives junk."""

    def __init__(self, contract, changes, reads_gaps):
        self._contract, self._reads_gaps = contract, reads_gaps
        self._words = {}
        for registers in (contract, *changes):
            for table in _TABLES.values():
                for place, words in getattr(registers, table).items():
                    address, _, unit = place.partition(" on ")
                    start = int(address, 0)
                    for at, word in enumerate(words.split()):
                        self._words[table, int(unit or contract.unit), start + at] = int(word, 16)

    def answer(self, request):
        addresses = range(request.address, request.address + request.count)
        if request.written:
            for address, word in zip(addresses, request.written, strict=True):
                kept = _JUNK if address in self._contract.write_only else word
                self._words["holding", request.unit, address] = kept
            return None  # the server echoes it
        keys = [(_TABLES[request.function], request.unit, address) for address in addresses]
        if not self._reads_gaps and not self._words.keys() >= set(keys):
            return request.exception(_NO_SUCH_REGISTER)
        hidden = self._contract.read_alone if request.count > 1 else ()
        return request.registers(
            *(_JUNK if key[2] in hidden else self._words.get(key, _JUNK) for key in keys)
        )


class Gateway:
    """Its clock moves only when told, so what is written does not depend on the machine's speed."""

    def __init__(self, device, server, link, unit):
        self.now_s = 0.0
        self.driver = ModbusDriver(device, {})
        self.requests = server.requests
        self._link, self._unit = link, unit

    async def read(self, after_s=0.1):
        self.now_s += after_s
        await self.driver.visit(self._link, with_read=True)
        return self.driver.values

    async def take(self, step):
        """Returns the writes that reached the device."""
        first = len(self.requests)
        await self.read(step.after_s)
        if step.closes is None:
            self.driver.command(Command(step.p_kw, step.q_kvar, lambda: None))
        else:
            self.driver.offer(Operation(step.closes, self.now_s + 1))
        return await self._writes_since(first)

    async def part(self, hands_back):
        self.driver.part(hands_back)
        return await self._writes_since(len(self.requests))

    async def _writes_since(self, first):
        await self.driver.visit(self._link, with_read=False)
        return [self._as_text(request) for request in self.requests[first:] if request.written]

    def _as_text(self, request):
        where = "" if request.unit == self._unit else f" on {request.unit}"
        words = " ".join(f"{word:04X}" for word in request.written)
        return f"FC{request.function} {request.address}{where} = {words}"


@asynccontextmanager
async def gateway_to(name, contract, *changes, reads_gaps=False):
    """The unit is left to the profile's default, so that the contract checks that too."""
    async with open_server() as server:
        server.misbehave = StandIn(contract, changes, reads_gaps).answer
        keys = {"profile": name, "url": server.url, "timeout_s": PATIENT_S, **contract.device}
        device = Device.model_validate(keys, context={"folder": FOLDER})
        with link_to(server.url) as link, pytest.MonkeyPatch.context() as patch:
            gateway = Gateway(device, server, link, contract.unit)
            for module in (driver, gauges, modbus_driver, outputs, readback, steering):
                patch.setattr(module, "time", SimpleNamespace(monotonic=lambda: gateway.now_s))
            yield gateway
