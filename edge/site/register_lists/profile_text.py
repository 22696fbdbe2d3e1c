"""The lines of an imported profile. They hold no row numbers, so a list's layout leaves no trace."""

from collections.abc import Iterator, Mapping, Sequence

from edge.site.profiles.profile import unit_of
from edge.site.register_lists.entry import Entry, Keys
from edge.site.register_lists.meanings import Term, control_for, points_for
from edge.site.register_lists.sheet import LeftOut
from edge.site.toml_text import pairs, quoted

_MAX_TITLE_CHARS = 100
_MAX_UNIT_CHARS = 24


def head_lines(assumed: Sequence[str], keys: Keys) -> Iterator[str]:
    yield from map(_comment, assumed)
    yield from (pairs({key: value}) for key, value in keys.items())


def point_lines(points: Mapping[str, Sequence[Term]], entries: Sequence[Entry]) -> Iterator[str]:
    """A row that becomes one of the gateway's points is not read under its own name as well."""
    yield "\n[points]"
    for name, terms in points.items():
        yield from _lines(points_for(name, terms), ", ".join(term.entry.row.title for term in terms))
    renamed = {terms[0].entry.name for terms in points.values() if len(terms) == 1}
    renamed -= {entry.other.name for entry in entries if entry.other}
    for entry in entries:
        if entry.name not in renamed:
            own = entry.points(entry.name)
            if entry.unit != unit_of(entry.name):
                own[entry.name] = own[entry.name] | {"unit": entry.unit[:_MAX_UNIT_CHARS]}
            is_evident = entry.row["name"].casefold().replace(" ", "_") == entry.name
            yield from _lines(own, "" if is_evident else entry.row["name"])


def control_lines(controls: Mapping[str, Sequence[Term]]) -> Iterator[str]:
    if controls:
        yield "\n[controls]"
    for name, (term,) in controls.items():
        yield from _lines({name: control_for(name, term)}, term.entry.row.title)


def left_out_lines(left_out: Sequence[LeftOut]) -> Iterator[str]:
    if left_out:
        yield "\n# Left out:"
    for row, why in left_out:
        yield _comment(f"{row.title[:_MAX_TITLE_CHARS]} {why.rpartition('; ')[0] or why}.")


def _lines(points: Mapping[str, Keys], title: str) -> Iterator[str]:
    first, *others = (pairs({name: keys}) for name, keys in points.items())
    yield f"{first}  {_comment(title[:_MAX_TITLE_CHARS])}" if title else first
    yield from others


def _comment(text: str) -> str:
    return f"# {quoted(text)[1:-1]}"
