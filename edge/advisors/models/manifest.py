"""A model's manifest: made by running it where it is signed, and checked by running it on the gateway."""

import math

import numpy as np

from edge.advisors.models.tensors import BadModel, Tensors, check_inputs, check_outputs
from edge.protocol.models import Manifest, Tensor

_FLOAT = np.dtype("<f4")


def manifest_of(inputs: Tensors, outputs: Tensors) -> Manifest:
    def listed(tensors: Tensors) -> list[Tensor]:
        return [
            Tensor(name=name, shape=list(values.shape), test=values.astype(_FLOAT).tobytes())
            for name, values in tensors.items()
        ]

    return Manifest(inputs=listed(inputs), outputs=listed(outputs))


def vector_of(manifest: Manifest) -> tuple[Tensors, Tensors]:
    """Its inputs and outputs. Raises BadModel."""
    check_inputs({each.name: each.shape for each in manifest.inputs})
    check_outputs({each.name: each.shape for each in manifest.outputs})
    return _unpacked(manifest.inputs), _unpacked(manifest.outputs)


def _unpacked(listed: list[Tensor]) -> Tensors:
    tensors = {}
    for each in listed:
        if each.name in tensors or len(each.test) != _FLOAT.itemsize * math.prod(each.shape):
            raise BadModel(f"Its manifest has {each.name} twice, or with a test vector of another shape.")
        tensors[each.name] = np.frombuffer(each.test, _FLOAT).reshape(each.shape)
        if not np.isfinite(tensors[each.name]).all():
            raise BadModel(f"Its test vector for {each.name} is not finite.")
    return tensors
