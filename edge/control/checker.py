"""The checker as Python sees it: fills the tables, calls `step()`, and reads the result."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from edge.authority.plan import Plan
from edge.control.compiled import compiled_step
from edge.control.image import Cause, Mode, Policy, Rule
from edge.control.kernel import NONE
from edge.control.outcome import Finding, Outcome
from edge.control.plan_tables import Account, PlanTables, Usage
from edge.control.site_tables import SiteTables
from edge.site.site import Site

_MODES, _CAUSES = list(Mode), list(Cause)


class Measurement(NamedTuple):
    """A device's latest reply, and when it came. NaN is no value."""

    at_s: float = -math.inf
    p_kw: float = math.nan
    soc_pct: float = math.nan
    available_kw: float = math.nan
    q_kvar: float = math.nan
    voltage_v: float = math.nan
    current_a: float = math.nan
    frequency_hz: float = math.nan
    ambient_c: float = math.nan
    top_oil_c: float = math.nan
    position: float = math.nan


class Checker:
    """`freeze`, then `step(*arguments)`, then `outcomes`: apart, so that the caller can time the step."""

    def __init__(self, site: Site) -> None:
        self.step: Callable[..., None] = compiled_step()
        self.arguments: tuple[Any, ...] = ()
        self.tables = SiteTables(site)
        self._meter = site.grid.meter if site.grid else None
        self._ledger: dict[Account, Usage] = {}
        self._plans = PlanTables([], self.tables.device_names, {})
        self._inputs = self.tables.cycles[["now_s", "now_ms", "stopped", "clock_trusted", "meter_reading"]]
        self._readings = self.tables.devices["reading"]
        self._outputs = self.tables.devices["output"]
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

    def hold(self, plans: Sequence[Plan]) -> None:
        """Takes the plans that have authority, the one that would govern first."""
        self._ledger |= self._plans.usage()
        site = self.tables
        held = self._plans = PlanTables(plans, site.device_names, self._ledger)
        self.arguments = (
            *(site.cycles, site.devices, site.nodes, site.variables),
            *(held.plans, held.terms, held.days, held.values),
        )

    def ledger(self, now_ms: int) -> dict[Account, Usage]:
        """The energy that has been used, in each account that may still be drawn on."""
        accounts = self._ledger | self._plans.usage()
        self._ledger = {account: usage for account, usage in accounts.items() if usage.until_ms > now_ms}
        return dict(self._ledger)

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
        self._inputs[0] = now_s, now_ms or 0, stopped, now_ms is not None, meter[:4]
        self._readings[:] = [measurements[name][:4] for name in self.tables.device_names]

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
        for name, (excess_kw, min_kw, max_kw) in zip(self.tables.node_names, rows, strict=True):
            if excess_kw:
                rule, limit = (Rule.EXPORT_LIMIT, max_kw) if excess_kw > 0 else (Rule.IMPORT_LIMIT, min_kw)
                findings.append(Finding(rule, name, limit, limit + excess_kw, Policy.CORRECT, None))
        return findings

    def _plan(self, rank: int) -> Plan | None:
        return None if rank == NONE else self._plans.held[rank]

    def _finding(
        self, device: str, rule: int, policy: int, plan: int, node: int, limit: float, value: float
    ) -> Finding:
        element = device if node == NONE else self.tables.node_names[node]
        return Finding(Rule(rule), element, limit, value, Policy(policy), self._plan(plan))
