"""When the checker's memory is saved, and how long it is told that the daemon was down."""

import pytest

from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.memory_book import MemoryBook
from edge.store import tables
from tests.stores import open_writer
from tests.switching.yard import on_paper, yard


class Witness(Checker):
    def resume_memory(self, memory, down_s):
        self.down_s = down_s
        super().resume_memory(memory, down_s)


@pytest.fixture(scope="module")
def site():
    return on_paper(yard(devices__battery__max_operations_per_day=5))


@pytest.mark.parametrize(
    ("saved_ms", "now_ms", "down_s"),
    [(5000, 7500, 2.5), (5000, 4999, None), (None, 7500, None), (5000, None, None)],
)
def test_a_count_is_saved_as_it_changes_and_resumed_with_the_time_since(
    site, tmp_path, saved_ms, now_ms, down_s
):
    checker, successor = Checker(site), Witness(site)
    with open_writer(tmp_path) as writer:
        book = MemoryBook(checker, {}, writer, Clock(True))
        book.save_if_due(1000)
        checker.resume_memory({"operations/battery": [3, 86_400_000]}, None)
        book.save_if_due(saved_ms)
        book.save_if_due(6000)  # nothing is new, so this must not write
    with tables.reading_store(tmp_path) as database:
        MemoryBook(successor, {}, writer, Clock(True)).restore(database, now_ms)
    assert (successor.memory(), successor.down_s) == ({"operations/battery": [3, 86_400_000]}, down_s)
