"""A site's switchgear as the kernel's tables: `ask`, run the step, then read `block`."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from edge.authority.plan import Plan
from edge.control.image import Rule, Verdict
from edge.control.kernel import NONE
from edge.control.outcome import Finding
from edge.control.records import fill, new_table
from edge.control.switching import image
from edge.control.switching.block import Block, Names, explain, explain_flow
from edge.control.switching.image import Interlock, Kind, Position, Supply
from edge.protocol.messages import Step
from edge.site.network import Network
from edge.site.site import Site

# A dead conductor beside live ones shows some induced voltage.
_DEAD_SHARE = 0.05
_CLOSED_FOR_GOOD, _OPEN_FOR_GOOD = (float(Position.CLOSED), math.inf), (float(Position.OPEN), math.inf)


class Reply(Protocol):
    """A device's latest values by point, and when they came."""

    @property
    def read_at_s(self) -> float: ...
    @property
    def values(self) -> Mapping[str, float | None]: ...


class Request(NamedTuple):
    target: str
    closes: bool
    de_energises: Collection[str] = ()
    operations_left: int = 1  # under the permit
    may_loop: bool = False


class Standing(NamedTuple):
    """What is known of the target beside its readings."""

    tagged: bool = False
    changed_s: float = -math.inf
    operations_today: int = 0


class Question(NamedTuple):
    """All that `ask` was told."""

    request: Request
    standing: Standing
    replies: Mapping[str, Reply]
    assumed_closed: Mapping[str, bool]
    flow_counts: bool


class Refused(NamedTuple):
    """By an interlock, or by the flow as it would be afterwards."""

    rule: str
    element: str
    detail: str
    limit: float
    value: float


