"""Verifies again the signed parts that an admission quotes, and that they are the ones a decision names."""

from dataclasses import dataclass, field
from typing import Generic, TypeVar

from edge.audit.history import Admitted, began_ms
from edge.audit.source import Broken, Record
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Approval, Body, Envelope, Grant, Permit, Proposal, Signed
from edge.protocol.refusals import Refusal
from edge.protocol.signing import verified_keys, wire_type

# A write is recorded once the device confirms it, which may be after its plan has ended.
_LATEST_CONFIRMATION_MS = 60_000

B = TypeVar("B", bound=Body)


@dataclass
class Part(Generic[B]):
    seq: int  # of the record that quotes it
    body: B
    signers: dict[bytes, str | None]  # by public key; no id if the list of keys is gone


@dataclass
class Evidence:
    permit: Part[Permit] | None = None
    grant: Part[Grant] | None = None
    proposal: Proposal | None = None
    missing: list[str] = field(default_factory=list)  # for a reason that the journal accounts for
    faults: list[str] = field(default_factory=list)


def examine(subject: Record, admitted: Admitted | None, is_trimmed: bool) -> Evidence:
    """Of a decision that names a plan."""
    evidence = Evidence()
    if admitted is None:
        if is_trimmed:
            evidence.missing.append("the admission, with the permit, grant and proposal, has been trimmed")
        else:
            evidence.faults.append("no admission has the permit that it names")
    elif "permit" not in admitted.admission:
        evidence.missing.append("the admission dates from before signed parts were kept")
    else:
        examination = _Examination(subject, admitted, is_trimmed, evidence)
        for check in (examination.keys, examination.permit, examination.grant, examination.proposal):
            try:
                check()
            except Broken as fault:
                evidence.faults.append(str(fault))
            except Refusal as refusal:
                evidence.faults.append(f"the {check.__name__} fails: {refusal.detail.rstrip('.')}")
    return evidence


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Broken(otherwise)


class _Examination:
    def __init__(self, subject: Record, admitted: Admitted, is_trimmed: bool, evidence: Evidence) -> None:
        self._subject, self._admitted = subject, admitted
        self._is_trimmed, self._evidence = is_trimmed, evidence

    def keys(self) -> None:
        if self._admitted.keys is None:
            _require(self._is_trimmed, "no record lists the keys that were in force")
            self._evidence.missing.append(
                "the list of keys has been trimmed, so compare the public keys above with your own"
            )

    def permit(self) -> None:
        part = self._evidence.permit = self._open("permit", (Permit,), "permit", "permitted_by")
        permit, subject, ended = part.body, self._subject, self._admitted.ended
        _require(
            permit.proposal_digest.hex() == subject["proposal_digest"], "the permit is for another proposal"
        )
        _require(permit.grant_digest.hex() == subject["grant_digest"], "the permit is for another grant")
        if subject["kind"] != "step_done":  # a switch takes its time
            decided_ms = began_ms(subject) - _LATEST_CONFIRMATION_MS
            _require(decided_ms < permit.hold_until_ms, "the permit had run out")
            if ended and decided_ms >= ended["at_ms"]:
                raise Broken(f"the permit had ended with record {ended['seq']}")

    def grant(self) -> None:
        if "grant" not in self._admitted.quoting:
            _require(self._is_trimmed or self._admitted.began_unquoted, "no admission quotes the grant")
            self._evidence.missing.append(f"the approval or envelope {self._why_gone()}")
            return
        shapes: tuple[type[Grant], ...] = (Approval, Envelope)
        part = self._evidence.grant = self._open("grant", shapes, "approver", "approvers")
        grant, named = part.body, self._subject["proposal_digest"]
        if isinstance(grant, Approval):
            _require(grant.proposal_digest.hex() == named, "the approval is for another proposal")
        else:
            count = len({name or key for key, name in part.signers.items()})
            _require(count >= grant.level, f"the envelope needs {grant.level} signers, and has {count}")
        if permit := self._evidence.permit and self._evidence.permit.body:
            _require(grant.site == permit.site, "the grant and the permit are for different sites")
            _require(
                grant.validity.from_ms <= permit.issued_at_ms
                and permit.hold_until_ms <= grant.validity.to_ms,
                "the permit's times are outside the grant's validity",
            )

    def proposal(self) -> None:
        evidence, subject = self._evidence, self._subject
        if "proposal" not in self._admitted.quoting:
            large = "was left out for being over 128 KiB"
            may_be_gone = self._is_trimmed or self._admitted.began_unquoted
            evidence.missing.append(f"the proposal {f'{self._why_gone()}, or ' * may_be_gone}{large}")
            return
        quoted = bytes.fromhex(self._admitted.quoting["proposal"]["proposal"])
        _require(digest(quoted).hex() == subject["proposal_digest"], "the proposal has another digest")
        proposal = evidence.proposal = decode(Proposal, quoted)
        if evidence.grant:
            grant, agent = evidence.grant.body, proposal.originator.agent
            _require(proposal.site == grant.site, "the proposal and the grant are for different sites")
            _require(agent not in evidence.grant.signers.values(), "its originator approved the proposal")
            if isinstance(grant, Envelope):
                _require(proposal.envelope_ref == grant.id, "the proposal does not name the envelope")
        if "step_id" in subject:
            steps = {(step.id, step.target, step.to) for step in proposal.payload.steps or ()}
            _require(
                (subject["step_id"], subject["target"], subject["to"]) in steps, "no such step was proposed"
            )

    def _why_gone(self) -> str:
        return "came before signed parts were kept" if self._admitted.began_unquoted else "has been trimmed"

    def _open(self, name: str, shapes: tuple[type[B], ...], role: str, claim: str) -> Part[B]:
        admitted = self._admitted
        signed = decode(Signed, bytes.fromhex(admitted.quoting[name][name]))
        _require(
            digest(signed.body).hex() == self._subject[f"{name}_digest"], f"the {name} has another digest"
        )
        if (shape := {wire_type(each.NAME): each for each in shapes}.get(signed.type)) is None:
            raise Broken(f"the {name} was signed as something else")
        ids: dict[bytes, str | None] = dict.fromkeys(entry.key for entry in signed.sigs)
        if admitted.keys:
            listed = (key for key in admitted.keys["keys"] if key["role"] == role)
            ids = {bytes.fromhex(key["public_key"]): key["id"] for key in listed}
        signers = {key: ids[key] for key in sorted(verified_keys(signed, ids))}
        claimed = set(admitted.admission[claim])
        _require(
            claimed <= set(signers.values()) if admitted.keys else len(claimed) <= len(signers),
            f"the admission names a signer of the {name} who did not sign it",
        )
        return Part(admitted.quoting[name]["seq"], decode(shape, signed.body), signers)
