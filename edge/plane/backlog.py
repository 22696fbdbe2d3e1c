"""What a gateway has kept for the plane, opened and checked."""

import json
import zlib
from functools import reduce
from typing import Any, Literal, NamedTuple

from edge.protocol.chain import link, open_checkpoint
from edge.protocol.messages import MAX_MESSAGE_BYTES
from edge.protocol.refusals import Reason, Refusal
from edge.protocol.upkeep import Backlog, ExecutionReport, JournalBatch, TelemetryBatch

_MAX_RECORDS = 10_000  # far more than a gateway sends at once


class Batch(NamedTuple):
    """A batch can come twice. Within one `journal` and `stream`, a record's `seq` tells a repeat."""

    stream: Literal["journal", "telemetry", "report"]
    journal: bytes
    records: list[dict[str, Any]]
    payload: bytes  # as the gateway signed it: the proof to keep
    checkpoint: bytes | None = None  # of the journal, for `edge journal verify`
    fault: str | None = None  # the gateway's own journal does not hold together


def open_batch(body: Backlog, payload: bytes, gateway_key: bytes) -> Batch:
    """Raises a Refusal."""
    if isinstance(body, ExecutionReport):
        fields = body.model_dump(exclude={"site", "run", "seq", "at_ms", "journal", "number"})
        return Batch("report", body.journal, [{"seq": body.number, **fields}], payload)
    assert isinstance(body, JournalBatch | TelemetryBatch)
    lines = lines_of(body)
    records = [record for record in map(_record, lines) if record]
    fault = None if len(records) == len(lines) else "a record cannot be read"
    if isinstance(body, TelemetryBatch):
        return Batch("telemetry", body.journal, records, payload, fault=fault)
    checkpoint = open_checkpoint(body.checkpoint, gateway_key)
    if reduce(link, lines, body.previous) != checkpoint.head:
        fault = "a record has been changed, moved or removed"
    elif (checkpoint.site, checkpoint.journal) != (body.site, body.journal):
        fault = "the checkpoint is of another journal"
    elif not fault and checkpoint.last_seq != records[-1]["seq"]:
        fault = "the checkpoint is of another record"
    return Batch("journal", body.journal, records, payload, body.checkpoint, fault)


def lines_of(body: JournalBatch | TelemetryBatch) -> list[bytes]:
    """Raises a Refusal."""
    lines = _inflated(body.records).split(b"\n", _MAX_RECORDS)
    if len(lines) > _MAX_RECORDS:
        raise Refusal(Reason.TOO_LARGE, f"The batch has over {_MAX_RECORDS} records.")
    return lines


def _inflated(records: bytes) -> bytes:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(records, 4 * MAX_MESSAGE_BYTES)
    except zlib.error as error:
        raise Refusal(Reason.MALFORMED, f"The records cannot be inflated: {error}.") from error
    if not inflater.eof:
        raise Refusal(Reason.TOO_LARGE, "The records are cut short, or take over 16 MiB.")
    return text


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    seq = record.get("seq") if isinstance(record, dict) else None
    return record if type(seq) is int and 0 < seq < 2**63 else None
