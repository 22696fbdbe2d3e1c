"""What a chain of models describes: an inverter, its storage, and meters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from edge.field.identity import WrongDevice
from edge.field.sunspec.models import Model

COMMON = 1
# A float has no scale factor to outgrow, so those models come first.
METERS = (211, 212, 213, 214, 201, 202, 203, 204)
INVERTERS = (701, 111, 112, 113, 101, 102, 103)
USED_MODELS = {COMMON, *METERS, *INVERTERS, 120, 121, 122, 123, 124, 160, 702, 703, 704, 713, 802}

Places = tuple[tuple[int, str], ...]  # points, by model id and name


class Source(NamedTuple):
    """One point of one model."""

    model: Model
    name: str

    @property
    def value(self) -> float | None:
        return self.model.value(self.name)


@dataclass
class Equipment:
    models: list[Model]

    @property
    def common(self) -> Model:
        """That of the device that answers. Each device behind it brings another."""
        return next((model for model in self.models if model.id == COMMON), Model(COMMON, 0, 0))

    def is_made_by(self, maker: str) -> bool:
        return self.common.text("Mn").casefold().split()[:1] == [maker.casefold()]

    @property
    def meters(self) -> list[Model]:
        return self._distinct(METERS)

    @property
    def inverters(self) -> list[Model]:
        return self._distinct(INVERTERS)

    def _distinct(self, ids: tuple[int, ...]) -> list[Model]:
        """One device may give the same measurements in models of different ids."""
        found = []
        for part in self._parts():
            forms = [model for model in part if model.id in ids and model.point("W")]
            if forms:
                best = min(forms, key=lambda model: (model.value("W") is None, ids.index(model.id)))
                found += [model for model in forms if _family(model) == _family(best)]
        return found

    def _parts(self) -> Iterator[list[Model]]:
        part: list[Model] = []
        for model in self.models:
            if model.id == COMMON:
                yield part
                part = []
            part.append(model)
        yield part

    def model(self, model_id: int) -> Model | None:
        """Raises WrongDevice if there are several."""
        found = [model for model in self.models if model.id == model_id]
        if len(found) > 1:
            mend = "give each device a unit id of its own, or write a profile for it"
            raise WrongDevice(f"it has {len(found)} of SunSpec model {model_id}, and one is needed; {mend}")
        return found[0] if found else None

    def given(self, *places: tuple[int, str]) -> list[Source]:
        """Those of the points, by model id and name, that had a value at discovery."""
        sources = (Source(model, name) for model_id, name in places if (model := self.model(model_id)))
        return [source for source in sources if source.value is not None]

    def rating(self, *places: tuple[int, str]) -> Source | None:
        """The first that is above zero. Devices give zero, too, for what they lack."""
        return next((source for source in self.given(*places) if (source.value or 0) > 0), None)

    @property
    def state_of_charge(self) -> Source | None:
        return next(iter(self.given((713, "SoC"), (124, "ChaState"), (802, "SoC"))), None)


def _family(model: Model) -> int:
    return model.id // 10
