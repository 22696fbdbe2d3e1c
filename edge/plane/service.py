"""`Plane`: the whole central side behind one object. docs/central.md is its manual."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, Self
from uuid import uuid4

from sqlalchemy import select

from edge.audit.export import export_lines
from edge.dry_run.plan_file import span_ms
from edge.plane import plan_files, views
from edge.plane.chain import approvals, drafting, endings, envelopes, lineage, vetting
from edge.plane.chain.grants import body_of, open_signed
from edge.plane.enrolment import enrol
from edge.plane.errors import NotAllowed
from edge.plane.keys import Key
from edge.plane.orders import or_now
from edge.plane.request import ApprovalRequest, describe_plan, request_for
from edge.plane.serving.worker import Worker
from edge.plane.settings import LiveSettings, check_name, settings_file
from edge.plane.states import NEXT, State
from edge.plane.storage import archive, evidence
from edge.plane.storage.books import Books
from edge.plane.storage.calls import Call, find_call, latest_calls, save_call
from edge.plane.storage.cases import case_at, find_case, locate
from edge.plane.storage.envelopes import envelopes_at
from edge.plane.storage.notices import Notice, close_notice, list_notices
from edge.plane.storage.schema import messages, proposals
from edge.protocol import messages as wire
from edge.protocol.codec import decode
from edge.site.reading import BadFile

_MAX_REASON_CHARS = 1000


class Plane:
    """Any number of threads and processes may use one database at once. Close it, or use a `with` block.

    Methods raise a PlaneError, or ValueError for an argument that is no good.
    """

    def __init__(self, path: str | PathLike[str], *, clock_ms: Callable[[], int] | None = None) -> None:
        """`path` is a plane.toml, or its folder."""
        self._path = settings_file(Path(path))
        self._books = Books(LiveSettings(self._path), clock_ms or (lambda: or_now(None)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._books.database.close()

    def serve(self, stop: threading.Event) -> None:
        """Works for its share of the sites until `stop` is set. Only this reads the permit key."""
        settings = self._books.settings
        if settings.mqtt is None:
            raise BadFile(f"{self._path}: mqtt is missing; add a table with the broker's url.")
        Worker(self._books, settings.mqtt, Key.load(settings.permit_key)).run(stop)

    # Sites and evidence

    def add_site(self, site_file: str | PathLike[str], gateway_key_hex: str) -> views.SiteView:
        """Or replaces it. A changed site file makes the plans that were approved on the old one stale."""
        return self.site(enrol(self._books, Path(site_file), gateway_key_hex))

    def site(self, site: str) -> views.SiteView:
        with self._books.look_at(site) as desk:
            return views.site_view(desk)

    def sites(self) -> list[views.SiteView]:
        with self._books.look_at_all() as desks:
            return [views.site_view(desk) for desk in desks]

    def set_evidence(self, name: str, version: str, *, site: str | None = None) -> None:
        """For the whole fleet, or for one site."""
        with self._books.desks(site) as (db, _):
            evidence.set_version(db, site, name, version)

    # Proposals

    def record_call(
        self,
        tool: str,
        version: str,
        *,
        agent: str,
        inputs: object,
        output: object = None,
        error: str | None = None,
        trace_id: str | None = None,
    ) -> Call:
        """An output that a proposal may cite is `{"site": ..., "plan": ...}`."""
        call = Call(
            f"call-{uuid4().hex}",
            trace_id or uuid4().hex,
            self._books.clock(),
            agent,
            tool,
            version,
            inputs,
            output,
            error,
        )
        with self._books.database.writing() as db:
            save_call(db, call)
        return call

    def read_plan(self, site: str, path: str | PathLike[str], *, agent: str, **options: Any) -> Call:
        """Reads a table, or a payload in JSON, as a call to propose from. Raises BadFile."""
        with self._books.look_at(site) as desk:
            model, zone = desk.site, options.get("zone") or desk.settings.zone
        payload, inputs = plan_files.read_payload(Path(path), model, options | {"zone": zone})
        output = lineage.as_output(site, payload)
        return self.record_call(
            plan_files.TOOL, plan_files.VERSION, agent=agent, inputs=inputs, output=output
        )

    def calls(self, trace_id: str | None = None, *, count: int = 100) -> list[Call]:
        """The latest, oldest first."""
        with self._books.database.reading() as db:
            return latest_calls(db, trace_id, count)

    def propose(
        self,
        site: str,
        call_id: str,
        *,
        agent: str,
        plan: Mapping[str, Any] | None = None,
        type: wire.ProposalType = "CONTROL_PLAN",  # noqa: A002 - the protocol's word
        timescale: wire.Timescale = "INTRADAY",
        trigger: wire.Trigger = "MANUAL",
        uses: Sequence[str] = (),
        envelope_id: str | None = None,
        using: Sequence[str] | None = None,
        socs_pct: Mapping[str, float] | None = None,
    ) -> views.Dossier:
        """The plan that a recorded call gave, or `plan` if that is a part of it. Then as `submit`."""
        with self._books.look_at(site) as desk:
            call = find_call(desk.db, call_id)
            payload = lineage.plan_in(call, site) if plan is None else lineage.payload_from(plan)
            originator = wire.Originator(agent=agent, trigger=trigger, task_id=call.trace_id)
            proposal = drafting.draft(
                desk, payload, lineage.citation(call), originator, type, timescale, uses
            )
            body = drafting.with_envelope(desk, proposal, envelope_id, using)
        return self.submit(body, using=using, socs_pct=socs_pct)

    def submit(
        self,
        proposal: bytes,
        *,
        using: Sequence[str] | None = None,
        socs_pct: Mapping[str, float] | None = None,
    ) -> views.Dossier:
        """Takes an encoded proposal as far as REJECTED, PENDING_HUMAN or AUTO_APPROVED."""
        site = drafting.open_proposal(proposal).proposal.site
        with self._books.desk(site) as desk:
            case_id = drafting.submit(desk, proposal, using, socs_pct or {})
        vetting.vet(self._books, site, case_id)
        return self.dossier(case_id)

    def dossier(self, proposal_id: str) -> views.Dossier:
        """Here and below, the start of an id will do."""
        site, case_id = self._locate(proposal_id)
        with self._books.look_at(site) as desk:
            return views.dossier_of(case_at(desk, case_id))

    def describe(self, proposal_id: str) -> list[str]:
        """The plan in plain words, with a plot of each series. Empty unless it has been simulated."""
        site, case_id = self._locate(proposal_id)
        with self._books.look_at(site) as desk:
            case = case_at(desk, case_id)
            return list(describe_plan(case)) if case.notes.findings.limits else []

    def proposals(
        self, *, site: str | None = None, states: Collection[State] = (), count: int | None = None
    ) -> list[views.Listing]:
        """The latest, oldest first."""
        query = select(proposals.c.id, proposals.c.site, proposals.c.state, proposals.c.body)
        query = query.where(proposals.c.state.in_(states)) if states else query
        query = query if site is None else query.filter_by(site=self.site(site).id)
        with self._books.database.reading() as db:
            rows = db.execute(query.order_by(proposals.c.submitted_at_ms.desc()).limit(count)).all()
        return [
            views.Listing(row.id, row.site, State(row.state), body.originator.agent, *span_ms(body.payload))
            for row in reversed(rows)
            for body in [decode(wire.Proposal, row.body)]
        ]

    # People

    def approval_request(self, proposal_id: str) -> ApprovalRequest:
        """One whose simulation is out of date is checked anew first, and loses its signatures."""
        site, case_id = self._locate(proposal_id)
        with self._books.desk(site) as desk:
            is_outdated = approvals.withdraw_if_outdated(case_at(desk, case_id))
        if is_outdated:
            vetting.vet(self._books, site, case_id)
        with self._books.look_at(site) as desk:
            return request_for(case_at(desk, case_id))

    def approve(self, signed: bytes) -> views.Dossier:
        """Takes what `ApprovalRequest.sign` gave."""
        offered = open_signed(signed, wire.Approval)
        approval = decode(wire.Approval, offered.body)
        with self._books.desk(approval.site) as desk:
            if (case := find_case(desk, approval.proposal_digest.hex())) is None:
                raise NotAllowed(f"The approval is for no proposal of {approval.site}.")
            approvals.approve(case, offered)
            return views.dossier_of(case)

    def reject(self, proposal_id: str, *, actor: str, reason: str) -> views.Dossier:
        """One that has no permit."""
        _check_act(actor, reason)
        site, case_id = self._locate(proposal_id)
        with self._books.desk(site) as desk:
            case = case_at(desk, case_id)
            if State.ROLLED_BACK in NEXT[case.state]:
                raise NotAllowed(f"Proposal {case.short_id} has a permit; revoke it instead.")
            endings.reject(case, reason, actor)
            return views.dossier_of(case)

    def revoke(self, proposal_id: str, *, actor: str, reason: str) -> int:
        """Returns the id of the revocation's delivery."""
        _check_act(actor, reason)
        site, case_id = self._locate(proposal_id)
        with self._books.desk(site) as desk:
            return endings.revoke([desk], actor, reason, case_id=case_id)[0]

    def revoke_all(self, site: str | None, *, actor: str, reason: str) -> list[int]:
        """Every plan of one site or, given None, of the whole fleet: all in one commit."""
        _check_act(actor, reason)
        with self._books.desks(site) as (_, desks):
            return endings.revoke(desks, actor, reason)

    def deliveries(self, ids: Collection[int]) -> list[views.Delivery]:
        if not ids:
            return []
        query = select(messages).where(messages.c.id.between(min(ids), max(ids))).order_by(messages.c.id)
        wanted = set(ids)
        with self._books.database.reading() as db:
            return [views.delivery_of(row) for row in db.execute(query) if row.id in wanted]

    def notices(self, *, site: str | None = None, closed_too: bool = False) -> list[Notice]:
        """Reviews, escalations and alarms."""
        site = site and self.site(site).id
        with self._books.database.reading() as db:
            return list_notices(db, site, closed_too)

    def close_notices(self, ids: Iterable[int], *, actor: str, conclusion: str) -> None:
        _check_act(actor, conclusion)
        with self._books.database.writing() as db:
            for number in sorted(set(ids)):
                close_notice(db, number, self._books.clock(), actor, conclusion)

    # Envelopes

    def add_envelope(self, grant: bytes) -> views.EnvelopeView:
        """Takes what `grant_envelope` gave. The same envelope again adds its signatures."""
        offered = open_signed(grant, wire.Envelope)
        with self._books.desk(body_of(offered).site) as desk:
            return views.envelope_view(desk, envelopes.add_envelope(desk, offered))

    def envelope(self, site: str, envelope_id: str) -> views.EnvelopeView:
        with self._books.look_at(site) as desk:
            return views.envelope_view(desk, envelopes.known_envelope(desk, envelope_id))

    def envelopes(self, site: str | None = None) -> list[views.EnvelopeView]:
        with self._books.look_at_all(site) as desks:
            return [views.envelope_view(desk, stored) for desk in desks for stored in envelopes_at(desk)]

    def suspend_envelope(self, site: str, envelope_id: str, *, actor: str, reason: str) -> None:
        """For good. Its plans end, and go to a person."""
        _check_act(actor, reason)
        with self._books.desk(site) as desk:
            envelope = envelopes.known_envelope(desk, envelope_id)
            envelopes.suspend_envelope(desk, envelope, actor, reason, barred=False)

    def revoke_envelope(self, site: str, envelope_id: str, *, actor: str, reason: str) -> int:
        """With every proposal that names it. Returns the id of the revocation's delivery."""
        _check_act(actor, reason)
        with self._books.desk(site) as desk:
            return envelopes.revoke_envelope(desk, envelopes.known_envelope(desk, envelope_id), actor, reason)

    # What gateways have sent

    def records(
        self,
        site: str,
        stream: archive.Stream,
        *,
        from_ms: int = 0,
        to_ms: int | None = None,
        kinds: Collection[str] = (),
        count: int = 1000,
    ) -> list[dict[str, Any]]:
        """The latest in that span, oldest first."""
        with self._books.look_at(site) as desk:
            return archive.latest_records(desk, stream, from_ms, to_ms, kinds, count)

    def export_journal(self, site: str, file: BinaryIO) -> None:
        """As `edge journal export` would, so `edge journal verify` and `trace` take it."""
        with self._books.look_at(site) as desk:
            file.writelines(export_lines(archive.CollectedJournal(desk)))

    def _locate(self, proposal_id: str) -> tuple[str, str]:
        with self._books.database.reading() as db:
            return locate(db, proposal_id)


def _check_act(actor: str, reason: str) -> None:
    check_name(actor, "A person's name")
    if not 0 < len(reason.strip()) <= _MAX_REASON_CHARS or not reason.replace("\n", "").isprintable():
        raise ValueError(f"A reason must be 1 to {_MAX_REASON_CHARS} printable characters.")
