"""A busy plane: orders, renewals, revocations and switching, repeated and retained. It notes the answers."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from uuid import uuid4

from tests.wire.depot import wall_ms
from tests.wire.messages import After, Draft, digest, revocation, series
from tests.wire.sender import TRY_AGAIN

_MOST_OPEN = 12
_REPEAT_S = 1.0
_STEP_WINDOW_MS = 300_000


@dataclass(eq=False)
class Proposal:
    draft: Draft
    end_ms: int
    permits: list = field(default_factory=list)  # digests, the lowest first
    accepted: set = field(default_factory=set)
    is_being_revoked: bool = False
    revoked_at: tuple | None = None  # the receipt's run and number
    steps: list = field(default_factory=list)
    first_command: int = 0

    def __post_init__(self):
        self.digest = self.draft.digest


class Traffic:
    """One sequence is open at a time, so that each command at the plant belongs to one."""

    def __init__(self, collector, gear, commands, random):
        self.proposals, self.sequences, self.counts = [], [], Counter()
        self._collector, self._gear, self._commands, self._random = collector, gear, commands, random
        self._sent, self._unanswered, self._switching = {}, {}, None
        self.spares_sequences = False
        collector.on_arrival = self._hear

    @property
    def is_answered(self):
        return not self._unanswered

    def has_a_switch_on_its_way(self):
        sequence = self._switching
        is_moving = not all(switch.position for switch in self._gear.values())
        return is_moving and sequence is not None and not sequence.is_being_revoked

    def act(self):
        random, now_ms = self._random, wall_ms()
        recent = self.proposals[-_MOST_OPEN:]
        open_ = [each for each in self.proposals if not each.is_being_revoked and each.end_ms > now_ms]
        open_ = [each for each in open_ if not (self.spares_sequences and each is self._switching)]
        choice = random.random()
        if self._switching is None and all(switch.position for switch in self._gear.values()):
            self._begin_sequence(now_ms)
        elif len(open_) > _MOST_OPEN:
            self.revoke(random.choice(open_))
        elif choice < 0.3 or not open_:
            self._propose(now_ms)
        elif choice < 0.55:
            self._renew(random.choice(random.choice((open_, recent))))
        elif choice < 0.65:
            self._renew(proposal := random.choice(open_))
            time.sleep(random.uniform(0, 0.003))  # the revocation may overtake it on its way to disk
            self.revoke(proposal)
        elif choice < 0.8 and self.sequences:
            order = random.choice(self.sequences[-3:]).draft.order()
            self._collector.publish("order", order, retain=True)
        else:
            name, payload, _, _ = random.choice(list(self._sent.values())[-200:])
            self._collector.publish(name, payload, retain=random.random() < 0.2)

    def repeat(self):
        for subject, sent_s in self._unanswered.items():
            if time.monotonic() > sent_s + _REPEAT_S:
                self._unanswered[subject] = time.monotonic()
                self._collector.publish(*self._sent[subject][:2])

    def revoke(self, proposal):
        proposal.is_being_revoked = True
        envelope_id = proposal.draft.parts["proposal"].get("envelope_ref")
        named = {"envelope_id": envelope_id} if envelope_id else {"proposal_digest": proposal.digest}
        self._send("revocation", revocation(wall_ms(), **named), proposal)

    def _propose(self, now_ms):
        random = self._random
        step_ms = random.choice((random.randint(50, 3000), 150_000))
        changes = {"proposal.payload.step_ms": step_ms}
        changes["proposal.payload.series"] = [series("battery", [random.randint(-70, 70) for _ in range(2)])]
        draft = Draft(now_ms, envelope_id=random.choice((None, str(uuid4())))).changed(changes)
        self._order(Proposal(draft, now_ms + 2 * step_ms))

    def _begin_sequence(self, now_ms):
        names = self._random.sample(sorted(self._gear), self._random.randint(2, 4))
        moves = [(name, "open" if self._gear[name].closed else "closed") for name in names]
        window = {"at_ms": now_ms, "until_ms": now_ms + _STEP_WINDOW_MS, "source": 0}
        steps = [
            {"id": str(uuid4()), "target": name, "to": to, "de_energises": [f"{name} bus"] * (to == "open")}
            | window
            for name, to in moves
        ]
        limits = {name: {"operations": 9} for name in names}  # not what keeps a step from running again
        changes = {"proposal.payload.series": [], "proposal.payload.steps": steps}
        draft = Draft(now_ms).changed(
            changes | {"grant.scope.limits": limits, "permit.effect_limits": limits}
        )
        self._switching = Proposal(draft, window["until_ms"], steps=moves, first_command=len(self._commands))
        self.sequences.append(self._switching)
        self._order(self._switching)

    def _order(self, proposal):
        self.proposals.append(proposal)
        proposal.permits.append(proposal.draft.permit_digest)
        self._send("order", proposal.draft.order(), proposal, proposal.permits[0])

    def _renew(self, proposal):
        draft = proposal.draft.changed({"permit.issued_at_ms": After(len(proposal.permits))})
        proposal.permits.append(draft.permit_digest)
        self._send(
            "order", self._random.choice((draft.order, draft.renewal))(), proposal, draft.permit_digest
        )

    def _send(self, name, payload, proposal, permit=None):
        self._sent[digest(payload)] = name, payload, proposal, permit
        self._unanswered[digest(payload)] = time.monotonic()
        self._collector.publish(name, payload)

    def _hear(self, arrival):
        body = arrival.body
        if arrival.name == "receipt" and body["subject"] in self._sent:
            self._note_answer(body)
        elif arrival.name == "status" and self._switching:
            states = {each["proposal_digest"]: each["state"] for each in body.get("sequences", ())}
            if (state := states.get(self._switching.digest)) in ("done", "halted"):
                self.counts[f"sequences {state}"] += 1
                self._switching = None
            elif state is None and (body["run"], body["seq"]) > (self._switching.revoked_at or (math.inf,)):
                self._switching = None  # revoked before it began

    def _note_answer(self, receipt):
        _, _, proposal, permit = self._sent[receipt["subject"]]
        answer, place = receipt.get("reason", "accepted"), (receipt["run"], receipt["seq"])
        assert answer in {"accepted", "revoked", "superseded", "expired", "unknown_proposal", "busy"}, receipt
        if answer not in TRY_AGAIN - {"unknown_proposal"}:  # a renewal alone is not worth a second try
            self._unanswered.pop(receipt["subject"], None)
        if answer != "accepted":
            return
        if permit is None:
            self.counts["revocation accepted"] += not proposal.revoked_at
            proposal.revoked_at = proposal.revoked_at or place
        else:
            assert proposal.revoked_at is None or place < proposal.revoked_at, "a revocation was forgotten"
            self.counts["order accepted"] += permit not in proposal.accepted
            proposal.accepted.add(permit)
