"""Tries out a model that is not to be trusted yet. It runs in a worker."""

from collections.abc import Sequence

import numpy as np

from edge.advisors.forecast import Quantity, errors_kw
from edge.advisors.history import DAY_STEPS, RECENT_STEPS, History
from edge.advisors.models.manifest import manifest_of, vector_of
from edge.advisors.models.runtime import Session
from edge.advisors.models.tensors import BadModel, check_outputs, inputs_from
from edge.advisors.models.vetting import check_file
from edge.protocol.codec import encode
from edge.protocol.models import Manifest

_TOLERANCE = 1e-3  # of an output's largest value: processors round differently


class Examiner:
    def __init__(self, model: bytes) -> None:
        check_file(model)
        self._session = Session(model)

    def manifest(self) -> bytes:
        inputs = inputs_from(_test_history(), self._session.inputs)
        outputs = self._session.run(inputs)
        check_outputs({name: values.shape for name, values in outputs.items()})
        manifest = manifest_of(inputs, outputs)
        self.check(manifest)
        return encode(manifest)

    def check(self, manifest: Manifest) -> None:
        inputs, expected = vector_of(manifest)
        if {name: list(values.shape) for name, values in inputs.items()} != self._session.inputs:
            raise BadModel("Its inputs are not those of its manifest.")
        outputs = self._session.run(inputs)
        check_outputs({name: values.shape for name, values in outputs.items()})
        if outputs.keys() != expected.keys():
            raise BadModel("Its outputs are not those of its manifest.")
        for name, values in expected.items():
            if not np.abs(outputs[name] - values).max() <= _TOLERANCE * max(np.abs(values).max(), 1e-3):
                raise BadModel(f"It does not give the {name} of its test vector.")

    def errors_kw(self, history: History, origins_ms: Sequence[int]) -> dict[Quantity, float]:
        return errors_kw(self._session, history, origins_ms)


def _test_history() -> History:
    """Made up, and with no two days alike."""
    days = np.arange(RECENT_STEPS) / DAY_STEPS
    load_kw = 2 + np.sin(2 * np.pi * days) + 0.5 * np.sin(17 * days)
    return History(0, load_kw, np.maximum(-np.cos(2 * np.pi * days), 0) * (2 + np.sin(days)))
