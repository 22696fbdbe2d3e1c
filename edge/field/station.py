"""One device on a Modbus link."""

from collections.abc import Awaitable
from dataclasses import dataclass

from edge.field.modbus import ModbusLink
from edge.site.profiles.controls import Target


@dataclass(slots=True)
class Station:
    link: ModbusLink
    unit: int
    timeout_s: float

    def read(self, table: str, addresses: range) -> Awaitable[list[int]]:
        return self.link.read(self.unit, self.timeout_s, table, addresses)

    def write(self, target: Target, words: list[int]) -> Awaitable[None]:
        unit = target.unit_id or self.unit
        return self.link.write(unit, self.timeout_s, target.address, words, target.function_code)

    def read_back(self, target: Target) -> Awaitable[list[int]]:
        return self.link.read(target.unit_id or self.unit, self.timeout_s, target.table, target.addresses)
