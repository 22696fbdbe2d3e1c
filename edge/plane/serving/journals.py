"""Keeping each gateway's journal and telemetry, and noticing where a journal does not hold together."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from sqlalchemy import select

from edge.plane.backlog import Batch, lines_of, open_batch
from edge.plane.chain.envelopes import suspend_envelope
from edge.plane.storage.books import Desk
from edge.plane.storage.cases import GATEWAY
from edge.plane.storage.envelopes import find_envelope
from edge.plane.storage.notices import raise_notice
from edge.plane.storage.schema import journals, records
from edge.protocol.chain import GENESIS, link
from edge.protocol.codec import digest
from edge.protocol.refusals import Refusal
from edge.protocol.upkeep import LATEST_TIME_MS, JournalBatch, TelemetryBatch


def hear_batch(desk: Desk, body: JournalBatch | TelemetryBatch, payload: bytes) -> None:
    """One that is not sound is kept whole with its alarm, so that it too may be acknowledged."""
    try:
        batch = open_batch(body, payload, desk.gateway_key)
        fault = batch.fault or _fault_in_numbers(batch)
    except Refusal as refusal:
        fault = refusal.detail.removesuffix(".")
    if fault:
        detail = f"A batch of its {body.NAME} is not sound: {fault}."
        raise_notice(desk, "alarm", "bad_batch", detail, occasion=digest(body.records).hex(), payload=payload)
    elif isinstance(body, JournalBatch):
        _keep_journal(desk, body, batch)
    else:
        known = _hashes(desk, batch, 0)
        _insert(desk, batch, lines_of(body), [None] * len(batch.records), known)


def _fault_in_numbers(batch: Batch) -> str | None:
    numbers = [record["seq"] for record in batch.records]
    if batch.stream == "journal" and numbers != list(range(numbers[0], numbers[0] + len(numbers))):
        return "its records are not numbered in a row"
    return None if numbers == sorted(set(numbers)) else "its records are not in order"


def _keep_journal(desk: Desk, body: JournalBatch, batch: Batch) -> None:
    lines, first, last = lines_of(body), batch.records[0]["seq"], batch.records[-1]["seq"]
    hashes = list(accumulate(lines, link, initial=body.previous))
    known = _hashes(desk, batch, 1) | {0: GENESIS}
    last_known = _last_seq(desk, body.journal)
    name = f"journal {body.journal.hex()[:8]}"

    forked = (seq for seq, each in enumerate(hashes, first - 1) if known.get(seq, each) != each)
    if (seq := next(forked, None)) is not None:
        detail = f"Its {name} has a second history: record {seq} is not the one that it sent before."
        occasion = digest(body.records).hex()
        raise_notice(desk, "alarm", "journal_fork", detail, occasion=occasion, payload=batch.payload)
    elif first > last_known + 1:
        detail = f"Records {last_known + 1} to {first - 1} of its {name} never came."
        raise_notice(desk, "alarm", "journal_gap", detail, occasion=f"{name} {first}", payload=batch.payload)

    # The first history stands. Past its end the new one is kept, or the alarms would never stop.
    for record in _insert(desk, batch, lines, list(hashes[1:]), known):
        _act_on(desk, record)
    if last > last_known:
        this_journal = journals.update().filter_by(site=desk.site_id, journal=body.journal)
        desk.db.execute(this_journal, {"last_seq": last, "checkpoint": body.checkpoint})


def _last_seq(desk: Desk, journal: bytes) -> int:
    """Of a journal that is noted here if it is new."""
    query = select(journals.c.journal, journals.c.last_seq).filter_by(site=desk.site_id)
    known: dict[bytes, int] = {row.journal: row.last_seq for row in desk.db.execute(query)}
    if journal not in known:
        row = {"site": desk.site_id, "journal": journal, "found_at_ms": desk.now_ms, "last_seq": 0}
        desk.db.execute(journals.insert(), row | {"checkpoint": b""})
        if known:
            detail = f"It has begun a new journal, {journal.hex()[:8]}: its store was lost or replaced."
            raise_notice(desk, "alarm", "new_journal", detail, occasion=journal.hex())
    return known.get(journal, 0)


def _hashes(desk: Desk, batch: Batch, before: int) -> dict[int, bytes | None]:
    """Of the records that are kept already."""
    span = records.c.seq.between(batch.records[0]["seq"] - before, batch.records[-1]["seq"])
    query = select(records.c.seq, records.c.hash).where(span)
    rows = desk.db.execute(query.filter_by(site=desk.site_id, journal=batch.journal, stream=batch.stream))
    return {row.seq: row.hash for row in rows}


def _insert(
    desk: Desk, batch: Batch, lines: list[bytes], hashes: list[bytes | None], known: Mapping[int, object]
) -> list[dict[str, Any]]:
    """Returns the records that were new."""
    key = {"site": desk.site_id, "journal": batch.journal, "stream": batch.stream}
    new = [each for each in zip(batch.records, lines, hashes, strict=True) if each[0]["seq"] not in known]
    rows = [key | _columns(record) | {"line": line, "hash": each} for record, line, each in new]
    if rows:
        desk.db.execute(records.insert(), rows)
    return [record for record, _, _ in new]


def _columns(record: Mapping[str, Any]) -> dict[str, Any]:
    at_ms = record.get("at_ms", record.get("to_ms"))
    at_ms = at_ms if type(at_ms) is int and 0 <= at_ms < LATEST_TIME_MS else 0
    return {"seq": record["seq"], "at_ms": at_ms, "kind": str(record.get("kind", "interval"))[:100]}


def check_site_file(desk: Desk, start: Mapping[str, Any]) -> None:
    if start.get("site_digest") != desk.file_digest:
        detail = "It last started on another site file than the plane simulates on; make them the same."
        occasion = f"{start.get('site_digest')} {desk.file_digest}"
        raise_notice(desk, "alarm", "site_differs", detail, occasion=occasion)


def _act_on(desk: Desk, record: Mapping[str, Any]) -> None:
    if record.get("kind") == "start":
        check_site_file(desk, record)
    if record.get("kind") == "suspension":
        envelope = find_envelope(desk, str(record.get("envelope_id")))
        if envelope and not envelope.is_barred:
            suspend_envelope(desk, envelope, GATEWAY, "Too many of its plans deviated in a row.", barred=True)
