"""Writes an ONNX graph, one operator a call."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from edge.advisors.models.tensors import Shapes

# Fixed, so that a newer onnx package writes nothing that a gateway's older runtime refuses.
_OPSET, _IR_VERSION = 17, 8

Value = str  # a tensor's name


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[bytes, onnx.TensorProto] = {}

    def op(self, kind: str, *inputs: Value | NDArray[Any], name: str = "", **attributes: Any) -> Value:
        """An array among the inputs becomes a constant."""
        return self._add(kind, inputs, [name or f"{kind}_{len(self._nodes)}"], attributes)

    def sorted_rows(self, matrix: Value, rows: int) -> Value:
        """Each column in rising order."""
        outputs = [f"{part}_{len(self._nodes)}" for part in ("Sorted", "Places")]
        return self._add("TopK", (matrix, np.array([rows])), outputs, {"axis": 0, "largest": 0})

    def model(self, inputs: Shapes, outputs: Shapes, metadata: Mapping[str, str] = {}) -> bytes:
        constants = list(self._constants.values())
        graph = helper.make_graph(self._nodes, "forecaster", _declared(inputs), _declared(outputs), constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="vpp-edge"
        )
        helper.set_model_props(model, dict(metadata))
        return bytes(model.SerializeToString())

    def _add(
        self,
        kind: str,
        inputs: tuple[Value | NDArray[Any], ...],
        outputs: list[Value],
        attributes: dict[str, Any],
    ) -> Value:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs[0]

    def _constant(self, array: NDArray[Any]) -> Value:
        """Equal constants are stored once."""
        tensor = numpy_helper.from_array(array.astype(np.float32 if array.dtype.kind == "f" else np.int64))
        content = tensor.SerializeToString()
        tensor.name = f"Constant_{len(self._constants)}"
        return str(self._constants.setdefault(content, tensor).name)


def _declared(shapes: Shapes) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()
    ]
