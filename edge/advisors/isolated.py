"""A back end in a worker: started when it is first asked about, and afresh after each fault."""

from collections.abc import Collection
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from edge.advisors.interface import Advice, Health, Task
from edge.advisors.worker import Fault, Worker
from edge.site.advisors import MODEL

T = TypeVar("T")

_HEALTH, _FITNESS, _ADVICE = TypeAdapter(Health), TypeAdapter(float), TypeAdapter(Advice)


class Isolated:
    """A Backend whose calls raise a Fault, within the deadline."""

    def __init__(self, kind: str, deadline_s: float, factory: str, *arguments: object) -> None:
        self.kind = kind
        self._deadline_s, self._factory, self._arguments = deadline_s, factory, arguments
        self._worker: Worker | None = None

    @property
    def pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    def health(self, wait_s: float = 0.0) -> Health:
        self._worker = self._worker or Worker(self._factory, *self._arguments)
        try:
            is_ready = self._worker.is_ready(wait_s)
        except Fault:
            self.close()
            raise
        return self._call(_HEALTH, "health") if is_ready else Health(False, "It is starting.")

    def fitness(self, task: Task) -> float:
        return self._call(_FITNESS, "fitness", task)

    def advise(self, task: Task) -> Advice:
        return self._call(_ADVICE, "advise", task)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None

    def _call(self, shape: TypeAdapter[T], method: str, *arguments: Any) -> T:
        assert self._worker is not None, "only a healthy back end is asked"
        try:
            return shape.validate_python(self._worker.call(method, *arguments, deadline_s=self._deadline_s))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, (f"{method}()", *fault["loc"])))
            raise Fault("failed", f"{place[:100]}: {fault['msg']}.") from None
        except Fault:
            self.close()
            raise


def isolated_model(model: bytes, serves: Collection[str], deadline_s: float) -> Isolated:
    return Isolated(MODEL, deadline_s, "edge.advisors.models.backend:ModelBackend", model, serves)


def isolated_plugin(name: str, deadline_s: float) -> Isolated:
    return Isolated(name, deadline_s, "edge.advisors.plugins:load", name)
