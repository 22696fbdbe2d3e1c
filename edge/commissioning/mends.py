"""The lines that put a fault right, and where they go."""

import math
from pathlib import Path
from typing import NamedTuple

from edge.commissioning.diagnosis import Part, is_unity
from edge.site.device import Device
from edge.site.profiles.catalogue import find_profile, shipped_paths
from edge.site.profiles.controls import Control
from edge.site.profiles.iec104 import Iec104Profile
from edge.site.profiles.modbus import ModbusProfile
from edge.site.reading import listed, parse_toml
from edge.site.site import Site
from edge.site.toml_text import inline, key_of


class Mend(NamedTuple):
    why: str
    file: str | None = None  # with the next two, where one line mends it
    table: str | None = None
    line: str | None = None


class Mender:
    def __init__(self, site_file: Path, site: Site) -> None:
        self._site_file, self._site = site_file, site
        references = {name: table["profile"] for name, table in parse_toml(site_file)["devices"].items()}
        self._profile_files = {
            name: find_profile(reference, site_file.parent)
            for name, reference in references.items()
            if isinstance(reference, str)
        }

    def of_settle(self, name: str, took_s: float, settle_s: float) -> Mend:
        given_s = self._site.devices[name].settle_s
        why = f"{name} took up to {math.ceil(10 * took_s) / 10:g} s, and its settle_s is {given_s:g}."
        return self._in_site_file(why, name, f"settle_s = {settle_s:g}")

    def of_factor(self, part: Part, factor: float) -> list[Mend]:
        device, mends = self._site.devices[part.name], []
        if device.kind == "meter" and factor < 0:
            line = f"reversed = {inline(not device.reversed)}"
            mends.append(self._in_site_file(f"{part.name} is reversed.", part.name, line))
            factor = -factor
        if factor != 1:
            mends.append(self._of_scale(part, device, factor))
        return mends

    def _of_scale(self, part: Part, device: Device, factor: float) -> Mend:
        is_control = part.table == "controls"
        why = _complaint(part.name, is_control, factor)
        if not math.log10(abs(factor)).is_integer():
            suspects = (
                "its rating and the scale of its control" if is_control else "its scale and any CT ratio"
            )
            return Mend(f"{why} That is no power of ten, so check {suspects}.")
        scale, path = _scale_of(device, is_control), self._profile_files.get(part.name)
        correction = factor if is_control else 1 / factor
        if scale is None or path is None:
            return Mend(
                f"{why} In a profile, each scale of [{part.table}.p_kw] needs multiplying by {correction:g}."
            )
        others = [name for name, other in self._profile_files.items() if other == path and name != part.name]
        if path in shipped_paths().values():
            why += " Its profile is a shipped one, so change a copy, and name that in the site file."
        elif others:
            why += f" Its profile also serves {listed(others)}; where they are right, change a copy."
        if is_control and isinstance(device.profile, ModbusProfile) and device.profile.carries("safe_kw"):
            why += " Check the write that carries safe_kw too."
        return Mend(why, str(path), f"{part.table}.p_kw", f"scale = {inline(scale * correction)}")

    def _in_site_file(self, why: str, name: str, line: str) -> Mend:
        return Mend(why, str(self._site_file), f"devices.{key_of(name)}", line)


def _complaint(name: str, is_control: bool, factor: float) -> str:
    if is_control:
        what = "the opposite of" if is_unity(factor) else f"{factor:.4g} times"
        return f"{name} does {what} what it is asked."
    what = "with the wrong sign" if is_unity(factor) else f"{factor:.4g} times the true power"
    return f"{name} reads {what}."


def _scale_of(device: Device, is_control: bool) -> float | None:
    """None unless one number in the file decides it, whatever the firmware."""
    profile = device.profile
    if not isinstance(profile, ModbusProfile | Iec104Profile):
        return None
    if isinstance(profile, ModbusProfile) and (profile.revisions or device.firmware):
        return None
    if not is_control:
        point = profile.points["p_kw"]
        return None if getattr(point, "offset", 0) else point.scale
    control = profile.controls.p_kw
    if isinstance(control, Control) and (control.carries != "setpoint" or len(control.carriers) > 1):
        return None
    return control.scale if control else None
