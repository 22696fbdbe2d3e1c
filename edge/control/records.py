"""Record layouts as classes: NumPy takes a dtype from them, and mypy checks the kernel by them."""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol, TypeVar, get_args, get_origin, get_type_hints, overload

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Small = Annotated[int, np.int32]  # the step waits for each cache line that a record takes


class Record:
    """A layout, never instantiated. `Annotated[Floats, (float, 4)]` is a field of four floats.

    A field may be a table of fixed length in the same way.
    """


R = TypeVar("R", bound=Record)
R_co = TypeVar("R_co", bound=Record, covariant=True)

_dtypes: dict[type[Record], np.dtype[Any]] = {}


class Table(Protocol[R_co]):
    """A one-dimensional NumPy record array."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[R_co]: ...
    @overload
    def __getitem__(self, index: int) -> R_co: ...
    @overload
    def __getitem__(self, index: slice) -> "Table[R_co]": ...
    @overload
    def __getitem__(self, index: str | list[str]) -> NDArray[Any]: ...


def new_table(layout: type[R], length: int) -> Table[R]:
    table: Any = np.zeros(length, _dtype_of(layout)).view(np.recarray)
    return table  # type: ignore[no-any-return]


def offset_of(layout: type[Record], field: str) -> int:
    fields: Any = _dtype_of(layout).fields
    return int(fields[field][1])


def fill(record: Record, **fields: object) -> None:
    for name, value in fields.items():
        record[name] = value  # type: ignore[index]


def _element_dtype(annotation: Any) -> Any:
    if isinstance(annotation, tuple) and annotation[0] in Record.__subclasses__():
        return _dtype_of(annotation[0]), annotation[1]
    return annotation


def _dtype_of(layout: type[Record]) -> np.dtype[Any]:
    if layout not in _dtypes:
        _dtypes[layout] = _lay_out(layout)
    return _dtypes[layout]


def _lay_out(layout: type[Record]) -> np.dtype[Any]:
    fields: list[Any] = []
    for name, hint in get_type_hints(layout, include_extras=True).items():
        assert not hasattr(np.record, name), f"NumPy's own attribute would hide the field {name}"
        if get_origin(hint) is Annotated:
            fields.append((name, _element_dtype(get_args(hint)[1])))
        else:
            fields.append((name, _dtype_of(hint) if issubclass(hint, Record) else hint))
    return np.dtype(fields, align=True)
