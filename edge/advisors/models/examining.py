"""Has an Examiner try a model, so that its hanging or crashing is only an exception here."""

from contextlib import closing
from typing import Any

from edge.advisors.models.tensors import BadModel
from edge.advisors.plugins import NotInstalled, lack_of
from edge.advisors.worker import STARTUP_S, Fault, Worker
from edge.site.advisors import MODEL

_DEADLINE_S = 30.0


class Interrupted(Exception):
    """Its worker died or ran out of time. On a busy machine, that need not be the model's fault."""


def examine(model: bytes, method: str, *arguments: object) -> Any:
    if lack := lack_of(MODEL):
        raise NotInstalled(f"A model {lack}.")
    try:
        with closing(Worker("edge.advisors.models.examiner:Examiner", model)) as worker:
            while not worker.is_ready(STARTUP_S):
                pass
            return worker.call(method, *arguments, deadline_s=_DEADLINE_S)
    except Fault as fault:
        raise (BadModel if fault.verdict == "failed" else Interrupted)(str(fault)) from None
