"""Which files may be a model."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from edge import plane
from edge.advisors.models.examiner import Examiner
from edge.advisors.models.tensors import BadModel
from edge.advisors.models.vetting import check_file
from hil.made_models import last_week_model
from tests.training.support import yesterday_times


def changed(change, fault=None):
    model = onnx.load_from_string(last_week_model(fault))
    change(model)
    return model.SerializeToString()


def elsewhere(tensor):
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def loop_body(model):
    return model.graph.node[-1].attribute[0].g


def external_constant():
    return helper.make_node("Constant", [], ["c"], value=elsewhere(numpy_helper.from_array(np.ones(1))))


def renamed_input(model):
    for node in model.graph.node:
        node.input[:] = ["price" if name == "load_kw" else name for name in node.input]
    model.graph.input[0].name = "price"


REFUSED = {
    "empty": (b"", "not an ONNX file"),
    "text": (b"time,load\n1,2\n", "not an ONNX file"),
    "cut short": (last_week_model()[:200], "not an ONNX file"),
    "too large": (bytes(8 * 2**20 + 1), "the limit is 8 MiB"),
    "external weights": (changed(lambda model: elsewhere(model.graph.initializer[0])), "external data"),
    "an external constant in a loop": (
        changed(lambda model: loop_body(model).node.append(external_constant()), "hang"),
        "external data",
    ),
    "a custom operator": (
        changed(lambda model: setattr(model.graph.node[0], "domain", "com.microsoft")),
        "custom operator 'com.microsoft.Slice'",
    ),
    "the runtime's own operator in a loop": (
        changed(lambda model: setattr(loop_body(model).node[0], "op_type", "MemcpyToHost"), "hang"),
        "custom operator 'MemcpyToHost'",
    ),
    "a function": (changed(lambda model: model.functions.add(name="Mine")), "operators of its own"),
    "an unknown input": (changed(renamed_input), "input 'price' is none of load_kw, pv_kw, week_step"),
    "two quantiles": (yesterday_times([0.9, 1.1]), r"\[1, 2, 48\], not \[1, 3, 48\]"),
    "always NaN": (yesterday_times([np.nan] * 3), "not finite"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused(name):
    model, why = REFUSED[name]
    with pytest.raises(BadModel, match=why):
        Examiner(model).manifest()


def test_the_plane_refuses_to_sign_what_a_gateway_would_refuse():
    with pytest.raises(ValueError, match="external data"):
        plane.offer_model("site", REFUSED["external weights"][0], plane.Key())


@settings(max_examples=300)
@given(st.integers(0, len(last_week_model("hang")) - 1), st.integers(0, 255))
def test_a_changed_byte_is_refused_or_leaves_only_standard_operators(place, value):
    model = bytearray(last_week_model("hang"))
    model[place] = value
    try:
        check_file(bytes(model))
    except BadModel:
        return
    assert all(onnx.defs.has(node.op_type) for node in onnx.load_from_string(bytes(model)).graph.node)
