"""What must be remembered of devices over a restart. It is kept by address, as a name can move to another."""

from edge.site.device import Device
from edge.site.profiles.controls import Target

Memory = dict[str, list[float]]

PREFIX = "field/"


def key_of(what: str, device: Device, target: Target) -> str:
    return f"{PREFIX}{what}/{device.url}/{device.unit}/{target.places[0]}"
