"""Runs the kernel's source on plain objects: many times quicker than on records, and with no build."""

from functools import cache
from types import SimpleNamespace

import numpy as np

_MOST_ROWS_AT_ONCE = 256
_LARGE_ROW_BYTES = 65_536


def interpreted(entry):
    """Stands in for the compiled entry. The tables are copied in for each call, and out after it."""

    def call(*arguments):
        mirrors = []
        result = entry(*[_mirror(argument, mirrors) for argument in arguments])
        for mirror in mirrors:
            mirror.write_back()
        return result

    return call


def as_if_compiled(entry, *_examples):
    return SimpleNamespace(entry_point=interpreted(entry))


def _mirror(argument, mirrors):
    if isinstance(argument, tuple):
        return tuple.__new__(type(argument), [_mirror(part, mirrors) for part in argument])  # named or not
    if not isinstance(argument, np.ndarray | np.generic):
        return argument
    if not argument.dtype.names:
        return argument if argument.shape else argument.item()
    if argument.shape and argument.itemsize > _LARGE_ROW_BYTES:
        return [_mirror(record, mirrors) for record in argument]
    if argument.shape:
        mirrors.append(table := _Table(np.asarray(argument), {}))
        return table[:]
    mirrors.append(record := _record_class(argument.dtype)(argument))
    return record


class _Table:
    """Copies only the rows that are used, since most of a network's tables is spare room."""

    def __init__(self, table, rows):
        self._table, self._layout, self._rows = table, _layout(table.dtype), rows

    def __len__(self):
        return len(self._table)

    def __getitem__(self, index):
        if type(index) is slice:
            places = range(len(self._table))[index]
            if len(places) > _MOST_ROWS_AT_ONCE and places == range(len(places)):
                return _Table(self._table[index], self._rows)
            return [self[place] for place in places]
        if index < 0:
            index += len(self._table)
        if (row := self._rows.get(index)) is None:
            row = self._rows[index] = self._layout.to_object(self._table[index].item())
        return row

    def write_back(self):
        for index, row in self._rows.items():
            self._table[index] = self._layout.to_tuple(row)


class _LanesField:
    """A store copies, and spreads a float over the lanes. So an earlier read stays, as once compiled."""

    def __init__(self, name, width):
        self._name, self._ones = name, np.ones(width)

    def __set__(self, row, value):
        row.__dict__[self._name] = self._ones * value


def _lanes_fields(dtype):
    return {name: _LanesField(name, *dtype[name].shape) for name in dtype.names if dtype[name].base.metadata}


@cache
def _record_class(dtype):
    return type("Record", (_Record,), _lanes_fields(dtype))


class _Record:
    """Copies only the fields that are used."""

    __slots__ = ("__dict__", "_mirrors", "_record")

    def __init__(self, record):
        self._record, self._mirrors = record, []
        self.__dict__.update({name: record[name] for name in _lanes_fields(record.dtype)})

    def __getattr__(self, name):
        value = self.__dict__[name] = _mirror(self._record[name], self._mirrors)
        return value

    def write_back(self):
        for name, value in self.__dict__.items():
            if np.isscalar(value) or name in vars(type(self)):
                self._record[name] = value
        for mirror in self._mirrors:
            mirror.write_back()


class _Layout:
    def __init__(self, dtype):
        self._names = dtype.names
        lanes = _lanes_fields(dtype)
        self._class = type("Row", (), lanes)
        self._records = [(name, _layout(dtype[name])) for name in dtype.names if dtype[name].names]
        self._arrays = [name for name in dtype.names if dtype[name].shape and name not in lanes]
        self._tables = [(name, _layout(dtype[name].base)) for name in self._arrays if dtype[name].base.names]

    def to_object(self, values):
        row = self._class()
        fields = row.__dict__ = dict(zip(self._names, values, strict=True))
        for name, layout in self._records:
            fields[name] = layout.to_object(fields[name])
        for name in self._arrays:
            fields[name] = fields[name].tolist()
        for name, layout in self._tables:
            fields[name] = [layout.to_object(inner) for inner in fields[name]]
        return row

    def to_tuple(self, row):
        fields = row.__dict__
        for name, layout in self._records:
            fields[name] = layout.to_tuple(fields[name])
        for name, layout in self._tables:
            fields[name] = [layout.to_tuple(inner) for inner in fields[name]]
        return tuple(fields.values())


_layout = cache(_Layout)
