"""What the plane wants: a standing schedule, shorter plans over it, switching, renewals and revocations."""

from collections.abc import Callable
from dataclasses import replace

from hil.simulation.drafts import Drafts
from hil.simulation.messages import TIMESCALES, Grant, Message, Permit, Proposal, Revocation, pack, sign
from hil.simulation.plane import Plane
from hil.simulation.world import World


class Planner:
    def __init__(self, world: World, plane: Plane, drafts: Drafts) -> None:
        self._world, self._plane, self._drafts, self._dice = world, plane, drafts, world.dice("planner")
        self._beat_s, self._until_s = world.setting.beat_s, world.setting.length_s
        self._wanted: dict[Proposal, Permit] = {}
        self._standing: Proposal | None = None
        self._envelope: Grant | None = None
        plane.on_refused = self._note_refused
        self._keep_standing()
        self._after(self._dice.uniform(10, 100), self._act)
        last_s = self._until_s - self._dice.uniform(0, 100) * self._beat_s  # so the last faults still meet it
        world.loop.call_at(last_s, lambda: plane.send(drafts.modest_permit(600).order()))
        if world.plant.switchgear:
            self._after(self._dice.uniform(10, 100), self._switch)

    def _after(self, beats: float, call: Callable[..., None], *arguments: object) -> None:
        self._world.loop.call_later(beats * self._beat_s, call, *arguments)

    def _keep_standing(self) -> None:
        if self._standing not in self._wanted:
            self._standing = self._drafts.proposal("DAY_AHEAD", 2000)
            self._issue(self._drafts.permit(self._standing, self._drafts.approval(self._standing)))
        self._after(40, self._keep_standing)

    def _act(self) -> None:
        if self._world.loop.now_s < self._until_s:
            self._dice.choices([self._approve, self._use_envelope, self._revoke], [3, 2, 2])[0]()
            self._after(self._dice.expovariate(self._world.setting.pace / 120), self._act)

    def _approve(self) -> None:
        proposal = self._drafts.proposal(self._dice.choice(TIMESCALES), self._dice.uniform(50, 500))
        self._issue(self._drafts.permit(proposal, self._drafts.approval(proposal)))

    def _use_envelope(self) -> None:
        if self._envelope is None or self._envelope.to_ms <= self._world.now_ms:
            self._envelope = self._drafts.envelope(self._dice.uniform(500, 3000))
        proposal = self._drafts.proposal(
            self._dice.choice(TIMESCALES[:2]), self._dice.uniform(50, 300), self._envelope
        )
        self._issue(self._drafts.permit(proposal, self._envelope))
        if self._dice.random() < 0.35:  # soon, so that the plan still governs
            self._after(self._dice.uniform(5, 45), self._revoke_envelope, self._envelope)

    def _revoke_envelope(self, envelope: Grant) -> None:
        self._send_revocation(Revocation(self._world.now_ms, envelope_id=envelope.envelope_id))
        if self._envelope is envelope and self._dice.random() < 0.7:
            self._envelope = None

    def _switch(self) -> None:
        """One sequence's windows close before the next is drawn, so each command has one possible step."""
        if self._world.loop.now_s < self._until_s:
            proposal = self._drafts.sequence()
            self._issue(self._drafts.permit(proposal, self._drafts.approval(proposal)))
            if self._dice.random() < 0.15:
                self._after(
                    self._dice.uniform(0, 15), self._send_revocation, Revocation(self._world.now_ms, proposal)
                )
            self._after(self._dice.uniform(90, 160), self._switch)

    def _issue(self, permit: Permit, in_full: bool = True) -> None:
        self._wanted[permit.proposal] = permit
        self._plane.send(permit.order(in_full))
        live_s = (permit.expires_at_ms - permit.issued_at_ms) / 1000
        self._world.loop.call_later(self._dice.uniform(0.5, 1.05) * live_s, self._renew, permit)

    def _renew(self, last: Permit) -> None:
        proposal, now_ms = last.proposal, self._world.now_ms
        if proposal not in self._wanted:
            return
        if now_ms >= min(proposal.end_ms, last.grant.to_ms - 1000) or self._dice.random() < 0.08:
            del self._wanted[proposal]  # it is left to lapse
            return
        permit = self._drafts.permit(proposal, last.grant)
        if self._dice.random() < 0.8:
            permit = replace(permit, limits=last.limits, on_violation=last.on_violation)
        self._issue(permit, in_full=self._dice.random() < 0.4)

    def _revoke(self) -> None:
        """Now and then it overtakes the order that it ends."""
        dice, now_ms = self._dice, self._world.now_ms
        if dice.random() < 0.2:
            self._approve()
        choices = [Revocation(now_ms, proposal) for proposal in self._wanted] * 3 + [Revocation(now_ms)]
        if self._envelope:
            choices += [Revocation(now_ms, envelope_id=self._envelope.envelope_id)] * 2
        self._send_revocation(dice.choice(choices))

    def _send_revocation(self, revocation: Revocation) -> None:
        """What it ends is still renewed until that is refused, as by a plane that is out of step."""
        key = self._world.setting.keys[self._dice.choice(["plane", "ann"])]
        self._plane.send(Message("revocation", pack(sign("revocation", revocation.fields, key)), revocation))
        if self._standing and revocation.covers(self._standing):
            self._after(self._dice.uniform(10, 80), self._give_up, self._standing)

    def _give_up(self, standing: Proposal) -> None:
        if self._standing is standing:
            self._standing = None

    def _note_refused(self, permit: Permit, reason: str) -> None:
        if reason in ("revoked", "suspended"):
            self._wanted.pop(permit.proposal, None)
            if permit.grant is self._envelope:
                self._envelope = None
