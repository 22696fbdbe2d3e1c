"""Stretches of the checker's tables as plain bytes, with a layout that names every field and row in them.

Copying bytes is all that the control loop can afford. The names let another version, or another site
file, take them in.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

RowKey = tuple[int, str]


class Place(NamedTuple):
    """Of a field in a row."""

    offset: int
    dtype: str
    shape: Sequence[int]
    strides: Sequence[int]


class Layout(NamedTuple):
    """The names repeat if there are more rows: once for each plan, say."""

    names: Sequence[str]
    row_bytes: int
    fields: dict[str, Place]

    def keys(self, data: bytes) -> list[RowKey]:
        count = len(self.names)
        return [(row // count, self.names[row % count]) for row in range(len(data) // self.row_bytes)]

    def columns(self, data: bytes | bytearray) -> dict[str, NDArray[Any]]:
        """Views, by dotted name."""
        if not (count := len(data) // self.row_bytes):
            return {}
        return {
            name: np.ndarray((count, *shape), _number_type(dtype), data, offset, (self.row_bytes, *strides))
            for name, (offset, dtype, shape, strides) in self.fields.items()
        }


class Span:
    """In each row of a table, the bytes from the field `first` to the field `last`."""

    def __init__(self, table: Any, names: Sequence[str] = ("",), first: str = "", last: str = "") -> None:
        records = np.asarray(table)
        self._names, self._dtype = names, records.dtype
        self._start = _extent(records.dtype, first)[0]
        self._end = _extent(records.dtype, last or first)[1]
        rows = records.view(np.uint8).reshape(len(records), records.itemsize)
        # One item a row, which NumPy copies many times faster than single bytes.
        self._rows = rows[:, self._start : self._end].view(f"V{self._end - self._start}")
        self.read = self._rows.tobytes

    @cached_property
    def layout(self) -> Layout:
        fields = {
            name: place._replace(offset=place.offset - self._start)
            for name, place in _places(self._dtype).items()
            if self._start <= place.offset < self._end
        }
        return Layout(self._names, self._end - self._start, fields)

    def write(self, data: bytes | bytearray) -> None:
        self._rows[:] = np.frombuffer(data, self._rows.dtype).reshape(self._rows.shape)

    def take(self, layout: Layout, data: bytes, only_rows: Sequence[int] | None = None) -> None:
        """Takes the fields and rows that both sides have. The rest stays as it is."""
        own_data = bytearray(self.read())
        own_columns = self.layout.columns(own_data)
        keys = layout.keys(data)
        rows, own_rows = matching_rows(keys, self.layout.keys(bytes(own_data)), only_rows)
        for name, column in layout.columns(data).items():
            if (own := own_columns.get(name)) is not None and own.ndim == column.ndim:
                common: Any = [
                    slice(min(sizes)) for sizes in zip(own.shape[1:], column.shape[1:], strict=True)
                ]
                own[own_rows, *common] = column[rows, *common]
        self.write(own_data)


def matching_rows(
    keys: Sequence[RowKey], other_keys: Sequence[RowKey], only_rows: Sequence[int] | None = None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    others = {key: row for row, key in enumerate(other_keys)}
    rows = [row for row in (range(len(keys)) if only_rows is None else only_rows) if keys[row] in others]
    return np.array(rows, np.intp), np.array([others[keys[row]] for row in rows], np.intp)


def _number_type(name: str) -> np.dtype[Any]:
    if (dtype := np.dtype(name)).kind not in "biufc":
        raise ValueError(f"{name} is not a type of number")
    return dtype


def _extent(dtype: np.dtype[Any], dotted_name: str) -> tuple[int, int]:
    start = 0
    for name in filter(None, dotted_name.split(".")):
        assert dtype.fields is not None
        dtype, offset = dtype.fields[name][:2]
        start += offset
    return start, start + dtype.itemsize


@cache
def _places(dtype: np.dtype[Any]) -> dict[str, Place]:
    return dict(_leaves(dtype, "", Place(0, "", (), ())))


def _leaves(dtype: np.dtype[Any], name: str, place: Place) -> Iterator[tuple[str, Place]]:
    element = dtype.base
    strides = [element.itemsize * int(np.prod(dtype.shape[axis + 1 :])) for axis in range(dtype.ndim)]
    place = Place(place.offset, element.str, (*place.shape, *dtype.shape), (*place.strides, *strides))
    if element.fields is None:
        yield name.lstrip("."), place
        return
    for inner, (inner_dtype, offset, *_) in element.fields.items():
        yield from _leaves(inner_dtype, f"{name}.{inner}", place._replace(offset=place.offset + offset))
