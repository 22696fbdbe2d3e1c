"""The back end that feeds the strategies a model's forecast. It runs in a worker."""

from collections.abc import Collection

from edge.advisors.forecast import Quantity, seasonal
from edge.advisors.history import DAY_STEPS
from edge.advisors.interface import Advice, Health, Task
from edge.advisors.models.runtime import Session
from edge.advisors.strategies import DECIDERS, FORECASTING
from edge.protocol.codec import digest
from edge.protocol.models import version_of
from edge.site.advisors import MODEL

_FITNESS = 0.75
_LEAST_RECENT_DAYS = 3.5
_DECIMALS = 3


class ModelBackend:
    kind = MODEL

    def __init__(self, model: bytes, serves: Collection[Quantity]) -> None:
        """The rules forecast whatever it has not earned."""
        self._session, self._serves, self._version = Session(model), serves, version_of(digest(model))

    def fitness(self, task: Task) -> float:
        """After a long outage its inputs would be mostly filling, on which it was never scored."""
        last_week = task.history.before(task.history.end_ms, 7 * DAY_STEPS)
        return (
            _FITNESS if task.strategy in FORECASTING and last_week.known_days >= _LEAST_RECENT_DAYS else 0.0
        )

    def health(self) -> Health:
        return Health()

    def advise(self, task: Task) -> Advice:
        own = self._session(task.history)
        forecast = {**seasonal(task.history), **{quantity: own[quantity] for quantity in self._serves}}
        raw = {
            f"{quantity}_quantiles_kw": kw.round(_DECIMALS).ravel().tolist() for quantity, kw in own.items()
        }
        return Advice(*DECIDERS[task.strategy](task, forecast), self._version, raw)
