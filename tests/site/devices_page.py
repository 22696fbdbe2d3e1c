"""Writes docs/devices.md from the shipped profiles: `make devices`."""

import re
from pathlib import Path

from edge.site.profiles.catalogue import shipped
from edge.site.profiles.description import summary

PAGE = Path(__file__).parents[2] / "docs" / "devices.md"

_READINGS = (
    "p_kw",
    "q_kvar",
    "soc_pct",
    "max_charge_kw",
    "max_discharge_kw",
    "available",
    "voltage_v",
    "current_a",
    "frequency_hz",
    "ambient_c",
    "top_oil_c",
    "position",
)
_TEXT = """\
# Devices

These profiles are shipped. `edge profiles` lists them, and `edge profiles show NAME` gives one's registers, its sources, and the notes
to read before using it. For another device, [import its register list](importing.md) or [write a profile](profiles.md).

A site file chooses one by name, or by maker and model:

| In `[devices.ID]` | Chooses |
|---|---|
| `profile = "NAME"` | That profile, unless a file of this name is beside the site file |
| `profile = {{ maker = "...", model = "..." }}` | The one that covers this model and the device's `kind`, in any letter case. In the table, `*` and `?` stand for any text and any one character |

Where the registers differ by [firmware](profiles.md#firmware), the device is asked for its version, or else the site file gives `firmware`.

## Equipment

{equipment}

## The simulated site

{simulated}

`make devices` writes this page from `firmware_profiles/`.
"""  # noqa: E501


def page():
    equipment = {name: profile for name, profile in shipped().items() if not name.startswith("simulated-")}
    simulated = {name: profile for name, profile in shipped().items() if name not in equipment}
    return _TEXT.format(
        equipment=_table(
            equipment, ["Device", "Maker", "Models", "Kinds", "Reads", "Sets", "Tried on hardware"]
        ),
        simulated=_table(simulated, ["Device", "Reads", "Sets"]),
    )


def _table(profiles, columns):
    rows = [["Profile", *columns]]
    for name, profile in profiles.items():
        cells = _cells(summary(profile))
        rows.append([f"[`{name}`](../firmware_profiles/{name}.toml)", *(cells[key] for key in columns)])
    heading, *lines = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *lines])


def _cells(about):
    known = [name for name in _READINGS if name in about["reads"]]
    others = len(about["reads"]) - len(known)
    return {
        "Device": _text(about["name"]),
        "Maker": _text(about["maker"]) or "any",
        "Models": _codes(about["models"]) or "any",
        "Kinds": ", ".join(about["kinds"]) or "any",
        "Reads": ", ".join(filter(None, [_codes(known), others and f"{others} more"])),
        "Sets": _codes(about["sets"]) or "nothing",
        "Tried on hardware": "yes" if about["tried_on_hardware"] else "no",
    }


def _text(text):
    return re.sub(r"[|*_<\[`]", r"\\\g<0>", text)


def _codes(names):
    return ", ".join(f"`{name}`" for name in names).replace("|", r"\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
