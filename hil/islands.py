"""Which places are linked to which."""

from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

Place = TypeVar("Place", bound=Hashable)


def islands(places: Iterable[Place], links: Iterable[Sequence[Place]]) -> dict[Place, int]:
    """Numbers the sets of linked places from 0."""
    sets = {place: [place] for place in places}
    for one, other in links:
        if (kept := sets[one]) is not (absorbed := sets[other]):
            kept += absorbed
            sets.update(dict.fromkeys(absorbed, kept))
    numbers: dict[Place, int] = {}
    return {place: numbers.setdefault(members[0], len(numbers)) for place, members in sets.items()}


def reached(places: Iterable[Place], links: Iterable[Sequence[Place]], starts: Iterable[Place]) -> set[Place]:
    numbered = islands(places, links)
    fed = {numbered[place] for place in starts}
    return {place for place, island in numbered.items() if island in fed}
