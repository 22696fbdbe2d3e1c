"""Reads a plan from a CSV or xlsx table. What could be read two ways is refused: see docs/plan-tables.md."""

from edge.plane.table.reader import Table, read_table

__all__ = ["Table", "read_table"]
