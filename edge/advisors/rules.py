"""The back end that is always there."""

from importlib.metadata import version

from edge.advisors.forecast import seasonal
from edge.advisors.interface import Advice, Health, Task
from edge.advisors.strategies import DECIDERS
from edge.site.advisors import RULES

FITNESS = 0.5


class Rules:
    kind = RULES

    def __init__(self) -> None:
        self._version = version("vpp-edge")

    def fitness(self, task: Task) -> float:
        return FITNESS

    def health(self) -> Health:
        return Health()

    def advise(self, task: Task) -> Advice:
        return Advice(*DECIDERS[task.strategy](task, seasonal(task.history)), self._version)
