"""A proposal on its way through the chain. `move` is the only code that changes a state."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Connection, Row, bindparam, select

from edge.authority.plan import Schedule
from edge.dry_run.plan_file import span_ms
from edge.plane.errors import NotAllowed, Unknown
from edge.plane.states import NEXT, OPEN, SHORT_ID_CHARS, State
from edge.plane.storage.books import Desk
from edge.plane.storage.schema import proposals, transitions
from edge.protocol.codec import decode
from edge.protocol.messages import Limit, Proposal, Signed

PLANE, GATEWAY = "plane", "gateway"  # the actors that are not people

_BY_ID = select(proposals).where(proposals.c.id == bindparam("id"), proposals.c.site == bindparam("site"))
_BY_STATE = select(proposals).where(
    proposals.c.site == bindparam("site"), proposals.c.state.in_(bindparam("states", expanding=True))
)
_UPDATE = proposals.update().where(proposals.c.id == bindparam("case"))

log = logging.getLogger("edge.plane")


class Basis(BaseModel):
    """What a plan was simulated on, and so what it is approved on."""

    evidence: dict[str, str] = Field(default_factory=dict)
    socs_pct: dict[str, float] = Field(default_factory=dict)
    soc_tracks: dict[str, list[tuple[int, float]]] = Field(default_factory=dict)  # by time in ms
    base_kw: float | None = None
    sun_pct: float = 100.0
    positions: dict[str, str] = Field(default_factory=dict)


class Findings(BaseModel):
    basis: Basis = Field(default_factory=Basis)
    limits: dict[str, Limit] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)
    assumptions: list[str] = Field(default_factory=list)
    end_socs_pct: dict[str, float] = Field(default_factory=dict)


class Term(BaseModel):
    """The latest permit."""

    issued_at_ms: int
    expires_at_ms: int
    hold_until_ms: int


class Notes(BaseModel):
    using: list[str] | None = None
    start_socs_pct: dict[str, float] = Field(default_factory=dict)
    findings: Findings = Field(default_factory=Findings)
    envelope_id: str | None = None  # while that is its grant
    deadline_ms: int | None = None
    asked_at_ms: int = 0  # when its last fresh check began
    stale_at_ms: list[int] = Field(default_factory=list)  # the last few times
    term: Term | None = None
    permitted_at_ms: int | None = None  # first, in this round


@dataclass
class Case:
    desk: Desk
    id: str
    body: bytes
    notes_json: str
    state: State = State.DRAFT
    round: int = 1
    due_at_ms: int | None = None
    grant: bytes | None = None
    is_revoked: bool = False

    @cached_property
    def notes(self) -> Notes:
        """Changes are saved with the next `move` or `save`."""
        return Notes.model_validate_json(self.notes_json)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule(self.body)

    @property
    def proposal(self) -> Proposal:
        return self.schedule.proposal

    @property
    def signed_grant(self) -> Signed:
        assert self.grant is not None
        return decode(Signed, self.grant)

    @property
    def term(self) -> Term:
        assert self.notes.term is not None
        return self.notes.term

    @property
    def permit_due_at_ms(self) -> int:
        return span_ms(self.proposal.payload)[0] - round(1000 * self.desk.settings.permits.lead_s)

    @property
    def short_id(self) -> str:
        return self.id[:SHORT_ID_CHARS]

    def move(self, to: State, grounds: str, *, due_at_ms: int | None, actor: str = PLANE) -> None:
        if to not in NEXT[self.state]:
            raise NotAllowed(f"Proposal {self.short_id} is {self.state}, and cannot become {to}.")
        self.state, self.due_at_ms = to, due_at_ms
        self.round += to is State.STALE
        self.save()
        _record(self.desk, self.id, to, actor, grounds)

    def wait_until(self, due_at_ms: int | None) -> None:
        if due_at_ms != self.due_at_ms:
            self.due_at_ms = due_at_ms
            self.save()

    def save(self) -> None:
        save_all([self])

    def _columns(self) -> dict[str, object]:
        notes = (
            self.notes.model_dump_json(exclude_defaults=True) if "notes" in vars(self) else self.notes_json
        )
        columns = {"state": self.state, "round": self.round, "due_at_ms": self.due_at_ms, "grant": self.grant}
        return {"case": self.id, "is_revoked": self.is_revoked, "notes": notes, **columns}


def save_all(cases: Sequence[Case]) -> None:
    """Of one transaction."""
    if cases:
        cases[0].desk.db.execute(_UPDATE, [case._columns() for case in cases])


def open_case(desk: Desk, case_id: str, body: bytes, notes: Notes, actor: str, due_at_ms: int) -> None:
    row = {"id": case_id, "site": desk.site_id, "body": body, "state": State.DRAFT, "round": 1}
    row |= {"submitted_at_ms": desk.now_ms, "due_at_ms": due_at_ms, "is_revoked": False}
    desk.db.execute(proposals.insert(), row | {"notes": notes.model_dump_json(exclude_defaults=True)})
    _record(desk, case_id, State.DRAFT, actor, "Proposed.")


def find_case(desk: Desk, case_id: str) -> Case | None:
    row = desk.db.execute(_BY_ID, {"id": case_id, "site": desk.site_id}).first()
    return None if row is None else _case(desk, row)


def case_at(desk: Desk, case_id: str) -> Case:
    case = find_case(desk, case_id)
    assert case is not None  # none is ever deleted
    return case


def cases_at(desk: Desk, states: Sequence[State] = OPEN) -> list[Case]:
    rows = desk.db.execute(_BY_STATE, {"site": desk.site_id, "states": states})
    return [_case(desk, row) for row in rows.all()]


def open_cases(desks: Sequence[Desk]) -> list[Case]:
    """Of one transaction."""
    by_site = {desk.site_id: desk for desk in desks}
    query = select(proposals).where(proposals.c.state.in_(OPEN))
    rows = desks[0].db.execute(query.filter_by(site=desks[0].site_id) if len(desks) == 1 else query).all()
    return [_case(by_site[row.site], row) for row in rows if row.site in by_site]


def locate(db: Connection, typed: str) -> tuple[str, str]:
    """The site and the whole id, from the start of an id."""
    start = typed.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{6,64}", start):
        raise Unknown(f"{typed[:80]!r} is not a proposal's id; give at least its first 6 hexadecimal digits.")
    within = proposals.c.id.between(start.ljust(64, "0"), start.ljust(64, "f"))
    match db.execute(select(proposals.c.site, proposals.c.id).where(within).limit(2)).all():
        case []:
            raise Unknown(f"No proposal's id starts with {start}.")
        case [row]:
            return row.site, row.id
    raise Unknown(f"More than one proposal's id starts with {start}; give more digits.")


def _case(desk: Desk, row: Row[Any]) -> Case:
    return Case(
        desk,
        row.id,
        row.body,
        row.notes,
        State(row.state),
        row.round,
        row.due_at_ms,
        row.grant,
        row.is_revoked,
    )


def _record(desk: Desk, case_id: str, state: State, actor: str, grounds: str) -> None:
    row = {"proposal": case_id, "at_ms": desk.now_ms, "state": state, "actor": actor, "grounds": grounds}
    desk.db.execute(transitions.insert(), row)
    log.info("%s: %s is %s: %s", desk.site_id, case_id[:SHORT_ID_CHARS], state, grounds)
