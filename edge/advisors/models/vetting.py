"""What a model file must be before onnxruntime sees it: small, whole, and made of standard operators."""

from collections.abc import Iterator
from typing import Any

import onnx
from google.protobuf.message import DecodeError, Message

from edge.advisors.models.tensors import BadModel
from edge.protocol.models import MAX_MODEL_BYTES

_STANDARD_DOMAINS = {"": "", "ai.onnx": "", "ai.onnx.ml": "ai.onnx.ml"}


def check_file(model: bytes) -> None:
    """Raises BadModel."""
    if len(model) > MAX_MODEL_BYTES:
        raise BadModel(f"It has {len(model)} bytes; the limit is {MAX_MODEL_BYTES // 2**20} MiB.")
    try:
        parsed = onnx.ModelProto.FromString(model)
    except DecodeError:
        raise BadModel("It is not an ONNX file.") from None
    if not parsed.HasField("graph"):
        raise BadModel("It is not an ONNX file.")
    if parsed.functions:
        raise BadModel("It defines operators of its own; inline its functions.")
    for part in _parts(parsed):
        if isinstance(part, onnx.TensorProto) and (part.external_data or part.data_location):
            raise BadModel("It refers to external data; save it as one file.")
        if isinstance(part, onnx.NodeProto) and not _is_standard(part):
            name = f"{part.domain}.{part.op_type}".lstrip(".")
            raise BadModel(f"It uses the custom operator {name[:80]!r}.")


def _parts(message: Any) -> Iterator[Message]:
    """By reflection, so that no subgraph, attribute or later kind of field can hide one."""
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _parts(inner)


def _is_standard(node: onnx.NodeProto) -> bool:
    """onnxruntime has operators of its own in the default domain too. A name that is not UTF-8 is bytes."""
    domain = _STANDARD_DOMAINS.get(node.domain)
    return domain is not None and isinstance(node.op_type, str) and onnx.defs.has(node.op_type, domain)
