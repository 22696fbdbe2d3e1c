"""Teaches Numba the `lanes` module, as LLVM vectors, and `caches`. Importing it imports Numba."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, typeof, types
from numba.core.cgutils import get_or_insert_function
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from edge.control import lanes
from edge.control.caches import prefetch, prefetch_code
from edge.control.parcel_type import Parcel

_ARITHMETIC = {
    "fadd": (operator.add, operator.iadd),
    "fsub": (operator.sub, operator.isub),
    "fmul": (operator.mul, operator.imul),
    "fdiv": (operator.truediv, operator.itruediv),
}
_FOR_READING, _AS_DATA = 0, 1
_FIRST_LEVEL, _SECOND_LEVEL = 3, 2  # of cache; code and data share the second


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
    """Like Numba's own, but with vectors for the fields that are lanes, and a parcel for a tuple."""
    if isinstance(example, np.recarray):
        return types.Array(_Record(example.dtype), 1, "C")
    if type(example) is tuple:
        return Parcel([type_of(part) for part in example])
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


def _larger(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", one, other), one, other)


def _where_positive(builder: Any, tests: Any, values: Any) -> Any:
    zeros = tests.type(None)
    return builder.select(builder.fcmp_ordered(">", tests, zeros), values, zeros)


for _instruction, _functions in _ARITHMETIC.items():
    for _function in _functions:
        # `contract` lets a product and a sum be one instruction, with one rounding.
        _teach_pairwise(_function, partial(getattr(ir.IRBuilder, _instruction), flags=["contract"]))
_teach_pairwise(lanes.larger, _larger)
_teach_pairwise(lanes.where_positive, _where_positive)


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


def _teach_reduction(function: Callable[..., float], emit: Callable[..., Any]) -> None:
    def lower(_context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        items = [builder.extract_element(*operands, _lane(lane)) for lane in range(signature.args[0].width)]
        return reduce(partial(emit, builder), items)

    type_callable(function)(lambda _context: lambda vector: types.float64)
    lower_builtin(function, Vector)(lower)


_teach_reduction(lanes.total, ir.IRBuilder.fadd)
_teach_reduction(lanes.most, _larger)


def _emit_prefetch(context: Any, builder: Any, start: Any, offset: Any, locality: int) -> Any:
    address = builder.gep(builder.bitcast(start, ir.IntType(8).as_pointer()), [offset])
    arguments = [address, *map(ir.IntType(32), (_FOR_READING, locality, _AS_DATA))]
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)
    return context.get_dummy_value()


type_callable(prefetch)(lambda _context: lambda record, offset: types.none)
type_callable(prefetch_code)(lambda _context: lambda offset: types.none)


@lower_builtin(prefetch, types.Record, types.Integer)  # type: ignore[untyped-decorator]
def _prefetch(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
    return _emit_prefetch(context, builder, operands[0], operands[1], _FIRST_LEVEL)


@lower_builtin(prefetch_code, types.Integer)  # type: ignore[untyped-decorator]
def _prefetch_code(context: Any, builder: Any, _signature: Any, operands: Any) -> Any:
    return _emit_prefetch(context, builder, builder.function, operands[0], _SECOND_LEVEL)
