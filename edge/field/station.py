"""One device on a Modbus link."""

from dataclasses import dataclass

from edge.field.modbus import ModbusLink
from edge.site.profiles.controls import Target


@dataclass(frozen=True, slots=True)
class Station:
    link: ModbusLink
    unit: int
    timeout_s: float

    async def read(self, table: str, addresses: range) -> list[int]:
        return await self.link.read(self.unit, self.timeout_s, table, addresses)

    async def write(self, target: Target, words: list[int]) -> None:
        unit = target.unit_id or self.unit
        await self.link.write(unit, self.timeout_s, target.address, words, target.function_code)

    async def read_back(self, target: Target) -> list[int]:
        return await self.link.read(
            target.unit_id or self.unit, self.timeout_s, target.table, target.addresses
        )
