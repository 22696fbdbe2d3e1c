"""Where a device is reached."""

from typing import Annotated

from edge.site.section import Address, address_parser

DeviceAddress = Annotated[Address, address_parser(modbus_tcp=502, iec104=2404)]
