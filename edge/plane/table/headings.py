"""What a column of values is for: its target, its quantity and its unit."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from edge.plane.table.cells import Cell, Fault, Line, plain
from edge.protocol.messages import GRID, Quantity
from edge.site.reading import shown, suggestion

_KILO_PER_UNIT = {"kw": 1, "mw": 1000, "kvar": 1, "mvar": 1000}
_KINDS = {"kw": "p", "mw": "p", "kvar": "q", "mvar": "q", "p": "p", "q": "q"}
_WORDS = {*_KINDS, "min", "max", "power", "setpoint"}
_SYNONYMS = {
    "千瓦": "kw",
    "兆瓦": "mw",
    "千乏": "kvar",
    "兆乏": "mvar",
    "下限": "min",
    "上限": "max",
    "有功": "p",
    "无功": "q",
    "active": "p",
    "reactive": "q",
    "功率": "power",
    "出力": "power",
}
# Also those that are refused, so that a column of kWh or of 万千瓦 is never taken for kW.
_UNIT = r"(?:万?(?<![a-z])[kmg]?(?:wh?|varh?|va)(?![a-z])|万?[千兆][瓦乏]时?|%)"
# A sign, as in (-kW), counts as a word so that it is refused and not passed over.
_WORD = re.compile("|".join([_UNIT, *_SYNONYMS, "[a-z]+", r"[(\[] ?-", r"[^\s_.,:/()\[\]-]"]))
_BEFORE_NOTED_UNIT = rf"\bunits?\W*|单位\W*|\bin |[(\[]|(?:^|\D )(?={_UNIT}$)"  # but not "a 5 MW site"
_UNITS_OF_NOTE = re.compile(rf"(?:{_BEFORE_NOTED_UNIT})({_UNIT}(?:\W+{_UNIT})*)")
_RATING = re.compile(rf"\d ?{_UNIT}")


@dataclass(frozen=True)
class Meaning:
    target: str
    quantity: Quantity
    kilo_per_unit: int


def folded(text: str) -> str:
    return plain(unicodedata.normalize("NFKC", text)).casefold()


def is_qualifier(text: str) -> bool:
    """Whether it holds only a unit or a quantity, as in a units row."""
    words = _words(text)
    return bool(words) and all(map(_is_qualifying, words))


class Headings:
    """Matches headings to the site's targets, directly or through --column."""

    def __init__(self, targets: Collection[str], renames: Mapping[str, str]) -> None:
        self._targets = {target: folded(target) for target in targets}
        self._renames = dict(renames)
        self._renamed = {name: folded(name) for name in renames}

    def knows(self, cell: Cell) -> bool:
        return bool(cell.text and (_matches(cell.text, self._renamed) or _matches(cell.text, self._targets)))

    def ignores(self, cell: Cell) -> bool:
        return any(not self._renames[name] for name in _matches(cell.text, self._renamed))

    def check_renames_used(self, header: Line) -> None:
        used = {name for cell in header for name in _matches(cell.text, self._renamed)}
        for name in self._renames:
            if name not in used:
                mend = suggestion(name, (cell.text for cell in header if cell.text))
                raise Fault(f"{header[0].place}: no heading is {shown(name)}, which --column names; {mend}")

    def meaning(self, heading: Cell, qualifiers: Line, notes: Sequence[str], unit: str | None) -> Meaning:
        target, words = self._target_and_words(heading)
        for cell in qualifiers:
            if not is_qualifier(cell.text):
                raise cell.unreadable("a unit", "write kW, MW, kvar or Mvar, or delete it")
            words += _words(cell.text)
        noted = [word for note in notes for units in _units_noted(note) for word in _words(units)]
        kilo_per_unit = _kilo_per_unit(heading, words, noted, unit)
        return Meaning(target, _quantity(heading, target, words, noted), kilo_per_unit)

    def _target_and_words(self, heading: Cell) -> tuple[str, list[str]]:
        renamed = _only(heading, _matches(heading.text, self._renamed))
        text = self._renames[renamed[0]] if renamed else heading.text
        if not (match := _only(heading, _matches(text, self._targets))):
            mend = suggestion(re.split(r" ?[(\[]", text)[0], self._targets)
            if renamed:
                raise heading.fault(f"is given to {shown(text)} by --column, which is no target", mend)
            option = f'--column "{heading.text}=TARGET" (an empty target ignores it)'
            raise heading.unreadable("a device of this site, nor grid", f"{mend}, or give {option}")
        target, words = match
        if renamed:
            old_name, old_qualifiers = renamed
            words = [*words, *old_qualifiers, *_units_kept(heading, old_name, target, words)]
        return target, words


