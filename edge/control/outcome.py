"""What a cycle decided, as values for the journal and for people."""

from typing import NamedTuple

from edge.authority.plan import Plan
from edge.control.image import Cause, Mode, Policy, Rule

_SUBJECTS = {
    Rule.RATING_KW: ("the rating", "kW"),
    Rule.RATING_KVAR: ("the rating", "kvar"),
    Rule.RATING_KVA: ("the rating", "kVA"),
    Rule.LIVE_LIMIT: ("the limit that the device reports", "kW"),
    Rule.STATE_OF_CHARGE: ("what the state of charge allows", "kW"),
    Rule.EXPORT_LIMIT: ("the export limit", "kW"),
    Rule.IMPORT_LIMIT: ("the import limit", "kW"),
    Rule.PERMIT_KW: ("the permit's limit", "kW"),
    Rule.PERMIT_KVAR: ("the permit's limit", "kvar"),
    Rule.PERMIT_GRID_KW: ("the permit's limit", "kW"),
    Rule.ENERGY_CAP: ("the energy cap", "kWh"),
    Rule.ENVELOPE_TOTAL: ("the envelope's total", "kW"),
    Rule.EXPORT_HEADROOM: ("the export limit", "kW at worst"),
    Rule.IMPORT_HEADROOM: ("the import limit", "kW at worst"),
    Rule.STAGE_DWELL: ("the time for which there must be room to release a stage", "s"),
    Rule.FREQUENCY: ("the edge of the deadband", "Hz"),
    Rule.MIN_INTERVAL: ("the least time between changes", "s"),
    Rule.MIN_ON_TIME: ("the least time on", "s"),
    Rule.MIN_OFF_TIME: ("the least time off", "s"),
    Rule.OPERATIONS: ("the day's limit", "operations"),
    Rule.MOVING: ("the most that may move at once", "devices"),
    Rule.OVERVOLTAGE: ("the highest voltage", "pu"),
    Rule.UNDERVOLTAGE: ("the lowest voltage", "pu"),
    Rule.CURRENT: ("the current limit", "A"),
    Rule.HOT_SPOT: ("the hot spot's limit", "°C within the look-ahead"),
    Rule.TOP_OIL: ("the top oil's limit", "°C within the look-ahead"),
}
RESTRICTIONS = {
    Rule.EXPORT_LIMIT: "export",
    Rule.EXPORT_HEADROOM: "export",
    Rule.IMPORT_LIMIT: "import",
    Rule.IMPORT_HEADROOM: "import",
}
_SENTENCES = {
    Rule.NO_FLOW: "the power flow does not converge, so the network could not carry these powers",
    Rule.NO_MODEL: "the flow is unknown while a switch's position or a meter is lost",
    Rule.LOOP: "a loop is closed that the listed ties do not allow, or for longer than max_loop_s",
    Rule.SWITCHING: "its setpoint stays until a switch has finished moving",
    Rule.NO_CORRECTION: "no correction was found in time, so devices went {value:.0%} of the way to zero",
}


class Finding(NamedTuple):
    """A broken rule, and what was done about it."""

    rule: Rule
    element: str
    limit: float
    value: float
    action: Policy
    plan: Plan | None
    is_restriction: bool = False  # the limit is an operator's, and not the site file's

    def __str__(self) -> str:
        if self.rule in _SENTENCES:
            return f"{self.element}: {_SENTENCES[self.rule].format(value=self.value)}"
        subject, unit = _SUBJECTS[self.rule]
        if self.is_restriction:
            subject = f"the operator's {RESTRICTIONS[self.rule]} restriction"
        value = round(self.value, 3) if unit == "s" else self.value  # a dry run's cycles last microseconds
        return f"{self.element}: {value:.6g} {unit} against {subject}, {self.limit:.6g} {unit.split()[0]}"

    @property
    def identity(self) -> tuple[object, ...]:
        """The same for as long as only the figures move."""
        return self.rule, self.element, self.is_restriction, self.action, self.plan and self.plan.digest

    def as_fields(self) -> dict[str, object]:
        return {
            "rule": self.rule.name.lower(),
            "element": self.element,
            "limit": round(self.limit, 4),
            "value": round(self.value, 4),
            "action": self.action.name.lower(),
            "detail": str(self),
        }


class Outcome(NamedTuple):
    p_kw: float
    q_kvar: float
    mode: Mode
    cause: Cause
    plan: Plan | None
    following: bool
    verdict: Finding | None
    fallback: Finding | None
