"""What a Modbus bus needs of each device on it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set

from hil.devices.equipment import Equipment
from hil.devices.registers import Cell

LONGEST_READ_WORDS = 125


class Station(ABC):
    """What is written lies in the bus's memory, as stations can share registers."""

    def __init__(self, equipment: Equipment) -> None:
        self.equipment = equipment
        self.cells: set[Cell] = set()
        self.own_cells: set[Cell] = set()  # those that no other device can have too
        self.writable: set[Cell] = set()
        self.only_function_16: set[Cell] = set()
        self.longest_read_words = LONGEST_READ_WORDS

    @abstractmethod
    def shown(self) -> Mapping[Cell, int | None]:
        """The words of its readings. None for one that cannot be given."""

    @abstractmethod
    def take(self, cells: Set[Cell]) -> bool:
        """Acts on registers that have just been written. Returns False to refuse their values."""

    def tick(self) -> None:
        """Catches up with the plant."""
        self.equipment.count_energy()
