"""A plot as the template draws it. Each `style` is a class of the style sheet."""

from dataclasses import dataclass, field
from typing import NamedTuple

from hil.report.axes import Tick
from hil.report.panels import Panel


class Shape(NamedTuple):
    style: str
    path: str


class Key(NamedTuple):
    style: str
    label: str


class Label(NamedTuple):
    place_pct: float
    place_px: float
    text: str
    style: str


@dataclass
class Plot:
    panel: Panel
    unit: str
    columns: int
    rows: int
    ticks: list[Tick]
    notes: list[str] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)  # the last is on top
    keys: list[Key] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    worst: list[Label] = field(default_factory=list)
    members: list["Plot"] = field(default_factory=list)
