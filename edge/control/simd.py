"""Teaches Numba the `lanes` module, as LLVM vectors. Importing it imports Numba."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, typeof, types
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from edge.control import lanes

_ARITHMETIC = {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")

    def can_convert_from(self, _context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float) else None


class _Record(types.Record):  # type: ignore[misc]
    """Numba would work out the dtype from the fields, and knows none for a vector."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        fields = (dtype.fields or {}).items()
        members = [(name, {"type": _element_type(field[0]), "offset": field[1]}) for name, field in fields]
        super().__init__(members, dtype.itemsize, aligned=False)  # a vector is aligned only as a float is

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype


register_model(_Record)(models.RecordModel)


def type_of(example: object) -> Any:
    """Like Numba's own, but with vectors for the fields that are lanes."""
    if isinstance(example, np.recarray):
        return types.Array(_Record(example.dtype), 1, "C")
    return typeof(example)


def _element_type(dtype: np.dtype[Any]) -> Any:
    if dtype.subdtype:
        element, shape = dtype.subdtype
        return Vector(*shape) if element.metadata else types.NestedArray(_element_type(element), shape)
    return _Record(dtype) if dtype.fields else from_dtype(dtype)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.DoubleType(), vector.width))


def _lane(index: int) -> Any:
    return ir.IntType(32)(index)


def _vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(ir.DoubleType(), len(values))(ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, _lane(index))
    return vector


@lower_cast(types.Float, Vector)  # type: ignore[untyped-decorator]
def _broadcast(_context: Any, builder: Any, _source: Any, target: Vector, value: Any) -> Any:
    return _vector_of(builder, [value] * target.width)


def _teach_pairwise(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def typer(one: Any, other: Any) -> Any:
        vectors = {operand for operand in (one, other) if not isinstance(operand, types.Float)}
        return vectors.pop() if len(vectors) == 1 and isinstance(*vectors, Vector) else None  # type: ignore[call-arg]

    def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        kinds = zip(operands, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *kind, signature.return_type) for kind in kinds))

    type_callable(function)(lambda _context: typer)
    for kinds in ((Vector, Vector), (Vector, types.Float), (types.Float, Vector)):
        lower_builtin(function, *kinds)(lower)


for _instruction, _functions in _ARITHMETIC.items():
    for _function in _functions:
        _teach_pairwise(_function, getattr(ir.IRBuilder, _instruction))
_teach_pairwise(lanes.larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_item(_context: Any) -> Callable[..., Any]:
    return lambda vector, index: types.float64 if isinstance(vector, Vector) else None


@lower_builtin(operator.getitem, Vector, types.Integer)  # type: ignore[untyped-decorator]
def _item(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
    return builder.extract_element(*operands)


@type_callable(lanes.lanes)  # type: ignore[untyped-decorator]
def _type_lanes(_context: Any) -> Callable[..., Any]:
    return lambda first, second, third=None, fourth=None: Vector(2 if third is None else 4)


@lower_builtin(lanes.lanes, types.VarArg(types.Float))  # type: ignore[untyped-decorator]
def _lanes(_context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
    return _vector_of(builder, list(operands))


@type_callable(lanes.total)  # type: ignore[untyped-decorator]
def _type_total(_context: Any) -> Callable[..., Any]:
    return lambda vector: types.float64


@lower_builtin(lanes.total, Vector)  # type: ignore[untyped-decorator]
def _total(_context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    items = [builder.extract_element(operands[0], _lane(index)) for index in range(signature.args[0].width)]
    return reduce(builder.fadd, items)
