"""What the user says about a list, where it does not say so itself."""

from dataclasses import dataclass
from pathlib import Path

from edge.site.profiles.points import Order, Table
from edge.site.register_lists.addresses import Counting
from edge.site.register_lists.scales import Scaling


@dataclass(frozen=True)
class Choices:
    points: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    map_path: Path | None = None
    counting: Counting | None = None
    table: Table | None = None
    word_order: Order | None = None
    byte_order: Order | None = None
    scaling: Scaling | None = None
    skip_bad_rows: bool = False
