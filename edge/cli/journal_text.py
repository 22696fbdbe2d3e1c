"""Records in short, for a person."""

from datetime import UTC, datetime, timedelta

from edge.audit.source import Record

DIGESTS = ("subject", "proposal_digest", "permit_digest", "grant_digest", "site_digest", "sha256", "hash")
EVIDENCE = ("permit", "grant", "proposal", "update")
SHORT_DIGEST_CHARS = 12

_EPOCH = datetime.fromtimestamp(0, UTC)


def iso_time(time_ms: int) -> str:
    try:
        return (_EPOCH + timedelta(milliseconds=time_ms)).isoformat(timespec="milliseconds")
    except OverflowError:  # a signed time may lie past the year 9999
        return f"{time_ms} ms"


def evidence_size(text: object) -> str:
    return f"<{len(str(text)) // 2} bytes>"


def record_line(record: Record) -> str:
    head = f"{record['seq']:>5} {iso_time(record['at_ms'])} {record['kind']:<11}"
    fields = (f"{key}={_short(key, record[key])}" for key in record if key not in ("seq", "at_ms", "kind"))
    return " ".join([head, *fields])


def _short(key: str, value: object) -> str:
    if key in EVIDENCE:
        return evidence_size(value)
    return repr(str(value)[:SHORT_DIGEST_CHARS] if key in DIGESTS else value)
