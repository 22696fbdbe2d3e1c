"""The one place that imports onnxruntime: one thread, and no telemetry."""

import os

from edge.advisors.forecast import Forecast
from edge.advisors.history import History
from edge.advisors.models.tensors import BadModel, Tensors, check_inputs, forecast_from, inputs_from

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is on by default, and read on import

import onnxruntime

_ONLY_FATAL_LOGS = 4


class Session:
    """A Forecaster, for a model that has been vetted. It raises BadModel, and may also hang or crash."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_LOGS
        options.add_session_config_entry("session.load_model_format", "ONNX")  # the one that was vetted
        try:
            self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors have no base of their own
            raise BadModel(f"onnxruntime cannot load it: {error}") from error
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        for tensor in (*inputs, *outputs):
            if tensor.type != "tensor(float)":
                raise BadModel(f"Its {tensor.name[:40]!r} is a {tensor.type}, not a tensor of float32.")
        self.inputs = {tensor.name: _shape(tensor.shape) for tensor in inputs}
        self._output_names = [tensor.name for tensor in outputs]
        check_inputs(self.inputs)

    def __call__(self, history: History) -> Forecast:
        return forecast_from(self.run(inputs_from(history, self.inputs)), history)

    def run(self, inputs: Tensors) -> Tensors:
        try:
            return dict(zip(self._output_names, self._session.run(None, dict(inputs)), strict=True))
        except Exception as error:
            raise BadModel(f"It fails when it is run: {error}") from error


def _shape(declared: list[object]) -> list[int]:
    """Exporters leave the batch open. Any other open size becomes 0."""
    return [size if isinstance(size, int) else int(axis == 0) for axis, size in enumerate(declared)]
