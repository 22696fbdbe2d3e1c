"""The keys of every `[devices.<id>]` table: what the device is, and how to reach it."""

from typing import Annotated

from pydantic import Field

from edge.site.bus import DeviceAddress
from edge.site.profiles.catalogue import NamedProfile
from edge.site.profiles.iec104 import Iec104Profile
from edge.site.profiles.modbus import FIRMWARE, ModbusProfile, version_key
from edge.site.profiles.profile import GapS, Kind, SettleS, TimeoutS, UnitId
from edge.site.reading import one_of
from edge.site.section import Contradiction, Section

_LARGEST_MODBUS_UNIT = 255


class Link(Section):
    kind: Kind
    profile: NamedProfile
    firmware: str | None = None
    url: DeviceAddress
    unit: UnitId = 1
    address_offset: Annotated[int, Field(ge=0)] = 0
    min_gap_s: GapS = 0.0
    timeout_s: TimeoutS = 0.5
    stale_after_s: Annotated[float, Field(gt=0, le=600)] = 0.0
    settle_s: SettleS = 1.0

    @property
    def a_kind(self) -> str:
        """For a sentence."""
        return f"{'an' if self.kind == 'earthing_switch' else 'a'} {self.kind}"

    def _complete_link(self) -> None:
        profile = self.profile
        for key, default in profile.defaults:
            if default is not None and key not in self.model_fields_set:
                setattr(self, key, default)
        if profile.kinds and self.kind not in profile.kinds:
            mend = f"make kind {one_of(profile.kinds)}, or choose another profile"
            raise Contradiction("profile", f"is not for {self.a_kind}; {mend}")
        if self.url.scheme not in profile.schemes:
            mend = f"begin it with {one_of([f'{scheme}://' for scheme in profile.schemes])}"
            raise Contradiction("url", f"does not suit its {profile.protocol} profile; {mend}")
        if isinstance(profile, Iec104Profile):
            if self.min_gap_s:
                raise Contradiction("min_gap_s", "is for Modbus; to pace commands, use min_interval_s")
            self.profile = profile.moved_by(self.address_offset)
        elif self.address_offset:
            raise Contradiction("address_offset", "is for IEC 104; remove it")
        elif self.unit > _LARGEST_MODBUS_UNIT:
            raise Contradiction("unit", f"is {self.unit}; make it at most {_LARGEST_MODBUS_UNIT}")
        self._choose_revision()

    def _choose_revision(self) -> None:
        """A device that tells its firmware is asked later, and again after each outage."""
        profile = self.profile
        if not (isinstance(profile, ModbusProfile) and profile.revisions and FIRMWARE not in profile.points):
            if self.firmware is not None:
                complaint = "would go unused: the profile has no revisions, or reads the version itself"
                raise Contradiction("firmware", f"{complaint}; remove it")
            return
        if not version_key(self.firmware or ""):
            changes = ", ".join(revision.from_firmware for revision in profile.revisions)
            complaint = f"gives no version, and the registers change at {changes}"
            raise Contradiction("firmware", f"{complaint}; add the device's own, in quotes")
        self.profile = profile.for_firmware(self.firmware or "")

    def _lack(self, entry: str) -> Contradiction:
        return Contradiction("profile", f"has no [{entry}], which this {self.kind} needs; add it there")
