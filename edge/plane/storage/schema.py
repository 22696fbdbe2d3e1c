"""The tables. A digest that people see is kept in hexadecimal; what was signed is kept as its bytes."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

FORMAT = 1


class _Words(TypeDecorator[str]):
    """Spells out what PostgreSQL or UTF-8 cannot hold, as a gateway's text may be anything."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _key(name: str, kind: Any = _Words) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _serial() -> Column[int]:
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _given(name: str, kind: Any = _Words) -> Column[Any]:
    return Column(name, kind, nullable=False)


metadata = MetaData()

formats = Table("plane_format", metadata, _key("version", Integer))

sites = Table(
    "sites",
    metadata,
    _key("id"),
    _given("version"),
    _given("file_digest"),
    _given("sources"),
    _given("gateway_key", LargeBinary),
    Column("status", LargeBinary),
    Column("heard_at_ms", BigInteger),
    Column("cutoff_ms", BigInteger),  # of the last revocation of everything
)

evidence = Table(
    "evidence",
    metadata,
    _key("site"),  # empty for the whole fleet
    _key("name"),
    _given("version"),
)

calls = Table(
    "calls",
    metadata,
    _key("id"),
    _given("trace_id"),
    _given("at_ms", BigInteger),
    _given("agent"),
    _given("tool"),
    _given("version"),
    _given("inputs"),
    Column("output", _Words),
    Column("error", _Words),
    Index("calls_by_trace", "trace_id"),
    Index("calls_by_agent", "agent", "at_ms"),
)

proposals = Table(
    "proposals",
    metadata,
    _key("id"),
    _given("site"),
    _given("body", LargeBinary),
    _given("state"),
    _given("round", Integer),  # rises each time that it turns stale
    _given("submitted_at_ms", BigInteger),
    Column("due_at_ms", BigInteger),
    _given("notes"),
    Column("grant", LargeBinary),  # a `Signed`, which gathers signatures while it waits for people
    _given("is_revoked", Boolean),
    Index("proposals_by_site", "site", "state"),
    Index("proposals_by_due", "due_at_ms"),
)

transitions = Table(
    "transitions",
    metadata,
    _serial(),
    _given("proposal"),
    _given("at_ms", BigInteger),
    _given("state"),
    _given("actor"),
    _given("grounds"),
    Index("transitions_by_proposal", "proposal"),
)

envelopes = Table(
    "envelopes",
    metadata,
    _key("site"),
    _key("id"),
    _given("grant", LargeBinary),
    _given("state"),
    _given("is_barred", Boolean),  # the gateway refuses whatever names it
    _given("changed_at_ms", BigInteger),
    _given("actor"),
    _given("grounds"),
)

# Permits and revocations. Only a worker holds the key, and it signs each as it sends it.
messages = Table(
    "messages",
    metadata,
    _serial(),
    _given("site"),
    _given("kind"),
    _given("body", LargeBinary),
    _given("digest"),
    _given("at_ms", BigInteger),
    _given("actor"),
    _given("grounds"),
    Column("proposal", _Words),
    Column("round", Integer),
    Column("grant", LargeBinary),  # none in a renewal that leaves out its proposal and grant
    Column("send_at_ms", BigInteger),  # none once it is answered or given up
    Column("send_until_ms", BigInteger),
    _given("sendings", Integer),
    Column("subject", _Words),
    Column("answer", _Words),
    Index("messages_by_due", "send_at_ms"),
    Index("messages_by_digest", "digest"),
    Index("messages_by_subject", "subject"),
    Index("messages_by_proposal", "proposal"),
)

journals = Table(
    "journals",
    metadata,
    _key("site"),
    _key("journal", LargeBinary),
    _given("found_at_ms", BigInteger),
    _given("last_seq", BigInteger),
    _given("checkpoint", LargeBinary),
)

records = Table(
    "records",
    metadata,
    _key("site"),
    _key("journal", LargeBinary),
    _key("stream"),
    _key("seq", BigInteger),
    _given("at_ms", BigInteger),
    _given("kind"),
    _given("line", LargeBinary),
    Column("hash", LargeBinary),
    Index("records_by_time", "site", "stream", "at_ms"),
)

reports = Table(
    "reports",
    metadata,
    _key("site"),
    _key("journal", LargeBinary),
    _key("number", BigInteger),
    _given("proposal"),
    _given("at_ms", BigInteger),
    _given("payload", LargeBinary),
    Index("reports_by_proposal", "proposal"),
)

notices = Table(
    "notices",
    metadata,
    _serial(),
    _given("site"),
    _given("kind"),
    _given("cause"),
    _given("occasion"),  # tells a repeat
    Column("proposal", _Words),
    _given("detail"),
    Column("payload", LargeBinary),
    _given("opened_at_ms", BigInteger),
    Column("closed_at_ms", BigInteger),
    Column("closed_by", _Words),
    Column("conclusion", _Words),
    Index("notices_by_occasion", "site", "occasion"),
)

workers = Table("workers", metadata, _key("name"), _given("alive_until_ms", BigInteger))
