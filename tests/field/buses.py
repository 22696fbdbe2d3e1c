"""A link and a server at the two ends of each kind of bus."""

from contextlib import asynccontextmanager, closing

import pytest

from edge.field.modbus import ModbusLink
from edge.site.bus import parse_device_url
from tests.field.server import open_serial_server, open_server

RTU_SCHEMES = ["modbus-rtu", "modbus-rtu-tcp"]
on_rtu = pytest.mark.parametrize("scheme", RTU_SCHEMES)
on_every_bus = pytest.mark.parametrize("scheme", ["modbus-tcp", *RTU_SCHEMES])


def open_bus(scheme, folder):
    return open_serial_server(folder / "tty") if scheme == "modbus-rtu" else open_server(scheme)


def link_to(url, min_gap_s=0.0):
    return closing(ModbusLink(parse_device_url(url), min_gap_s))


@asynccontextmanager
async def connected(scheme="modbus-tcp", folder=None, min_gap_s=0.0):
    async with open_bus(scheme, folder) as server:
        server.words.update({(1, 0): 11, (1, 1): 22})
        with link_to(server.url, min_gap_s) as link:
            yield server, link
