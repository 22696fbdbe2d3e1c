"""Names the rows, and makes the gateway's own points and controls from those that the user picks."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from edge.site.profiles.controls import RATING
from edge.site.profiles.modbus import MEANINGFUL_POINTS
from edge.site.profiles.profile import unit_of
from edge.site.reading import BadFile, listed, one_of, shown, suggestion
from edge.site.register_lists.cells import tidy, words_of
from edge.site.register_lists.entry import Entry, Keys
from edge.site.register_lists.rows import RAW
from edge.site.register_lists.units import CONVERSIONS, Conversion

CONTROLS = ("p_kw", "q_kvar")
_POWERS = (*CONTROLS, "max_charge_kw", "max_discharge_kw", "available_kw")
POINTS = (*_POWERS, "soc_pct", "voltage_v", "current_a", "frequency_hz", "ambient_c", "top_oil_c")

_SHARES = ("%", "‰")
_MAX_NAME_CHARS = 64


class Term(NamedTuple):
    entry: Entry
    sign: int


def slug(text: str) -> str:
    return "_".join(words_of(text))[:_MAX_NAME_CHARS].rstrip("_")


def name_entries(entries: Iterable[Entry]) -> None:
    """A row that happens to be called "Available" must not come to steer the checker."""
    taken = set(MEANINGFUL_POINTS)
    for entry in entries:
        stem = slug(entry.row["name"]) or f"{entry.table}_{entry.address}"
        entry.name = stem = f"listed_{stem}" if stem in MEANINGFUL_POINTS else stem
        count = 1
        while entry.name in taken:
            entry.name = f"{stem}_{(count := count + 1)}"
        taken.add(entry.name)


def called(text: str, entries: Sequence[Entry]) -> list[Entry]:
    """By the list's names, or else by the profile's."""
    wanted = tidy(text).casefold()
    return (
        [entry for entry in entries if entry.row["name"].casefold() == wanted]
        or [entry for entry in entries if wanted and entry.row["register_name"].casefold() == wanted]
        or [entry for entry in entries if entry.name == slug(wanted)]
    )


def picked(option: str, texts: Iterable[str], entries: Sequence[Entry]) -> dict[str, list[Term]]:
    """Each text is NAME=ROW, or NAME=-ROW for the opposite sign."""
    names, terms = POINTS if option == "--point" else CONTROLS, dict[str, list[Term]]()
    for text in texts:
        name, equals, row = (part.strip() for part in text.partition("="))
        name, said = name.lower(), f"{option} {shown(text)}"
        if not equals:
            raise BadFile(f"{said} names no row; write it as p_kw=ROW.")
        if name not in names:
            raise BadFile(f"{said} begins with no name that it can give; {suggestion(name, names)}.")
        own = [entry for entry in entries if entry.name == row.removeprefix("-")]
        own = own or called(row.removeprefix("-"), entries)
        if not own:
            mend = suggestion(slug(row), (entry.name for entry in entries))
            raise BadFile(f"{said} names no row that was imported; {mend}.")
        if len(own) > 1:
            choices = listed([f"{entry.name} for row {entry.row.number}" for entry in own])
            raise BadFile(f"{said} names several rows; write {choices}.")
        is_sum = option == "--point" and name in _POWERS
        if name in terms and (not is_sum or any(term.entry is own[0] for term in terms[name])):
            raise BadFile(f"{said} gives {name} a second time; remove one.")
        terms.setdefault(name, []).append(Term(own[0], -1 if row.startswith("-") else 1))
    return terms


def self_named(entries: Sequence[Entry]) -> dict[str, list[Term]]:
    """Rows that the user has named exactly as the gateway does."""
    terms: dict[str, list[Term]] = {}
    for entry in entries:
        if (name := entry.row["name"].lower()) in POINTS and entry.access != "write":
            if name in terms:
                raise BadFile(
                    f"{entry.row} has the name of row {terms[name][0].entry.row.number}; rename one."
                )
            terms[name] = [Term(entry, 1)]
    return terms


def points_for(name: str, terms: Sequence[Term]) -> dict[str, Keys]:
    parts = [name] if len(terms) == 1 else [f"_{name}_{count}" for count in range(1, len(terms) + 1)]
    points: dict[str, Keys] = {} if len(terms) == 1 else {name: {"add": parts}}
    for part, (entry, sign) in zip(parts, terms, strict=True):
        if entry.access == "write":
            raise BadFile(f"{entry.row} is write-only, so it cannot give {name}; choose another row.")
        conversion = _conversion(name, entry)
        points |= entry.points(part, sign * conversion.factor, sign * conversion.offset)
    return points


def control_for(name: str, term: Term) -> Keys:
    entry = term.entry
    if entry.table != "holding" or entry.access == "read":
        raise BadFile(f"{entry.row} is not a writable holding register, so it cannot set {name}; choose one.")
    if entry.transform.needs_formula or entry.offset or entry.bit is not None:
        mend = "write this control in the profile"
        raise BadFile(f"{entry.row} is more than a number and a scale, so it cannot set {name}; {mend}.")
    is_share = name == "p_kw" and entry.unit in _SHARES
    keys = entry.points(name, term.sign * _conversion(name, entry, "%" if is_share else "").factor)[name]
    keys |= {"percent_of": RATING} if is_share else {}
    return keys | ({"read_back": False} if entry.access == "write" else {})


def _conversion(name: str, entry: Entry, unit: str = "") -> Conversion:
    wanted, row = unit or unit_of(name), entry.row
    if entry.layout.type in ("text", "bit"):
        raise BadFile(f"{row} holds no number, so it cannot be {name}; choose another row.")
    if entry.unit == RAW:
        mend = "add --scales multiply or --scales divide"
        raise BadFile(f"{row} has the scale {shown(row['scale'])}, which may multiply or divide; {mend}.")
    conversion = CONVERSIONS.get(entry.unit or (wanted if row["name"].lower() == name else ""))
    if conversion is None or conversion.unit != wanted:
        units = [unit for unit, own in CONVERSIONS.items() if own.unit == wanted]
        has = f"the unit {shown(entry.unit)}" if entry.unit else "no unit"
        mend = "choose another row" if conversion else f"make its unit {one_of(units)}"
        raise BadFile(f"{row} has {has}, and {name} is in {wanted}; {mend}.")
    return conversion
