"""Reads a history from a CSV file. What could be read two ways is refused: see docs/forecasts.md."""

from edge.training.history_csv.form import CsvForm
from edge.training.history_csv.reader import read_history_csv

__all__ = ["CsvForm", "read_history_csv"]
