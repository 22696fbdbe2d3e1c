"""Units as lists spell them, and their worth in the gateway's own."""

import re
from typing import NamedTuple

from edge.site.register_lists.cells import NUMBER, by_spelling, is_nothing, key_of, number


class Conversion(NamedTuple):
    """value in `unit` = listed value * factor + offset"""

    unit: str
    factor: float = 1.0
    offset: float = 0.0


CONVERSIONS = {
    **{
        prefix + unit: Conversion(f"k{unit}", factor)
        for unit in ("W", "var", "VA", "Wh", "varh", "VAh")
        for prefix, factor in (("m", 1e-6), ("", 1e-3), ("k", 1.0), ("M", 1e3))
    },
    **{
        prefix + unit: Conversion(unit, factor)
        for unit in ("V", "A", "Hz")
        for prefix, factor in (("m", 1e-3), ("", 1.0), ("k", 1e3))
    },
    "%": Conversion("%"),
    "‰": Conversion("%", 0.1),
    "°C": Conversion("°C"),
    "°F": Conversion("°C", 5 / 9, -32 * 5 / 9),
    "K": Conversion("°C", 1.0, -273.15),
}
# Only their case tells milli from mega.
_SPELLINGS = {unit.casefold(): unit for unit in CONVERSIONS if unit[0] not in "mM"} | by_spelling(
    {
        "W": "watt watts",
        "kW": "kilowatt kilowatts",
        "MW": "megawatt megawatts",
        "var": "vars",
        "V": "volt volts vac",
        "A": "amp amps ampere amperes",
        "Hz": "hertz",
        "%": "percent pct",
        "°C": "c degc celsius degreescelsius ℃",
        "°F": "f degf fahrenheit degreesfahrenheit",
        "K": "kelvin",
    }
)


def known_unit(text: str) -> str | None:
    if text[:1] in ("m", "M") and (rest := known_unit(text[1:9])) and text[0] + rest in CONVERSIONS:
        return None if text == text.lower() else text[0] + rest
    return _SPELLINGS.get(text.casefold().replace(" ", "").removesuffix("."))


def unit_and_step(text: str) -> tuple[str, float]:
    """Such as "0.01*Watts". A unit that is not known is kept as it is."""
    if is_nothing(text):
        return "", 1.0
    found = re.fullmatch(rf"({NUMBER}) ?[*x\u00d7]? ?(\S*)", text)
    if (
        found
        and (known_unit(found[2]) or key_of(found[1]).strip("0") == "1")
        and found[2][:1] not in set("=/-:")
    ):
        return known_unit(found[2]) or found[2], number("step in its unit", found[1])
    return known_unit(text) or text, 1.0


def unit_in_name(name: str) -> str:
    """Such as "Total power (kW)". One letter in brackets may be a phase."""
    found = re.search(r"[(\[]([^()\[\]]+)[)\]]$", name[-20:])
    return (known_unit(found[1]) or "") if found and found[1].upper() not in ("A", "C") else ""