def _units_kept(heading: Cell, old_name: str, target: str, new_words: list[str]) -> list[str]:
    """--column does not undo a heading's unit. Its other words are only hints: "import max" is min_kw."""
    old_words = _words(_RATING.sub(" ", folded(old_name)))
    hints = _RATING.search(folded(old_name)) or {"q", "min", "max"}.intersection(old_words)
    if hints and not _KILO_PER_UNIT.keys() & new_words:
        mend = f'give quantity and unit too, as in --column "{old_name}={target}.p_kw"'
        raise heading.fault("may state a rating, a unit or a quantity", mend)
    return [word for word in old_words if re.fullmatch(_UNIT, word)]


def _words(text: str) -> list[str]:
    return [_SYNONYMS.get(word, word) for word in _WORD.findall(folded(text))]


def _is_qualifying(word: str) -> bool:
    return word in _WORDS or re.fullmatch(_UNIT, word) is not None


def _units_noted(note: str) -> list[str]:
    return _UNITS_OF_NOTE.findall(folded(note))


def _matches(text: str, folded_names: Mapping[str, str]) -> dict[str, list[str]]:
    """The names that the text could stand for, each with the words of unit and quantity that follow it."""
    key = folded(text)
    matches: dict[str, list[str]] = {name: [] for name, start in folded_names.items() if start == key}
    matches = matches or {
        name: _words(key[len(start) :]) for name, start in folded_names.items() if _qualifies(key, start)
    }
    if len({folded_names[name] for name in matches}) > 1:
        return matches
    # Between names that differ only by case or width, the exact spelling decides.
    return {name: words for name, words in matches.items() if text.startswith(name)} or matches


def _qualifies(key: str, start: str) -> bool:
    if not start or not key.startswith(start):
        return False
    splits_a_word = re.fullmatch("[a-z]{2}", key[len(start) - 1 : len(start) + 1])
    return not splits_a_word and is_qualifier(key[len(start) :])


def _only(heading: Cell, matches: Mapping[str, list[str]]) -> tuple[str, list[str]] | None:
    if len(matches) > 1:
        raise heading.fault(
            f"could be {' or '.join(sorted(matches))}", "write the exact name, then (kW) or (MW)"
        )
    return next(iter(matches.items()), None)


def _kilo_per_unit(heading: Cell, words: list[str], noted: list[str], unit: str | None) -> int:
    sources: dict[int, str] = {}
    option = _words(unit or "")
    for source, said in (("its heading", words), ("a title or note", noted), ("--unit", option)):
        for word in said:
            if word in _KILO_PER_UNIT:
                sources.setdefault(_KILO_PER_UNIT[word], source)
            elif word not in _WORDS:
                mend = "convert the values to kW, MW, kvar or Mvar, or ignore them with --column HEADER="
                raise heading.fault(f"is in {word} by {source}, which a plan cannot take", mend)
    if not sources:
        raise heading.fault("has no unit", "add (kW) or (MW) to the heading, or give --unit")
    if len(sources) > 1:
        cause = f"is in kW or kvar by {sources[1]}, but in MW or Mvar by {sources[1000]}"
        raise heading.fault(cause, "take away the one that is wrong")
    return next(iter(sources))


def _quantity(heading: Cell, target: str, words: list[str], noted: list[str]) -> Quantity:
    own_kinds, noted_kinds = ({_KINDS[word] for word in said if word in _KINDS} for said in (words, noted))
    kinds, bounds = own_kinds or noted_kinds, {"min", "max"}.intersection(words)
    if len(kinds) > 1 or len(bounds) > 1:
        raise heading.fault("is given two quantities", "name one in the heading, such as p_kw or q_kvar")
    if target == GRID and "q" in kinds:
        raise heading.fault("is reactive power, which grid does not take", "give it to a device")
    if target != GRID and bounds:
        raise heading.fault("is a limit, which only grid takes", "give a device p_kw or q_kvar")
    if bounds:
        return "min_kw" if "min" in bounds else "max_kw"
    return "q_kvar" if "q" in kinds else "p_kw"
