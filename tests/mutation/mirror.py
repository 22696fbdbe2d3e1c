"""Runs the kernel's source on plain objects: many times quicker than on records, and with no build."""

from functools import cache

import numpy as np


def interpreted(entry):
    """Stands in for the compiled entry. The tables are copied in before each call, and out after it."""

    def call(*arguments):
        tables = []
        result = entry(*[_mirror(argument, tables) for argument in arguments])
        for table, layout, rows in tables:
            if rows:
                table[:] = [layout.to_tuple(row) for row in rows]
        return result

    return call


def _mirror(argument, tables):
    if isinstance(argument, tuple):
        parts = [_mirror(part, tables) for part in argument]
        return type(argument)(*parts) if hasattr(argument, "_fields") else tuple(parts)
    if not (isinstance(argument, np.ndarray) and argument.dtype.names):
        return argument
    table, layout = np.asarray(argument), _layout(argument.dtype)
    rows = [layout.to_object(row) for row in table.tolist()]
    tables.append((table, layout, rows))
    return rows


class _Layout:
    def __init__(self, dtype):
        self._names = dtype.names
        self._class = type("Row", (), {})
        self._records = [(name, _layout(dtype[name])) for name in dtype.names if dtype[name].names]
        self._arrays = [name for name in dtype.names if dtype[name].shape]

    def to_object(self, values):
        row = self._class()
        fields = row.__dict__ = dict(zip(self._names, values, strict=True))
        for name, layout in self._records:
            fields[name] = layout.to_object(fields[name])
        for name in self._arrays:
            fields[name] = fields[name].tolist()
        return row

    def to_tuple(self, row):
        fields = row.__dict__
        for name, layout in self._records:
            fields[name] = layout.to_tuple(fields[name])
        return tuple(fields.values())


_layout = cache(_Layout)
