"""Finds the records that bear on one decision. It keeps only the latest of each, so memory stays small."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from edge.audit.source import Broken, Record, Source, record_of
from edge.site.restrictions import DISPATCH

_PARTS = ("permit", "grant", "proposal")
_RESTRICTING = ("max_export_kw", "max_import_kw")


@dataclass
class Admitted:
    """How the permit came to be held."""

    admission: Record
    keys: Record | None  # in force then
    quoting: dict[str, Record]  # by part, the admission that holds its signed bytes
    began_unquoted: bool  # under a version that kept no signed bytes
    ended: Record | None = None  # the plan's ending, or the admission of the next permit


@dataclass
class History:
    admitted: Admitted | None = None
    context: list[Record] = field(default_factory=list)
    captures: list[Record] = field(default_factory=list)


def began_ms(subject: Record) -> int:
    """A summary of writes is recorded well after the first of them."""
    return int(subject["since_ms" if "since_ms" in subject else "at_ms"])


def find(source: Source, seq: int) -> Record | None:
    return next((record for record in _readable(source) if record["seq"] == seq), None)


def history_of(source: Source, subject: Record) -> History:
    history, plan, standing = History(), _Plan(subject), _Standing(subject)
    from_ms, to_ms = began_ms(subject), subject["at_ms"]
    for record in _readable(source):
        if record["seq"] < subject["seq"]:
            plan.note(record)
            standing.note(record)
        match record:
            case {"kind": "capture", "from_ms": int(first_ms), "to_ms": int(last_ms)}:
                if first_ms <= to_ms and from_ms <= last_ms:
                    history.captures.append(record)
    history.admitted = plan.admitted
    history.context = sorted(standing.records.values(), key=lambda record: record["seq"])
    return history


def _readable(source: Source) -> Iterator[Record]:
    """Verification reports the others."""
    with suppress(Broken):
        for row in source.rows():
            with suppress(Broken):
                yield record_of(row)


def _agree(record: Record, subject: Record, *names: str) -> bool:
    return all(record.get(name) == subject.get(name) for name in names)


class _Plan:
    def __init__(self, subject: Record) -> None:
        self.admitted: Admitted | None = None
        self._subject = subject
        self._keys: Record | None = None
        self._quoting: dict[str, Record] = {}
        self._began_unquoted = False

    def note(self, record: Record) -> None:
        kind = record["kind"]
        if kind == "keys":
            self._keys = record
        elif kind == "admission" and self._shares(record, "proposal_digest"):
            # A renewal quotes only what is new, and copies of one grant may differ in their signers.
            self._quoting |= {part: record for part in _PARTS if part in record}
            self._began_unquoted |= "permit" not in record
            if self._shares(record, "permit_digest"):
                self.admitted = Admitted(record, self._keys, dict(self._quoting), self._began_unquoted)
            elif self.admitted:
                self.admitted.ended = self.admitted.ended or record
        elif kind == "ended" and self.admitted and self._shares(record, "proposal_digest"):
            self.admitted.ended = self.admitted.ended or record

    def _shares(self, record: Record, name: str) -> bool:
        return name in record and record[name] == self._subject.get(name)


class _Standing:
    """What else was in force."""

    def __init__(self, subject: Record) -> None:
        self.records: dict[object, Record] = {}
        self._subject = subject

    def note(self, record: Record) -> None:
        kind, subject, records = record["kind"], self._subject, self.records
        is_of_device = "device" in subject and record.get("device") == subject["device"]
        if kind == "start":
            records["start"] = record
            records.pop("curves", None)  # each run records them anew
        elif kind == "mode" and is_of_device:
            # Writes are recorded on confirmation, or summed up later, so the mode may have moved on.
            if "mode" not in subject or _agree(record, subject, "mode", "cause", "proposal_digest"):
                records["mode"] = record
        elif kind == "verdict" and is_of_device and subject["kind"] != "verdict":
            if _agree(record, subject, "rule", "element", "proposal_digest"):
                records["verdict"] = record
        elif kind == "curves" and subject.get("mode") in ("SAFE", "STOP"):
            records["curves"] = record
        elif kind == "stop" and subject.get("mode") == "STOP":
            records["stop"] = record
        elif kind == "release":
            records.pop("stop", None)
        elif kind == "release_dispatch":
            records.pop(("restriction", DISPATCH), None)
        elif kind == "restriction":
            records[place := (kind, str(record.get("source")))] = record
            if not record.get("stop") and all(record.get(name) is None for name in _RESTRICTING):
                del records[place]
