"""The checker as Python sees it: fills the tables, calls `step()`, and reads the result."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from edge.authority.plan import Plan
from edge.control.compiled import bound_step
from edge.control.image import Cause, Mode, Policy, Reading, Rule, Verdict
from edge.control.kernel import NONE
from edge.control.measurement import Measurement
from edge.control.network.model import NetworkModel
from edge.control.outcome import RESTRICTIONS, Finding, Outcome
from edge.control.plan_tables import Account, PlanTables, Request, Usage
from edge.control.restriction import Restriction
from edge.control.site_tables import SiteTables
from edge.control.switching.tables import Refused, SwitchingTables
from edge.protocol.messages import GRID
from edge.site.site import Site

__all__ = ["Checker", "Measurement"]

_MODES, _CAUSES = list(Mode), list(Cause)
_AT_BUSES = {Rule.OVERVOLTAGE, Rule.UNDERVOLTAGE}
_IN_BRANCHES = {Rule.CURRENT, Rule.HOT_SPOT, Rule.TOP_OIL, Rule.LOOP}
_OF_THE_NETWORK = {Rule.NO_FLOW, Rule.NO_MODEL, Rule.NO_CORRECTION, Rule.LOOP}
_HEAT, _OPERATIONS = "heat/", "operations/"
_READING = slice(len(Reading.__annotations__))


class Checker:
    """`freeze`, then `step`, then `outcomes`: apart, so that the caller can time the step."""

    def __init__(self, site: Site) -> None:
        self.step: Callable[[], None]
        self.arguments: tuple[Any, ...]  # the tables that it is bound to
        self.tables = SiteTables(site)
        self.switching = SwitchingTables(site)
        self._network = NetworkModel(site, self.tables) if site.network else None
        self._meter = site.grid.meter if site.grid else None
        self._ledger: dict[Account, Usage] = {}
        self._advice: dict[bytes, Request] = {}
        self._plans = PlanTables([], self.tables.device_names, {})
        self._without_plans = self._bind(self._plans)  # ready for a revocation of the last one
        self._inputs = self.tables.cycles[
            ["now_s", "now_ms", "stopped", "clock_trusted", "meter_reading", "frequency_hz"]
        ]
        self._readings = self.tables.devices["reading"]
        self._outputs = self.tables.devices["output"]
        self._restriction = Restriction(self.tables)
        self.hold([])

    def resume_energy(self, ledger: Mapping[Account, Usage], unbooked_s: float) -> None:
        """Before the first `hold`. `unbooked_s` is the time since the ledger was saved."""
        self._ledger = dict(ledger)
        self.tables.devices["unbooked_s"][:] = unbooked_s

    def resume_setpoints(self, setpoints: Mapping[str, Sequence[float]]) -> None:
        """Before the first cycle: the kW and kvar that the devices were left at."""
        for name, device in zip(self.tables.device_names, self.tables.devices, strict=True):
            if name in setpoints:
                device.output.p_kw, device.output.q_kvar = setpoints[name]

    def resume_plans(self, plans: Sequence[Plan]) -> None:
        """Before the first cycle: the last run's plans, lapsed or not, which may have left loads shed."""
        named = {name for plan in plans for name in plan.permit.body.effect_limits}
        self.tables.devices["may_be_shed"][[name in named for name in self.tables.device_names]] = True

    def memory(self) -> dict[str, list[float]]:
        """What must outlast a restart, beside energy: transformers' heat, and devices' operations today."""
        heats = self._network.memory() if self._network else {}
        return {_HEAT + name: state for name, state in heats.items()} | {
            _OPERATIONS + name: [float(restraint.operations), float(restraint.day_until_ms)]
            for name, restraint in self.tables.counted_restraints.items()
        }

    def resume_memory(self, memory: Mapping[str, Sequence[float]], down_s: float | None) -> None:
        """Before the first cycle. `down_s` is the time since it was saved, if that is known."""
        if self._network:
            self._network.resume(
                {key.removeprefix(_HEAT): memory[key] for key in memory if key.startswith(_HEAT)}, down_s
            )
        for name, restraint in self.tables.counted_restraints.items():
            restraint.operations, restraint.day_until_ms = map(int, memory.get(_OPERATIONS + name, (0, 0)))

    def hold(self, plans: Sequence[Plan]) -> None:
        """Takes the plans that have authority, the one that would govern first."""
        self._ledger |= self._plans.usage()
        self._plans, self.arguments, self.step = (
            self._bind(PlanTables(plans, self.tables.device_names, self._ledger))
            if plans
            else self._without_plans
        )
        advice, self._advice = self._advice, {}
        for plan in plans if advice else ():
            if plan.digest in advice:
                self.advise(plan.digest, advice[plan.digest])

    def advise(self, proposal_digest: bytes, request: Request) -> None:
        """It replaces that plan's last advice, and outlasts a renewal."""
        self._advice[proposal_digest] = request
        self._plans.advise(proposal_digest, request)

    def _bind(self, held: PlanTables) -> tuple[PlanTables, tuple[Any, ...], Callable[[], None]]:
        site = self.tables
        arguments = (
            *(site.cycles, site.devices, site.nodes, site.variables),
            *(held.plans, held.terms, held.days, held.values),
            *((self._network.nets, self.switching.arguments) if self._network else ()),
        )
        return held, arguments, bound_step(arguments)

    def restrict(self, max_export_kw: float | None, max_import_kw: float | None) -> None:
        """An operator's limits at the connection point, where tighter than the site's. None lifts one."""
        self._restriction.change_to(max_export_kw, max_import_kw)

    def ledger(self, now_ms: int) -> dict[Account, Usage]:
        """The energy that has been used, in each account that may still be drawn on."""
        accounts = self._ledger | self._plans.usage()
        self._ledger = {account: usage for account, usage in accounts.items() if usage.until_ms > now_ms}
        return dict(self._ledger)

    @property
    def restriction_kw(self) -> tuple[float | None, float | None]:
        """What `restrict` was last given."""
        return self._restriction.sizes_kw

    @property
    def network(self) -> NetworkModel | None:
        return self._network

    @property
    def plan_tables(self) -> PlanTables:
        """Other ones after each `hold`, unless it had no plans and was given none."""
        return self._plans

    @property
    def holds_plans(self) -> bool:
        return bool(self._plans.held)

    def whole_percents_spent(self) -> int:
        """Summed over every cap: a cheap sign, each cycle, that the ledger is worth saving."""
        return self._plans.whole_percents_spent()

    def freeze(
        self, measurements: Mapping[str, Measurement], now_s: float, now_ms: int | None, stopped: bool
    ) -> None:
        """`now_ms` is None while the clock is untrusted."""
        meter = measurements[self._meter] if self._meter else Measurement()
        self._inputs[0] = now_s, now_ms or 0, stopped, now_ms is not None, meter[_READING], meter.frequency_hz
        self._readings[:] = [measurements[name][_READING] for name in self.tables.device_names]
        if self._network:
            self._network.freeze(measurements)

    def outcomes(self) -> dict[str, Outcome]:
        """Of the last step. Call it before the next `hold`."""
        return {
            name: Outcome(
                p_kw,
                q_kvar,
                _MODES[mode],
                _CAUSES[cause],
                self._plan(plan),
                following,
                self._finding(name, *verdict) if verdict[0] else None,
                self._finding(name, *fallback) if fallback[0] else None,
            )
            for name, (p_kw, q_kvar, mode, cause, plan, following, verdict, fallback) in zip(
                self.tables.device_names, self._outputs.tolist(), strict=True
            )
        }

    def setpoints(self) -> dict[str, tuple[float, float]]:
        """What `resume_setpoints` takes. Before the first cycle, kW is NaN."""
        return dict(zip(self.tables.device_names, self._outputs[["p_kw", "q_kvar"]].tolist(), strict=True))

    def unmet_limits(self) -> list[Finding]:
        """The site limits that no move open to the checker can meet."""
        findings = []
        rows = self.tables.nodes[["excess_kw", "min_kw", "max_kw"]].tolist()
        for node, (excess_kw, min_kw, max_kw) in enumerate(rows):
            if excess_kw:
                rule, limit = (Rule.EXPORT_LIMIT, max_kw) if excess_kw > 0 else (Rule.IMPORT_LIMIT, min_kw)
                findings.append(
                    self._finding(GRID, rule, Policy.CORRECT, NONE, node, limit, limit + excess_kw)
                )
        for rule, *place in self._network.unmet() if self._network else ():
            findings.insert(0, self._finding(GRID, rule, Policy.CORRECT, NONE, *place))
        return findings

    def network_status(self) -> dict[str, Any] | None:
        return self._network.status() if self._network else None

    def switching_refusal(self) -> Refused | None:
        """The last step's answer to the switching question. None clears the operation."""
        if block := self.switching.block():
            return Refused(block.rule.name.lower(), block.element, block.detail, block.limit, block.value)
        if (flow := self.switching.flow_verdict()) is None:
            return None
        finding = self.finding(flow)
        detail = self.switching.explain_flow(finding)
        return Refused(finding.rule.name.lower(), finding.element, detail, finding.limit, finding.value)

    def finding(self, verdict: Verdict) -> Finding:
        """Of the network after a switching operation."""
        return self._finding(
            GRID, verdict.rule, Policy.REJECT, NONE, verdict.node, verdict.limit, verdict.value
        )

    def _plan(self, rank: int) -> Plan | None:
        return None if rank == NONE else self._plans.held[rank]

    def _finding(
        self, device: str, rule: int, policy: int, plan: int, node: int, limit: float, value: float
    ) -> Finding:
        broken, element, limit = Rule(rule), self._element(device, rule, node), float(limit)
        way = RESTRICTIONS.get(broken) if element == GRID else None
        is_restriction = way is not None and self._restriction.has_set(way, limit)
        return Finding(broken, element, limit, float(value), Policy(policy), self._plan(plan), is_restriction)

    def _element(self, device: str, rule: int, place: int) -> str:
        if place == NONE:
            return "network" if rule in _OF_THE_NETWORK else device
        if self._network and rule in _AT_BUSES:
            return self._network.bus_names[place]
        if self._network and rule in _IN_BRANCHES:
            return self._network.branch_names[place]
        return self.tables.node_names[place]