class SwitchingTables:
    """Without a network they hold nothing but have the same types, so one compiled kernel serves."""

    def __init__(self, site: Site) -> None:
        network = site.network.model if site.network else Network()
        self.question: Question | None = None  # the one that the next step will judge
        self._site = site
        self._ties = site.network.ties if site.network else []
        self._request, self._flow_counts = Request("", closes=False), True
        self._buses = {name: index for index, name in enumerate(network.buses_kv)}
        self._parts = {name: index for index, name in enumerate(site.switchgear)}
        self._switches = {switch.name: index for index, switch in enumerate(network.switches)}
        self._needs = [(name, need) for name, device in site.switchgear.items() for need in device.needs]
        self._names = Names(list(self._parts), list(self._buses), [need for _, need in self._needs], {})
        fixed = [switch for switch in network.switches if switch.name not in self._parts]
        fixed += network.open_links
        entries = [
            (self._parts[bay.door], self._buses[bus])
            for bay in site.bays.values()
            if bay.door
            for bus in bay.buses
        ]
        gear = self.arguments = image.Switchgear(
            new_table(image.Operation, 1),
            new_table(image.Part, len(self._parts) + len(fixed) + len(network.branches)),
            new_table(image.Bus, len(self._buses)),
            new_table(image.Entry, len(entries)),
            new_table(image.Need, len(self._needs)),
        )
        self._asked = gear.operations["asked"]
        gear.entries[["door", "bus"]][:] = entries
        self._fill_buses(network)
        self._fill_devices(network)
        self._fill_needs()
        unwatched = [(Kind.FIXED_SWITCH, switch.buses, switch.closed) for switch in fixed]
        unwatched += [(Kind.BRANCH, branch.buses, True) for branch in network.branches]
        for part, (kind, (first, second), closed) in zip(
            gear.parts[len(self._parts) :], unwatched, strict=True
        ):
            fill(part, kind=kind, first_bus=self._buses[first], second_bus=self._buses[second])
            fill(part, position=_CLOSED_FOR_GOOD if closed else _OPEN_FOR_GOOD)

    def ask_for_step(
        self,
        plan: Plan,
        index: int,
        standing: Standing,
        replies: Mapping[str, Reply],
        now_s: float,
        may_loop: bool,
        assumed: Sequence[Step],
    ) -> None:
        """`assumed` are steps that have yet to run, and make this a rehearsal."""
        step = plan.steps[index]
        name = step.target
        left = plan.operations_permitted(name) - sum(other.target == name for other in plan.steps[:index])
        if moves := sum(other.target == name for other in assumed):
            standing = Standing(standing.tagged, now_s, standing.operations_today + moves)
        may_loop |= step.to == "open"  # an opening makes no loop, and may be on the way to ending one
        request = Request(name, step.to == "closed", step.de_energises, left, may_loop)
        flow_counts = len(assumed) <= 1  # it is solved with the tie closed, but knows no other step
        assumed_closed = {other.target: other.to == "closed" for other in assumed}
        self.ask(request, standing, replies, assumed_closed, flow_counts)

    def ask(
        self,
        request: Request,
        standing: Standing,
        replies: Mapping[str, Reply],
        assumed_closed: Mapping[str, bool] | None = None,
        flow_counts: bool = True,
    ) -> None:
        """Has each step judge it, until `ask_nothing`. Assumed positions rehearse a later operation."""
        gear, devices, assumed_closed = self.arguments, self._site.devices, assumed_closed or {}
        self._request, self._flow_counts = request, flow_counts
        self.question = Question(request, standing, replies, assumed_closed, flow_counts)

        def gauge(name: str | None, point: str) -> tuple[float, float]:
            if name is None:
                return math.nan, -math.inf
            if point == "position" and name in assumed_closed:
                return _CLOSED_FOR_GOOD if assumed_closed[name] else _OPEN_FOR_GOOD
            value = replies[name].values.get(point)
            return math.nan if value is None else value, replies[name].read_at_s + devices[name].stale_after_s

        gear.parts["position"][: len(self._parts)] = [gauge(name, "position") for name in self._parts]
        gear.needs["reading"][:] = [gauge(need.device, need.point or "position") for _, need in self._needs]
        gear.buses["named"][:] = False
        gear.buses["named"][[self._buses[bus] for bus in request.de_energises]] = True
        target = devices[request.target]
        fill(
            gear.parts[self._parts[request.target]],
            local=gauge(request.target, "local") if "local" in target.profile.points else (0, math.inf),
            voltage_v=gauge(target.voltage_meter, "voltage_v"),
            **standing._asdict(),
        )
        ties = (self._switches.get(name, NONE) for name, closed in assumed_closed.items() if closed)
        fill(
            gear.operations[0],
            asked=True,
            part=self._parts[request.target],
            switch=self._switches.get(request.target, NONE),
            closes=request.closes,
            may_loop=request.may_loop,
            also_closed=max(ties, default=NONE),
            operations_left=min(request.operations_left, 1),  # a permit's count may not fit the field
            cleared=False,
            interlock=Interlock.NONE,
        )
        gear.operations[0].flow.rule = 0

    def ask_nothing(self) -> None:
        self._asked[0], self.question = False, None

    def block(self) -> Block | None:
        """The interlock that refused the operation in the last step. The flow's verdict is apart."""
        return None if self.arguments.operations[0].cleared else explain(self.arguments, self._names)

    def flow_verdict(self) -> Verdict | None:
        """The limit that the network would break after the operation."""
        flow = self.arguments.operations[0].flow
        return flow if self._flow_counts and flow.rule != Rule.NONE else None

    def explain_flow(self, finding: Finding) -> str:
        target = self._request.target
        return explain_flow(finding, target, target in self._ties and not self._request.may_loop)

    def _fill_buses(self, network: Network) -> None:
        buses, controlled = self.arguments.buses, self._site.controlled
        infeeds = [*network.infeeds]
        infeeds += [(name, str(device.bus)) for name, device in controlled.items() if device.kind != "load"]
        sources = [(source.name, source.bus) for source in network.sources]
        for supply, feeders in ((Supply.INFEED, infeeds), (Supply.GRID, sources)):
            for name, bus in feeders if self._buses else ():
                buses[self._buses[bus]].supply, self._names.supplies[bus] = supply, name
        drawing = {bus for bus, _ in (*network.injections_kva, *network.shunts_siemens)}
        drawing |= {bus for branch in network.branches for bus in branch.buses}
        drawing |= {str(device.bus) for device in controlled.values()}
        ends = Counter(bus for switch in network.switches for bus in switch.buses)
        drawing |= {bus for bus, count in ends.items() if count == 1}  # it may feed what the model leaves out
        buses["draws"][:] = [name in drawing for name in self._buses]
        buses["is_line_end"][:] = [name in network.stubs for name in self._buses]

    def _fill_devices(self, network: Network) -> None:
        for part, (name, device) in zip(self.arguments.parts, self._site.switchgear.items(), strict=False):
            part.first_bus = part.second_bus = NONE
            if name in self._switches:
                first, second = network.switches[self._switches[name]].buses
                part.first_bus, part.second_bus = self._buses[first], self._buses[second]
            elif device.bus is not None:
                part.first_bus = part.second_bus = self._buses[device.bus]
                part.dead_below_v = _DEAD_SHARE * 1000 * network.buses_kv[device.bus]
            per_day = device.max_operations_per_day
            fill(
                part,
                kind=Kind[device.kind.upper()],
                min_interval_s=device.min_interval_s,
                min_on_s=device.min_on_s,
                min_off_s=device.min_off_s,
                max_operations_per_day=math.inf if per_day is None else per_day,
            )

    def _fill_needs(self) -> None:
        for row, (name, need) in zip(self.arguments.needs, self._needs, strict=True):
            fill(row, part=self._parts[name], to_open=need.to != "closed", to_close=need.to != "open")
            if need.position:
                row.low = row.high = Position[need.position.upper()]
            else:
                row.low = -math.inf if need.min is None else need.min
                row.high = math.inf if need.max is None else need.max
