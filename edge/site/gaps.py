"""What a valid site file leaves uncovered, as warnings."""

import math
from collections.abc import Iterator

from edge.site.keyfile import is_open_to_others
from edge.site.network import Network
from edge.site.profiles.profile import Fallback
from edge.site.radial import reach
from edge.site.site import Site

_ROW_OF_KIND = {"pv": "sgen ", "battery": "storage "}
_MAY_REVERT_TO_SAFE_KW = (Fallback.SAFE_KW, Fallback.UNKNOWN)
_IF_THE_GATEWAY_DIES = {
    Fallback.KEEPS_SETPOINT: "No reversion timer is armed on {}: if the gateway dies, its setpoint stays.",
    Fallback.OWN_MODE: "If the gateway dies, {} will revert to the device's own mode, and not to safe_kw.",
    Fallback.UNKNOWN: "Only the device can tell whether it has a reversion timer: run `edge scan` for {}.",
}


def gaps(site: Site) -> Iterator[str]:
    for fallback, sentence in _IF_THE_GATEWAY_DIES.items():
        if names := [name for name, device in site.controlled.items() if device.profile.fallback is fallback]:
            yield sentence.format(", ".join(names))
    for sentence, names in _bus_gaps(site):
        if names:
            yield sentence.format(", ".join(names))
    if site.mqtt.allow_plaintext and not site.mqtt.uses_tls:
        yield "MQTT is not encrypted: orders cannot be forged, but others can read them."
    if not site.clock.has_rtc:
        yield "With has_rtc = false, a reboot leaves the site SAFE until NTP or the plane gives the time."
    if site.mqtt.key_file and is_open_to_others(site.mqtt.key_file):
        yield f"Other users can read {site.mqtt.key_file}: make its mode 0600."
    yield from _restriction_gaps(site)
    if site.network:
        for sentence, names in _network_gaps(site, site.network.model):
            if names:
                yield sentence.format(", ".join(names))
        meters = [device for device in site.devices.values() if device.kind == "meter"]
        if not any(meter.bus and "voltage_v" in meter.profile.points for meter in meters):
            yield "No meter has both a bus and a voltage_v point: voltages rest on the model alone."


def _bus_gaps(site: Site) -> Iterator[tuple[str, list[str]]]:
    yield (
        "One lost reply on its bus could let the reversion timer of {} run out: shorten timeout_s there.",
        [
            name
            for name, device in site.controlled.items()
            if any(
                other.url == device.url and 2 * other.timeout_s > device.reverts_after_s
                for other in site.devices.values()
            )
        ],
    )
    batteries = {(device.url, device.unit) for device in site.controlled.values() if device.kind == "battery"}
    yield (
        "A battery has the same url and unit as {}: a hybrid inverter's cap may hold its battery down too.",
        [
            name
            for name, device in site.controlled.items()
            if device.kind == "pv" and (device.url, device.unit) in batteries
        ],
    )


def _restriction_gaps(site: Site) -> Iterator[str]:
    """The checker lowers PV's safe values under a restriction, but not the value of a reversion timer."""
    strictest, devices = site.strictest_restriction, site.controlled
    unlowered = [name for name, device in devices.items() if device.kind != "pv"]
    for key, reach_kw in site.safe_reach_kw(unlowered).items():
        if (size_kw := getattr(strictest, key)) is not None and reach_kw > size_kw:
            yield (
                f"A restriction may set {key} to {size_kw:g}, but at their safe values the batteries and "
                f"loads could reach {reach_kw:g}: in a stop, after an exit, or with the grid meter lost."
            )
    reverting = [
        name
        for name, device in devices.items()
        if device.kind == "pv" and device.safe_kw and device.profile.fallback in _MAY_REVERT_TO_SAFE_KW
    ]
    reach_kw = site.safe_reach_kw([*unlowered, *reverting])["max_export_kw"]
    if reverting and (size_kw := strictest.max_export_kw) is not None and reach_kw > size_kw:
        yield (
            f"A restriction may set max_export_kw to {size_kw:g}, but if the gateway dies, "
            f"{', '.join(reverting)} may revert to safe_kw, and the devices could reach {reach_kw:g}."
        )


def _meters_with(site: Site, point: str) -> list[str]:
    """But for those whose point serves a switch's condition."""
    in_needs = {
        need.device for gear in site.switchgear.values() for need in gear.needs if need.point == point
    }
    return [
        name
        for name, device in site.devices.items()
        if device.kind == "meter" and point in device.profile.points and name not in in_needs
    ]


def _network_gaps(site: Site, network: Network) -> Iterator[tuple[str, list[str]]]:
    yield (
        "No current limit is held on {}: give each a rating.",
        [branch.name for branch in network.branches if math.isinf(branch.ratings_a[0])],
    )
    yield (
        "The voltage_v of {} is ignored: give each meter its bus.",
        [name for name in _meters_with(site, "voltage_v") if site.devices[name].bus is None],
    )
    grid_meter = site.grid and site.grid.meter  # whose power ties the model already
    yield (
        "The current_a of {} is ignored: give each meter its branch, and as bus the end that it measures.",
        [
            name
            for name in _meters_with(site, "current_a")
            if site.devices[name].branch is None and name != grid_meter
        ],
    )
    closed = [switch for switch in network.switches if switch.closed]
    live = reach([source.bus for source in network.sources], [*closed, *network.branches])
    yield (
        "With the switches in their normal positions, no source reaches {}.",
        [name for name, device in site.controlled.items() if device.bus not in live],
    )
    rows = {(name.rstrip("0123456789"), bus): name for name, bus in network.infeeds}
    yield (
        "The same plant may be counted twice, as {}: if so, give the device that row as replaces.",
        [
            f"{name} and {row}"
            for name, device in site.controlled.items()
            if not device.replaces and (row := rows.get((_ROW_OF_KIND.get(device.kind, ""), str(device.bus))))
        ],
    )
    in_bays = {bus for bay in site.bays.values() for bus in bay.buses}
    yield (
        "Nothing keeps people from {} while live: put each in a bay, with a door or entry_not_covered.",
        [
            name
            for name, device in site.switchgear.items()
            if device.kind != "door_lock" and in_bays.isdisjoint(device.buses or [device.bus])
        ],
    )
    operated = {name: device for name, device in site.switchgear.items() if device.profile.controls.position}
    yield (
        "Without a voltage_meter, no step can close {}.",
        [
            name
            for name, gear in operated.items()
            if gear.kind == "earthing_switch" and not gear.voltage_meter
        ],
    )
    yield (
        "Local mode is not seen on {}: the profile has no point named local.",
        [
            name
            for name, gear in operated.items()
            if gear.kind != "door_lock" and "local" not in gear.profile.points
        ],
    )
