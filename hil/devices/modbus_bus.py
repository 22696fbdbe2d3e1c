"""The devices on one Modbus bus: which of them a request is for, and what it answers."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from pymodbus.constants import ExcCodes
from pymodbus.pdu import ExceptionResponse, ModbusPDU
from pymodbus.pdu import bit_message as bits
from pymodbus.pdu import register_message as words

from hil.devices.equipment import Equipment
from hil.devices.placement import Placement, Unservable
from hil.devices.profiled import ProfiledStation
from hil.devices.registers import Cell, Memory
from hil.devices.station import Station
from hil.devices.sunspec import chain_of
from hil.plant import Plant

_TABLES = {1: "coil", 2: "discrete", 3: "holding", 4: "input", 5: "coil", 6: "holding", 16: "holding"}
_WRITE_COIL, _WRITE_ONE, _WRITE_MANY = 5, 6, 16
_LONGEST_READ_BITS = 2000
_BIT_REPLIES = {1: bits.ReadCoilsResponse, 2: bits.ReadDiscreteInputsResponse}
_WORD_REPLIES = {3: words.ReadHoldingRegistersResponse, 4: words.ReadInputRegistersResponse}


class Reply(NamedTuple):
    pdu: ModbusPDU
    delay_s: float


class ModbusBus:
    def __init__(self, plant: Plant, placements: Sequence[Placement]) -> None:
        self._memory: Memory = {}
        profiled: list[ProfiledStation] = []
        chains: dict[int, list[Placement]] = {}
        for placement in placements:
            if placement.profile.get("protocol") == "sunspec":
                chains.setdefault(placement.unit_id, []).append(placement)
            else:
                profiled.append(ProfiledStation(Equipment(plant, placement), placement, self._memory))
        neighbours = [each.gauges for each in profiled]
        for gauges in neighbours:
            gauges.agree_with(neighbours)
        self._stations: list[Station] = [*profiled]
        for chain in chains.values():
            self._stations += chain_of(plant, chain, self._memory)
        for first, second in combinations(self._stations, 2):
            if shared := first.own_cells & second.own_cells:
                names, cell = f"{first.equipment.name} and {second.equipment.name}", min(shared)
                fault = f"both need register {cell.address} of unit {cell.unit_id}"
                raise Unservable(f"{names} {fault}; give one of them another unit or bus")
        self._on_unit: dict[int, list[Station]] = {}
        for station in self._stations:
            for unit_id in {cell.unit_id for cell in station.cells}:
                self._on_unit.setdefault(unit_id, []).append(station)

    def tick(self) -> None:
        for station in self._stations:
            station.tick()

    def answer(self, request: ModbusPDU) -> Reply | None:
        """None is silence."""
        function, on_unit = request.function_code, self._on_unit.get(request.dev_id, [])
        size = 1 if function in (_WRITE_COIL, _WRITE_ONE) else request.count
        table = _TABLES.get(function)
        cells = [Cell(request.dev_id, table, request.address + at) for at in range(size)] if table else []
        asked = [station for station in _asked(on_unit, cells) if station.equipment.device.online]
        if not asked:
            return None
        for station in on_unit:
            station.tick()
        if table is None:
            result: ModbusPDU | ExcCodes = ExcCodes.ILLEGAL_FUNCTION
        elif function in (_WRITE_COIL, _WRITE_ONE, _WRITE_MANY):
            result = self._write(request, cells, on_unit)
        else:
            result = self._read(function, cells, asked, on_unit)
        pdu = ExceptionResponse(function, result) if isinstance(result, ExcCodes) else result
        pdu.dev_id, pdu.transaction_id = request.dev_id, request.transaction_id
        return Reply(pdu, min(station.equipment.device.reply_s for station in asked))

    def _read(
        self, function: int, cells: list[Cell], asked: list[Station], on_unit: list[Station]
    ) -> ModbusPDU | ExcCodes:
        longest = max(station.longest_read_words for station in asked)
        if not 1 <= len(cells) <= (_LONGEST_READ_BITS if function in _BIT_REPLIES else longest):
            return ExcCodes.ILLEGAL_VALUE
        holders = [station for station in on_unit if not station.cells.isdisjoint(cells)]
        if not holders:
            return ExcCodes.ILLEGAL_ADDRESS
        shown: dict[Cell, int | None] = {}
        for station in sorted(holders, key=asked.__contains__):  # the one that is asked has the last word
            shown |= station.shown()
        found = [self._memory.get(cell, shown.get(cell, 0)) for cell in cells]
        values = [word for word in found if word is not None]
        if len(values) < len(found):
            return ExcCodes.DEVICE_FAILURE
        if function in _BIT_REPLIES:
            return _BIT_REPLIES[function](bits=[bool(value) for value in values])
        return _WORD_REPLIES[function](registers=values)

    def _write(self, request: ModbusPDU, cells: list[Cell], on_unit: list[Station]) -> ModbusPDU | ExcCodes:
        function = request.function_code
        values = [int(bit) for bit in request.bits[:1]] if function == _WRITE_COIL else request.registers
        if not cells or len(values) != len(cells):
            return ExcCodes.ILLEGAL_VALUE
        takers = [station for station in on_unit if not station.writable.isdisjoint(cells)]
        if not all(any(cell in station.writable for station in takers) for cell in cells):
            return ExcCodes.ILLEGAL_ADDRESS
        if function == _WRITE_ONE and all(cells[0] in station.only_function_16 for station in takers):
            return ExcCodes.ILLEGAL_FUNCTION
        before = {cell: self._memory[cell] for cell in cells}
        self._memory.update(zip(cells, values, strict=True))
        if not all(station.take(before.keys()) for station in takers):
            self._memory.update(before)
            return ExcCodes.ILLEGAL_VALUE
        if function == _WRITE_COIL:
            return bits.WriteSingleCoilResponse(address=request.address, bits=request.bits)
        if function == _WRITE_ONE:
            return words.WriteSingleRegisterResponse(address=request.address, registers=values)
        return words.WriteMultipleRegistersResponse(address=request.address, count=len(values))


def _asked(on_unit: list[Station], cells: list[Cell]) -> list[Station]:
    """A request starts and ends on registers of its device, and may span those of others on the same unit."""
    starting = [station for station in on_unit if cells and cells[0] in station.cells]
    return [station for station in starting if cells[-1] in station.cells] or starting or on_unit
