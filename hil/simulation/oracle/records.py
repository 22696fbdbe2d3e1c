"""No record is lost: the plane's copy of the journal holds together, and has all that it is owed."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable

from nacl.exceptions import BadSignatureError

from hil.simulation.messages import Fields, Permit, Proposal, Revocation, digest, opened
from hil.simulation.oracle.events import Events
from hil.simulation.world import World

_SPARE_CYCLES = 2


class Records:
    def __init__(self, world: World, events: Events) -> None:
        self._events = events
        self._world, self._key = world, world.setting.keys["gateway"].verify_key
        self._hashes = [bytes(32)]  # by number
        self._owed: dict[tuple[str, object], str] = {}
        self._kept: Counter[tuple[str, object]] = Counter()
        self._held: dict[str, str] = {}  # the permit of each proposal, as the journal has it
        self._last_admissions: dict[str, Fields] = {}  # by proposal
        self._permits: dict[str, Permit] = {}
        self._revocations: set[Revocation] = set()
        self._over_by_ms = 0

    def owe(self, accepted: Permit | Revocation) -> None:
        if isinstance(accepted, Permit):
            # A renewal of a plan that has run its course is journalled too, so none is left out here.
            self._owed["admission", accepted.digest.hex()] = str(accepted)
            self._permits[accepted.digest.hex()] = accepted
        else:
            self._owed["revocation", _revoked(accepted.fields)] = str(accepted)
            self._revocations.add(accepted)

    def owe_endings(self) -> None:
        """Of the plans that are over by now. No kill excuses one, as the next start ends the plan again."""
        self._over_by_ms = self._world.now_ms - round(1000 * _SPARE_CYCLES * self._world.setting.cycle_s)

    def take_batch(self, payload: bytes) -> None:
        world = self._world
        try:
            batch = opened(payload, self._key)
            checkpoint = opened(batch["checkpoint"], self._key)
        except BadSignatureError:
            world.fail("records", "A batch of the journal does not bear the gateway's signature.")
            return
        lines, head = zlib.decompress(batch["records"]).split(b"\n"), batch["previous"]
        for seq, line in enumerate(lines, checkpoint["last_seq"] - len(lines) + 1):
            if seq > len(self._hashes) or self._hashes[seq - 1] != head:
                world.fail(
                    "records", f"Record {seq} does not follow the {len(self._hashes) - 1} that the plane has."
                )
                return
            head = digest(head + line)
            if seq == len(self._hashes):
                self._hashes.append(head)
                self._take(seq, json.loads(line))
        if not head == checkpoint["head"] == self._hashes[checkpoint["last_seq"]]:
            world.fail("records", f"The chain does not verify at record {checkpoint['last_seq']}.")

    def lacking(self, step_ids: Iterable[str]) -> list[str]:
        owed = self._owed | {("step", each): f"command of {each}" for each in step_ids}
        return [
            *(what for key, what in owed.items() if not self._kept[key]),
            *self._events.lacking(),
            *(f"ending of {each.id}" for each in self._ended() if each.digest.hex() in self._held),
        ]

    def judge_end(self, step_ids: Iterable[str]) -> None:
        counts, lacking = self._world.counts, self.lacking(step_ids)
        counts["records", "acceptances looked for at the end"] += len(self._owed)
        counts["records", "endings looked for at the end"] += len(self._ended())
        counts.update(("records", f"`{event.kind}` looked for at the end") for event in self._events.owed)
        if lacking:
            self._world.fail("records", f"The plane's journal has no record of the {lacking[0]}.")

    def _ended(self) -> list[Proposal]:
        """The plans that were held under their last permit, and cannot be any more."""
        ended = []
        for record in self._last_admissions.values():
            if permit := self._permits.get(record["permit_digest"]):
                proposal = permit.proposal
                is_over = min(permit.hold_until_ms, proposal.end_ms) < self._over_by_ms
                is_revoked = any(each.covers(proposal) for each in self._revocations)
                if record["at_ms"] < proposal.end_ms and (is_over or is_revoked):
                    ended.append(proposal)
        return ended

    def _take(self, seq: int, record: Fields) -> None:
        world, kind = self._world, record["kind"]
        world.counts["records", "records chained"] += 1
        self._events.take(record)
        is_twice = False
        if kind == "admission":
            # A plan that was dropped may be sent again, and is then admitted again.
            is_twice = self._held.get(record["proposal_digest"]) == record["permit_digest"]
            self._held[record["proposal_digest"]] = record["permit_digest"]
            self._kept[kind, record["permit_digest"]] += 1
            self._last_admissions[record["proposal_digest"]] = record
        elif kind == "ended":
            self._held.pop(record["proposal_digest"], None)
        elif kind in ("revocation", "step"):
            key = kind, record["step_id"] if kind == "step" else _revoked(record)
            self._kept[key] += 1
            is_twice = self._kept[key] > 1
        if is_twice or record["seq"] != seq:
            world.fail(
                "records", f"Record {seq} is misnumbered, or tells of the same {kind} again: {record}."
            )


def _revoked(fields: Fields) -> object:
    """Two revocations of the same thing are one to the gateway."""
    named = fields.get("proposal_digest") or fields.get("envelope_id") or fields["issued_at_ms"]
    return named.hex() if isinstance(named, bytes) else named
