"""What a SunSpec device is taken to offer, until it has been asked."""

from collections.abc import Collection, Iterator

from edge.site.profiles.profile import Fallback, Profile, Quantity
from edge.site.section import Section

_STEP_OF_RATING = 0.01  # a limit in whole per cent


class Offers(Section):
    p_kw: bool = False
    q_kvar: bool = False
    position: bool = False


class SunSpecProfile(Profile):
    """Each point says, for people, where in the models it is found."""

    points: dict[str, str]
    controls: Offers

    @property
    def fallback(self) -> Fallback:
        return Fallback.UNKNOWN

    def resolution_kw(self, rating_kw: float) -> float:
        return _STEP_OF_RATING * rating_kw

    def written_places(self, quantities: Collection[Quantity]) -> Iterator[str]:
        if quantities:
            yield "the SunSpec controls"
