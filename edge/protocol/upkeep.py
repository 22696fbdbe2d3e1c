"""The messages that keep a gateway going: its backlog, time, and what root keys may change."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from edge.protocol.chain import JournalId
from edge.protocol.messages import MAX_SIGNATURES, Array, Body, Digest, Message, Report, TimeMs
from edge.protocol.models import MODEL_MESSAGES

MAX_KEYS = 256
MAX_KEY_ID_CHARS = 200
NONCE_BYTES = 16
LATEST_TIME_MS = 253_370_764_800_000  # the year 9999: a later clock could not be shown to a person

Role = Literal["approver", "permit", "root"]
Nonce = Annotated[bytes, Field(min_length=NONCE_BYTES, max_length=NONCE_BYTES)]
ClockMs = Annotated[int, Field(ge=0, lt=LATEST_TIME_MS)]


class Backlog(Report):
    """What a gateway keeps, and sends again, until it is acknowledged."""

    journal: JournalId


class JournalBatch(Backlog):
    NAME = "journal"
    previous: Digest
    records: bytes
    checkpoint: bytes


class TelemetryBatch(Backlog):
    NAME = "telemetry"
    records: bytes


class ExecutionReport(Backlog):
    NAME = "report"
    number: int
    proposal_digest: Digest
    outcome: str


class Ack(Body):
    """The plane has stored what it names. Naming nothing, it asks for whatever waits."""

    NAME = "ack"
    issued_at_ms: TimeMs
    subject: Digest | None = None


class Challenge(Report):
    NAME = "challenge"
    nonce: Nonce


class Time(Body):
    """The answer to a challenge."""

    NAME = "time"
    nonce: Nonce
    now_ms: ClockMs


class RootUpdate(Body):
    """Each kind has its own versions, and each version replaces the last whole."""

    issued_at_ms: ClockMs
    version: Annotated[int, Field(ge=1, lt=2**63)]


class ListedKey(Message):
    id: Annotated[str, Field(min_length=1, max_length=MAX_KEY_ID_CHARS)]
    role: Role
    public_key: Annotated[bytes, Field(min_length=32, max_length=32)]


class Keys(RootUpdate):
    """It may hold no approver or permit key: a stolen one must not have to wait for its successor."""

    NAME = "keys"
    keys: Annotated[Array[ListedKey], Field(max_length=MAX_KEYS)]
    root_threshold: Annotated[int, Field(ge=1, le=MAX_SIGNATURES)]
    lower_cutoff: bool | None = None

    @model_validator(mode="after")
    def _one_id_a_key_and_one_role_an_id(self) -> Self:
        if len({key.public_key for key in self.keys}) < len(self.keys):
            raise ValueError("a public key is listed twice")
        if len({(key.id, key.role) for key in self.keys}) > len({key.id for key in self.keys}):
            raise ValueError("an id has two roles")
        return self


class Curves(RootUpdate):
    """A device that it does not name has the site file's curve."""

    NAME = "curves"
    curves: dict[str, Array[Annotated[list[float], Field(min_length=2, max_length=2)]]]


class TimeReset(RootUpdate):
    """Lowers the floor of time to `issued_at_ms`."""

    NAME = "time_reset"
    system_clock_is_wrong: bool | None = None


ROOT_UPDATES: dict[str, type[RootUpdate]] = {shape.NAME: shape for shape in (Keys, Curves, TimeReset)}
UPKEEP: dict[str, type[Body]] = {Ack.NAME: Ack, Time.NAME: Time, **ROOT_UPDATES, **MODEL_MESSAGES}
