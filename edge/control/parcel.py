"""Hands Numba many tables as one argument. Importing it imports Numba.

With cold caches, unpacking a dozen arrays takes 5 µs a call. A parcel lists their addresses instead.
"""

import struct
from collections.abc import Iterator
from itertools import count
from typing import Any

from numba import types
from numba.extending import NativeValue, models, register_model, unbox


class Parcel(types.Tuple):  # type: ignore[misc]
    """What `wrap` returns. Compiled code sees it as the tuple of tables."""

    def __new__(cls, *_: object) -> "Parcel":
        return object.__new__(cls)  # the base class would make a plain tuple


register_model(Parcel)(models.TupleModel)


def wrap(tables: tuple[Any, ...]) -> tuple[bytes, object]:
    """The tables come along, so that they live as long as their addresses."""
    words = list(_words(tables))
    return struct.pack(f"{len(words)}P", *words), tables


def _words(tables: Any) -> Iterator[int]:
    if isinstance(tables, tuple):
        for table in tables:
            yield from _words(table)
    else:
        yield from (tables.ctypes.data, len(tables))


@unbox(Parcel)  # type: ignore[untyped-decorator]
def _unwrap(parcel: Parcel, wrapped: Any, unboxing: Any) -> Any:
    context, builder, python, places = unboxing.context, unboxing.builder, unboxing.pyapi, count()
    word_type = context.get_value_type(types.intp)
    words = builder.bitcast(python.bytes_as_string(python.tuple_getitem(wrapped, 0)), word_type.as_pointer())

    def rebuild(kind: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [rebuild(part) for part in kind])
        address, length = (builder.load(builder.gep(words, [word_type(next(places))])) for _ in range(2))
        table = context.make_array(kind)(context, builder)
        size = word_type(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
        data = builder.inttoptr(address, table.data.type)
        context.populate_array(table, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
        return table._getvalue()

    return NativeValue(rebuild(parcel))
