"""Which register map is this device's? Nothing is read or written until that is known."""

from edge.field.gauges import Gauges
from edge.field.modbus import DeviceError
from edge.field.station import Station
from edge.site.profiles.modbus import FIRMWARE, ModbusProfile, version_key


class WrongDevice(DeviceError):
    """It answers, but the profile is not its own."""


async def confirm(station: Station, profile: ModbusProfile) -> ModbusProfile:
    """Returns the revision for the device's firmware. Raises DeviceError."""
    points = profile.identity
    factors = {name: profile.points[name] for point in points.values() for name in point.inputs}
    gauges = Gauges(profile.model_copy(update={"points": points | factors}))
    await gauges.read(station)
    if gauges.errors:
        raise DeviceError(f"its identity cannot be checked: {gauges.errors[0]}")
    if name := gauges.unexpected(points):
        found, expected = _shown(gauges.found(name)), " or ".join(map(_shown, points[name].expect[:8]))
        mend = "check its url and unit, and the profile's address_base"
        raise WrongDevice(f"it is not the profile's device, as {name} reads {found}, not {expected}; {mend}")
    if not profile.revisions:
        return profile
    found_firmware = gauges.found(FIRMWARE)
    firmware = f"{found_firmware:.12g}" if isinstance(found_firmware, float) else found_firmware or ""
    if not version_key(firmware):
        raise WrongDevice("it gives no firmware version, and its registers depend on that")
    return profile.for_firmware(firmware)


def _shown(value: object) -> str:
    return "no value" if value is None else repr(value) if isinstance(value, str) else f"{value:.12g}"
