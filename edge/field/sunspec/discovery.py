"""From a device's chain of models to a register map."""

from edge.field.modbus import DeviceError
from edge.field.station import Station
from edge.site.device import Device
from edge.site.profiles.modbus import ModbusProfile


async def discover(station: Station, device: Device) -> ModbusProfile:
    """Raises DeviceError."""
    raise DeviceError("this version lacks SunSpec discovery")
