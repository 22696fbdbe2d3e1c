"""Judges the captures in a state folder: against the journal, and by running them again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge.protocol.codec import digest
from edge.replay.differences import Difference, differences
from edge.replay.explanation import Section, explain
from edge.replay.folder import CaptureFile, Folder
from edge.replay.packing import MALFORMED, Summary, Unusable, unpack_capture
from edge.replay.player import DoesNotApply, Player
from edge.site.reading import shown
from edge.site.site import Site
from edge.store import journal
from edge.store.database import StoreError
from edge.store.tables import reading_store


@dataclass
class Report:
    file: CaptureFile
    result: Literal["listed", "same", "different", "unusable", "does_not_apply"] = "listed"
    problem: str | None = None
    summary: Summary | None = None
    is_in_journal: bool = False
    differences: list[Difference] = field(default_factory=list)
    explanation: dict[str, Section] | None = None


class Audit:
    def __init__(self, state_dir: Path) -> None:
        self.journal_problem: str | None = None
        self._folder = Folder(state_dir)
        self._digests: dict[str, object] = {}
        # The journal first: a running daemon writes a file before its record.
        try:
            with reading_store(state_dir) as database:
                for record in journal.records(database, None):
                    if record["kind"] == "capture":
                        self._digests[str(record.get("file"))] = record.get("sha256")
        except StoreError as error:
            self.journal_problem = str(error)
        present = self._folder.files()
        self.files = sorted({*present, *self._recorded_after(present)})

    def describe(self, file: CaptureFile) -> Report:
        with self._reporting(file) as report:
            report.summary = file.summary()
        return report

    def replay(self, file: CaptureFile, changed: Site | None = None, last_cycle: int | None = None) -> Report:
        """`last_cycle` is explained."""
        with self._reporting(file) as report:
            data = file.path.read_bytes()
            if report.is_in_journal and self._digests[file.path.name] != digest(data).hex():
                raise Unusable("is not the file that the journal recorded")
            report.summary = file.summary()
            capture = unpack_capture(data, self._folder.read_part)
            player = Player(capture, changed)
            for played in player.play():
                found = list(differences(played, exact=changed is None))
                report.differences += found
                if played.number == last_cycle:
                    was_sent = not (changed or capture.observing or found)
                    report.explanation = explain(player, played, "written" if was_sent else "would write")
                    break
            report.result = "different" if report.differences else "same"
        return report

    def has_aged_out(self, file: CaptureFile) -> bool:
        """Whether a running daemon has made room with it meanwhile."""
        return not file.path.exists() and all(file < other for other in self._folder.files())

    def _recorded_after(self, present: list[CaptureFile]) -> Iterator[CaptureFile]:
        """The oldest go first, so every capture that was recorded after one that is here must be here too."""
        here, has_begun = set(present), False
        for file in filter(None, map(self._folder.file_named, self._digests)):
            if has_begun := has_begun or file in here:
                yield file

    @contextmanager
    def _reporting(self, file: CaptureFile) -> Iterator[Report]:
        report = Report(file, is_in_journal=file.path.name in self._digests)
        try:
            yield report
        except DoesNotApply as error:
            report.result, report.problem = "does_not_apply", f"cannot be tried with that site file: {error}"
        except Unusable as error:
            report.result, report.problem = "unusable", str(error)
        except FileNotFoundError:
            report.result, report.problem = "unusable", "is missing"
        except OSError as error:
            report.result, report.problem = "unusable", f"cannot be read ({error.strerror})"
        except MALFORMED as error:
            report.result, report.problem = "unusable", f"is damaged ({shown(str(error))})"
