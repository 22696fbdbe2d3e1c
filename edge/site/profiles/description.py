"""A profile of any protocol as plain values, for people to read."""

from collections.abc import Mapping
from typing import Any

from edge.site.profiles.modbus import ModbusProfile
from edge.site.profiles.points import Register
from edge.site.profiles.profile import Profile
from edge.site.section import Section

_IN_THE_SUMMARY = {"name", "protocol", "maker", "models", "kinds", "tried_on_hardware", "sources", "notes"}


def summary(profile: Profile) -> dict[str, Any]:
    """What any of its firmware revisions can do."""
    forms = [profile]
    if isinstance(profile, ModbusProfile):
        forms += [profile.for_firmware(revision.from_firmware) for revision in profile.revisions]
    return profile.model_dump(include=_IN_THE_SUMMARY) | {
        "reads": list(dict.fromkeys(name for form in forms for name in form.readings)),
        "sets": list(dict.fromkeys(name for form in forms for name, control in form.controls if control)),
    }


def details(profile: Profile) -> dict[str, Any]:
    """The other keys, without those that have their default. Addresses are as on the wire."""
    keys = {"points": {}, "controls": {}} | _plain(profile)
    return {key: value for key, value in keys.items() if key not in {*_IN_THE_SUMMARY, "address_base"}}


def _plain(value: Any) -> Any:
    if isinstance(value, Section):
        fields = type(value).model_fields
        return ({"table": value.table} if isinstance(value, Register) else {}) | {
            key: _plain(own)
            for key, own in value
            if own != fields[key].get_default(call_default_factory=True)
        }
    if isinstance(value, Mapping):
        return {key: _plain(own) for key, own in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
