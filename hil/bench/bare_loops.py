"""The least that holds the lean devices' export limit with pymodbus: read, subtract, write.

Each makes the daemon's requests at the daemon's pace. The meter is read last, which is the quickest way
from its reply to a write.
"""

import asyncio
import struct
import time
from collections.abc import Iterator, Sequence

from pymodbus.client import AsyncModbusTcpClient, ModbusTcpClient
from pymodbus.pdu import ModbusPDU

from hil.bench.lean_devices import EXPORT_LIMIT_KW, POWER, SETPOINT

CYCLE_S = 0.1
_METER_WORDS, _INVERTER_WORDS = 2, 5


def _watts(reply: ModbusPDU) -> int:
    return int(struct.unpack(">i", struct.pack(">2H", *reply.registers[:2]))[0])


def _cap(meter: ModbusPDU, outputs_w: list[int]) -> list[int]:
    load_w = sum(outputs_w) + _watts(meter)
    return list(divmod(1000 * EXPORT_LIMIT_KW + load_w // len(outputs_w), 0x10000))


def _pauses_s(cycles: int) -> Iterator[float]:
    started_s = time.monotonic()
    for cycle in range(1, cycles + 1):
        yield max(started_s + cycle * CYCLE_S - time.monotonic(), 0)


def run_blocking(ports: Sequence[int], cycles: int) -> None:
    meter, *inverters = clients = [ModbusTcpClient("127.0.0.1", port=port) for port in ports]
    for pause_s in _pauses_s(cycles):
        time.sleep(pause_s)
        outputs_w = [_watts(each.read_holding_registers(POWER, count=_INVERTER_WORDS)) for each in inverters]
        cap = _cap(meter.read_holding_registers(POWER, count=_METER_WORDS), outputs_w)
        for inverter in inverters:
            inverter.write_registers(SETPOINT, cap)
    for client in clients:
        client.close()  # type: ignore[no-untyped-call]


def run_asyncio(ports: Sequence[int], cycles: int) -> None:
    asyncio.run(_run_asyncio(ports, cycles))


async def _run_asyncio(ports: Sequence[int], cycles: int) -> None:
    meter, *inverters = clients = [AsyncModbusTcpClient("127.0.0.1", port=port) for port in ports]
    await asyncio.gather(*(client.connect() for client in clients))
    for pause_s in _pauses_s(cycles):
        await asyncio.sleep(pause_s)
        reads = (each.read_holding_registers(POWER, count=_INVERTER_WORDS) for each in inverters)
        outputs_w = [_watts(reply) for reply in await asyncio.gather(*reads)]
        cap = _cap(await meter.read_holding_registers(POWER, count=_METER_WORDS), outputs_w)
        await asyncio.gather(*(inverter.write_registers(SETPOINT, cap) for inverter in inverters))
    for client in clients:
        client.close()
