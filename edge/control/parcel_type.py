"""Teaches Numba a parcel. Importing it imports Numba.

Compiled code gets only the address of its words, so a build that runs without Numba can be called alike.
"""

from itertools import count
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, lower_builtin, models, register_model, type_callable, unbox

from edge.control.parcel import unwrap


class Parcel(types.Type):  # type: ignore[misc]
    def __init__(self, tables: Any) -> None:
        self.tables = types.Tuple(tables)
        super().__init__(f"Parcel{len(tables)}")

    @property
    def key(self) -> Any:
        return self.tables


@register_model(Parcel)
class _ParcelModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, parcel: Parcel) -> None:
        super().__init__(manager, parcel, ir.IntType(8).as_pointer())


@unbox(Parcel)  # type: ignore[untyped-decorator]
def _unbox(_parcel: Parcel, wrapped: Any, unboxing: Any) -> Any:
    return NativeValue(unboxing.pyapi.bytes_as_string(unboxing.pyapi.tuple_getitem(wrapped, 0)))


type_callable(unwrap)(lambda _context: lambda parcel: parcel.tables)


@lower_builtin(unwrap, Parcel)  # type: ignore[untyped-decorator]
def _unwrap(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
    word_type, places = context.get_value_type(types.intp), count()
    words = builder.bitcast(operands[0], word_type.as_pointer())

    def rebuild(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [rebuild(part) for part in kind])
        address, length = (builder.load(builder.gep(words, [word_type(next(places))])) for _ in range(2))
        table = context.make_array(kind)(context, builder)
        size = word_type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(address, table.data.type)
        context.populate_array(table, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
        return table._getvalue()

    return rebuild(signature.return_type)
