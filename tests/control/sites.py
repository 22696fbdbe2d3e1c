"""Small sites in virtual time."""

from edge import plane
from edge.plane import Limit
from hil.feeder import Feeder
from hil.plant import Plant
from hil.virtual import VirtualSite

QUICK = {"ramp_kw_per_s": 1e6, "settle_s": 0.1, "safe_curve": [[0, 1.0], [1, 0.0]]}


def battery(rating_kw=100, **keys):
    return {
        "kind": "battery",
        "min_kw": -rating_kw,
        "max_kw": rating_kw,
        "capacity_kwh": 1e4,
        **QUICK,
        **keys,
    }


def pv(rating_kw=150, **keys):
    return {"kind": "pv", "max_kw": rating_kw, "default_kw": "free", **QUICK, **keys}


def load(rating_kw=80, **keys):
    return {"kind": "load", "min_kw": -rating_kw, "max_kw": -10, "default_kw": "free", **QUICK, **keys}


def kw(low, high, **more):
    return Limit(min_kw=low, max_kw=high, **more)


class Trial(VirtualSite):
    """Each further keyword is a device: its table in the site file, and its physics.

    `others` are meters and switchgear. `true_network` is the plant's, where the site file has it wrong.
    """

    def __init__(
        self,
        grid=None,
        groups=None,
        base_load_kw=0,
        meter=None,
        meter_delay_s=0,
        cycle_s=0.1,
        keys=None,
        network=None,
        true_network=None,
        others=None,
        **devices,
    ):
        tables = {name: table for name, (table, _) in devices.items()}
        site = {
            "id": "trial",
            "cycle_s": cycle_s,
            "grid": {"meter": "meter", **(grid or {})},
            "groups": groups or {},
            **(keys or {}),
            **({"network": network} if network else {}),
        }
        site["devices"] = {"meter": {"kind": "meter", **(meter or {})}, **(others or {}), **tables}
        self.units = {name: unit for name, (_, unit) in devices.items()}
        self.feeder = network and Feeder(true_network or network, site["devices"])
        super().__init__(site, Plant(self.units, base_load_kw, meter_delay_s, feeder=self.feeder))

    def plan(
        self, values, limits=None, *, step_s=36_000, timescale="INTRADAY", run_s=900, hold_s=80_000, **permit
    ):
        """`values` are by target; a bare list is active power. `limits` are the permit's."""
        envelope_id, grant = permit.pop("envelope", (None, None))
        values = {
            name: series if isinstance(series, dict) else {"p_kw": series} for name, series in values.items()
        }
        proposal = plane.propose(
            "trial",
            values,
            agent="test",
            step_s=step_s,
            timescale=timescale,
            envelope_id=envelope_id,
            now_ms=self.now_ms,
        )
        if grant is None:
            anything = kw(-1.7e308, 1.7e308, min_kvar=-1.7e308, max_kvar=1.7e308)
            granted = dict.fromkeys([*values, *(limits or ())], anything)
            grant = plane.approve(proposal, granted, self.signers.approver, valid_s=1e6, now_ms=self.now_ms)
        terms = {"run_s": run_s, "hold_s": hold_s, "limits": limits, "now_ms": self.now_ms, **permit}
        self.admit(plane.permit(proposal, grant, self.signers.permit, **terms))
        return proposal, grant

    def envelope(self, limits, **terms):
        terms |= {"timescales": ["INTRADAY", "REALTIME"], "valid_s": 1e6, "now_ms": self.now_ms}
        return "envelope", plane.grant_envelope("trial", "envelope", limits, self.signers.approver, **terms)

    def run(self, seconds, watch=None):
        """Returns what `watch` saw after each cycle; by default, the true power at the connection point."""
        seen = []
        for _ in range(round(seconds / self.site.cycle_s)):
            self.measure()
            self.decide()
            seen.append(watch() if watch else self.plant.grid_kw)
        return seen

    def setpoints(self, name, seconds):
        return self.run(seconds, lambda: self.units[name].setpoint_kw)

    def power(self):
        return {name: unit.p_kw for name, unit in self.units.items()}

    def mode(self, name):
        return self.outcomes[name].mode.name

    def verdict(self, name, which="verdict"):
        finding = getattr(self.outcomes[name], which)
        return finding and (
            finding.rule.name,
            finding.element,
            round(finding.limit, 3),
            round(finding.value, 3),
        )
