"""Checks that the site's devices and bays fit its network, and each other."""

from collections.abc import Mapping

from edge.site.assembly import check_bus
from edge.site.device import Device
from edge.site.network import Network
from edge.site.network_tables import NetworkSection
from edge.site.radial import reach, standing_loop
from edge.site.reading import check_known, listed, one_of
from edge.site.section import Contradiction
from edge.site.switchgear import JOINING_KINDS, Bay

Devices = Mapping[str, Device]
_MEND_NO_NETWORK = "add a [network] table, or remove it"


def check_without_network(devices: Devices, bays: Mapping[str, Bay]) -> None:
    for name, device in devices.items():
        if device.is_switchgear:
            complaint = f"is {device.a_kind}, whose interlocks need a network"
            raise Contradiction(f"devices.{name}", f"{complaint}; {_MEND_NO_NETWORK}")
        for key in sorted(device.model_fields_set & {"bus", "branch", "replaces"}):
            raise Contradiction(f"devices.{name}.{key}", f"needs a network; {_MEND_NO_NETWORK}")
    for name in bays:
        raise Contradiction(f"bays.{name}", f"needs a network; {_MEND_NO_NETWORK}")


def check_placement(section: NetworkSection, devices: Devices, bays: Mapping[str, Bay]) -> None:
    network = section.model
    _check_buses(network, devices)
    for name, device in devices.items():
        _check_branch(network, f"devices.{name}", device)
        _check_voltage_meter(network, f"devices.{name}.voltage_meter", device, devices)
        _check_conditions(name, devices)
    _check_sensors(network, devices)
    _check_ties(section, devices)
    _check_bays(network, devices, bays)
    _check_radial(network, devices)


def _of_kind(devices: Devices, *kinds: str) -> list[str]:
    return [name for name, device in devices.items() if device.kind in kinds]


def _check_buses(network: Network, devices: Devices) -> None:
    fed = reach([source.bus for source in network.sources], [*network.switches, *network.branches])
    for name, device in devices.items():
        key = f"devices.{name}.bus"
        if device.bus is None and device.takes_setpoint:
            raise Contradiction(key, f"is missing; with a network {device.a_kind} needs it, so add it")
        if device.bus is not None and check_bus(network, key, device.bus) not in fed:
            complaint = f'names "{device.bus}", which no source can reach in any position of the switches'
            raise Contradiction(key, f"{complaint}; correct it, or add the line or switch that feeds it")


def _check_branch(network: Network, key: str, meter: Device) -> None:
    if meter.branch is None:
        return
    branches = {branch.name: branch for branch in network.branches}
    check_known(f"{key}.branch", meter.branch, branches, "a line or transformer of the network")
    first, second = network.own_ends(branches[meter.branch])
    if meter.bus not in (first, second):
        complaint = "is missing" if meter.bus is None else f'is "{meter.bus}", no end of {meter.branch}'
        raise Contradiction(
            f"{key}.bus", f'{complaint}; give the end that is measured, "{first}" or "{second}"'
        )


def _check_voltage_meter(network: Network, key: str, earthing: Device, devices: Devices) -> None:
    name = earthing.voltage_meter
    if name is None or earthing.bus is None:
        return
    check_known(key, name, _of_kind(devices, "meter"), "a meter here")
    if "voltage_v" not in devices[name].profile.points:
        raise Contradiction(key, f'names "{name}", whose profile has no [points.voltage_v]; add it there')
    # Beyond anything that can open, no voltage would prove nothing.
    fixed = [switch for switch in network.switches if switch.closed and switch.name not in devices]
    lines = [branch for branch in network.branches if branch.name not in network.transformers]
    if devices[name].bus not in reach([earthing.bus], [*fixed, *lines]):
        mend = (
            f'name a meter with bus = "{earthing.bus}", or one that only lines and fixed switches join to it'
        )
        raise Contradiction(key, f'names "{name}", which does not measure the bus to be earthed; {mend}')


def _check_conditions(name: str, devices: Devices) -> None:
    for index, condition in enumerate(devices[name].needs):
        key = f"devices.{name}.needs[{index}]"
        check_known(f"{key}.device", condition.device, devices, "a device here")
        other = devices[condition.device]
        if condition.point is not None:
            check_known(
                f"{key}.point", condition.point, other.profile.readings, f"a point of {condition.device}"
            )
        elif not other.is_switchgear:
            complaint = f"is asked of {other.a_kind}, which has none; name switchgear, or use point"
            raise Contradiction(f"{key}.position", complaint)
        elif condition.device == name:
            raise Contradiction(f"{key}.device", "names the switch itself; name another device")


def _check_sensors(network: Network, devices: Devices) -> None:
    for name, heat in network.heat.items():
        if heat.sensor is not None:
            key = f"network.heat.{name}.sensor"
            check_known(key, heat.sensor, _of_kind(devices, "meter"), "a meter here")
            if not devices[heat.sensor].profile.points.keys() & {"ambient_c", "top_oil_c"}:
                lack = "whose profile has neither [points.ambient_c] nor [points.top_oil_c]"
                raise Contradiction(key, f'names "{heat.sensor}", {lack}; add one there')


def _check_ties(section: NetworkSection, devices: Devices) -> None:
    for tie in section.ties:
        check_known("network.ties", tie, _of_kind(devices, *JOINING_KINDS), "a breaker or disconnector here")
    if "max_loop_s" in section.model_fields_set and not section.ties:
        raise Contradiction("network.max_loop_s", "would go unused; list the ties, or remove it")


def _check_bays(network: Network, devices: Devices, bays: Mapping[str, Bay]) -> None:
    doors = _of_kind(devices, "door_lock")
    bay_of_door: dict[str, str] = {}
    for name, bay in bays.items():
        for bus in bay.buses:
            check_bus(network, f"bays.{name}.buses", bus)
        if bay.door is not None:
            check_known(f"bays.{name}.door", bay.door, doors, "a door_lock here")
            if (other := bay_of_door.setdefault(bay.door, name)) != name:
                complaint = f"is the door of bays.{other} too; make one bay of all the buses behind it"
                raise Contradiction(f"bays.{name}.door", complaint)
    for door in doors:
        if door not in bay_of_door:
            raise Contradiction(f"devices.{door}", f'guards no bay; add a [bays.ID] with door = "{door}"')


def _check_radial(network: Network, devices: Devices) -> None:
    if loop := standing_loop(network):
        closer, *rest = loop
        switches = [name for name in loop if name in devices]
        mend = f'give {one_of(switches)} normally = "open"' if switches else "open it with a switch"
        way = f"with {listed(rest)}" if rest else "by itself"
        raise Contradiction("network", f"has a standing loop, which {closer} closes {way}; {mend}")
