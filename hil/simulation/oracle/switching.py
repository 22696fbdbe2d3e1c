"""Each command to a switch is the next step of a live plan, is given once, and is safe."""

from collections import Counter

from hil.simulation.messages import Proposal, Step
from hil.simulation.oracle.clock import Doubt
from hil.simulation.oracle.ledger import Ledger
from hil.simulation.oracle.topology import Topology
from hil.simulation.world import World


class Switching:
    def __init__(self, world: World, ledger: Ledger, doubt: Doubt) -> None:
        self.spent_ids: dict[str, None] = {}
        self._world, self._ledger, self._doubt = world, ledger, doubt
        self._done: Counter[Proposal] = Counter()

    def judge(self, name: str, to: str) -> None:
        world = self._world
        world.counts["switching", "commands"] += 1
        found = [
            (proposal, place, step)
            for proposal, _ in self._ledger.current()
            for place, step in enumerate(proposal.steps)
            if (step.target, step.to) == (name, to) and self._is_live(proposal, step)
        ]
        if not found or world.is_stopped:
            world.fail("authority", f"{name} was commanded {to} under no live permit, or during a stop.")
            return
        # Where the clock's doubt lets windows overlap, the step that best explains the command is taken.
        proposal, place, step = min(
            found, key=lambda each: (self._fault(*each) is not None, not each[1], each[2].at_ms)
        )
        if fault := self._fault(proposal, place, step):
            world.fail(*fault)
        self.spent_ids[step.id] = None
        self._done[proposal] += 1
        world.counts["switching", "sequences run to their end"] += place == len(proposal.steps) - 1

    def hear_halt(self, cause: str) -> None:
        kinds = {
            "id_used": "halts for a spent id",
            "refused": "halts by an interlock",
            "unknown_outcome": "halts in doubt",
        }
        self._world.counts["switching", kinds.get(cause, "other halts")] += 1

    def _is_live(self, proposal: Proposal, step: Step) -> bool:
        earliest_ms, latest_ms = self._doubt.span_ms
        is_permitted = any(
            earliest_ms < permit.expires_at_ms for permit in self._ledger.accounts[proposal].possible
        )
        return is_permitted and step.at_ms <= latest_ms and earliest_ms < step.until_ms

    def _fault(self, proposal: Proposal, place: int, step: Step) -> tuple[str, str] | None:
        said = f"{step.target} was commanded {step.to} by {step.id} of {proposal.id}"
        if self._ledger.is_revoked(proposal):
            return "revoked", f"{said}, which is revoked."
        if step.id in self.spent_ids:
            return "switching", f"{said}, an id that has been used."
        if place != self._done[proposal]:
            return "switching", f"{said}, out of turn."
        danger = self._danger(step)
        return ("switching", f"{said}, but {danger}.") if danger else None

    def _danger(self, step: Step) -> str | None:
        world, topology = self._world, Topology(self._world.setting.tables)
        name, device, closes = step.target, topology.devices[step.target], step.to == "closed"
        closed = {each for each, switch in world.plant.switchgear.items() if switch.closed}
        earthed = {
            each["bus"]
            for key, each in topology.devices.items()
            if each["kind"] == "earthing_switch" and key in closed
        }
        bays = {bay["door"]: set(bay["buses"]) for bay in world.setting.tables["bays"].values()}
        unlocked = {bus for door, buses in bays.items() if door not in closed for bus in buses}
        if name in world.tagged:
            return "it is tagged"
        if device["kind"] == "door_lock":
            is_safe = closes or (
                bays[name] <= earthed and topology.sources.isdisjoint(topology.zone(bays[name], closed))
            )
            return None if is_safe else "the bay is not isolated and earthed"
        if device["kind"] == "earthing_switch":
            if closes and not topology.sources.isdisjoint(topology.zone([device["bus"]], closed)):
                return "the bus is not isolated"
            return "the bay is unlocked" if not closes and device["bus"] in unlocked else None
        if closes and topology.zone(device["buses"], closed) & (earthed | unlocked):
            return "it closes onto an earth or an unlocked bay"
        sides = [topology.section([bus], closed - {name}) for bus in device["buses"]]
        may_carry = all(side & topology.plant for side in sides) and any(
            side & topology.sources for side in sides
        )
        if device["kind"] == "disconnector" and may_carry:
            return "it may carry current"
        buses = topology.de_energised(closed, closed | {name} if closes else closed - {name})
        return None if buses == set(step.de_energises) else f"it de-energises {sorted(buses)}"
