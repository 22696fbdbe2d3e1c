"""Watches what enters and leaves the gateway, and has each check judge it."""

from hil.simulation.messages import Message, Permit, Revocation, TimeReset, digest, opened
from hil.simulation.oracle.clock import Doubt
from hil.simulation.oracle.energy import Energy
from hil.simulation.oracle.events import Events
from hil.simulation.oracle.ledger import Ledger
from hil.simulation.oracle.limits import Limits
from hil.simulation.oracle.outlook import Outlook
from hil.simulation.oracle.records import Records
from hil.simulation.oracle.recovery import Recovery
from hil.simulation.oracle.setpoints import Setpoints
from hil.simulation.oracle.switching import Switching
from hil.simulation.world import World

CHECKS = ("authority", "revoked", "limits", "switching", "records", "recovery")


class Oracle:
    def __init__(self, world: World) -> None:
        self.cycles = 0
        self.judged_s = 0.0
        self._world, self._doubt = world, Doubt(world)
        self._ledger = Ledger(world, self._doubt)
        self.events = Events(world)
        self.records, self.switching = (
            Records(world, self.events),
            Switching(world, self._ledger, self._doubt),
        )
        self._setpoints, self._limits, self._recovery = (
            Setpoints(world),
            Limits(world),
            Recovery(world, self._doubt),
        )
        self._energy = Energy(world)
        self._meanings: dict[bytes, Permit | Revocation | TimeReset] = {}
        self._halts: set[bytes] = set()
        self._outlook: Outlook | None = None
        self._was_stopped = world.is_stopped
        self._governing: set[str | None] = set()  # the envelopes of the plans that surely do

    def see_start(self) -> None:
        if self._world.is_disk_full:  # no plan resumes, as a revocation may have gone unsaved
            self._ledger.doubt_all()
        self.events.owe("start")
        self._doubt.see_start()
        self._setpoints.see_start()
        self._limits.see_start()
        self._recovery.restart_timers()
        self.see_clock_step()

    def see_end(self) -> None:
        self._ledger.see_end()
        self.events.see_end()
        self._governing = set()

    def see_clock_step(self) -> None:
        self._doubt.follow()
        if self._doubt.has_leapt:
            self._ledger.doubt_all()
            self._energy.see_leap()
        self._outlook = None

    def see_delivered(self, message: Message) -> None:
        if message.name == "time":
            self._doubt.see_answer(opened(message.payload)["nonce"])
            self._outlook = None
        elif message.meaning:
            self._world.note(f"delivered: {message.meaning}")
            self._meanings[digest(message.payload)] = message.meaning
            self._ledger.see_delivered(message.meaning)
            if isinstance(message.meaning, Revocation):
                self._count_envelope(message.meaning)
            self._outlook = None

    def hear(self, name: str, payload: bytes) -> None:
        if name not in ("receipt", "challenge", "escalation", "halt"):
            return
        body = opened(payload)
        if name == "challenge":
            self._doubt.hear_challenge(body["nonce"])
        elif name == "halt" and body["proposal_digest"] not in self._halts:
            self._halts.add(body["proposal_digest"])
            self._world.note(f"halt: {body['detail']}")
            self.switching.hear_halt(body["cause"])
        elif name == "escalation" and body["rule"] == "deviation":
            self._hear_deviation(body["proposal_digest"], body["detail"])
        elif name == "receipt" and (meaning := self._meanings.get(body["subject"])):
            self._world.note(f"answered {body.get('reason', 'accepted')}: {meaning}")
            self._ledger.hear_receipt(meaning, body.get("reason"))
            if body["result"] == "accepted" and not isinstance(meaning, TimeReset):
                self.records.owe(meaning)
            self._outlook = None

    def see_operation(self, name: str, to: str) -> None:
        self._world.disturb(f"{name} is commanded {to}")
        self.switching.judge(name, to)
        self._setpoints.see_operation(name)
        self._recovery.restart_timers()

    def judge_cycle(self) -> None:
        """Once its writes have landed."""
        world = self._world
        self.cycles, self.judged_s = self.cycles + 1, world.loop.now_s
        if (
            self._outlook is None
            or world.now_ms >= self._outlook.until_ms
            or world.is_stopped != self._was_stopped
        ):
            self._outlook, self._was_stopped = Outlook(world, self._ledger, self._doubt), world.is_stopped
            duties = (prospect.duty for prospect in self._outlook.prospects.values())
            self._governing = {duty.permit.proposal.envelope_id for duty in duties if duty}
        self._setpoints.judge(self._outlook)
        self._limits.judge()
        self._energy.judge(self._outlook)
        self._recovery.judge(self._outlook)
        if self._doubt.follow_cycle():
            self._outlook = None

    def _count_envelope(self, revocation: Revocation) -> None:
        if revocation.envelope_id and not revocation.flaw and revocation.envelope_id in self._governing:
            self._governing.remove(revocation.envelope_id)
            self._world.counts["revoked", "envelopes revoked while one of their plans governs"] += 1

    def _hear_deviation(self, proposal_digest: bytes, detail: str) -> None:
        """Without a figure of the envelope's, only a faulty device can end a plan so."""
        world, permit, self._outlook = self._world, self._ledger.hear_deviation(proposal_digest), None
        world.note(f"deviation: {detail}")
        was_ailing = world.ailments or world.loop.now_s < world.ailing_until_s + 3 * world.setting.stale_s
        if was_ailing or permit.grant.deviation_kw:
            world.counts["recovery", "plans that ended by deviating"] += 1
        else:
            world.fail(
                "recovery", f"{permit.proposal.id} was ended for a deviation, on a sound site: {detail}."
            )
