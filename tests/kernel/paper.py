"""A checker on a site with no plant: the test says what each device reads."""

import math
import tempfile
from pathlib import Path

from edge.authority.authority import Authority
from edge.control.checker import Checker, Measurement
from edge.site.site import load_site
from hil.site_file import Signers, wire_up, write_site
from tests.wire.depot import EVERYONE, NOW_MS, trust
from tests.wire.messages import SITE_ID, Draft, series

QUICK = {"ramp_kw_per_s": 1e6, "settle_s": 0, "stale_after_s": 5}
BATTERY = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 1e6, **QUICK}
METER = {"kind": "meter", "settle_s": 0, "stale_after_s": 5}


def paper_site(devices, **settings):
    site = {"id": SITE_ID, "cycle_s": 1, "trust": trust(*EVERYONE), "grid": {"meter": "meter"}}
    site |= {"devices": {"meter": METER, **devices}, **settings}
    site = {key: value for key, value in site.items() if value is not None}
    with tempfile.TemporaryDirectory() as folder:
        unused_ports = {name: port for port, name in enumerate(site["devices"], 1)}
        write_site(Path(folder, "site.toml"), wire_up(site, Signers(), "mqtt://127.0.0.1", unused_ports))
        return load_site(Path(folder))


class Desk:
    """Unless a test says otherwise, devices give what they were told and the meter shows their sum."""

    def __init__(self, devices, **settings):
        self.site = paper_site(devices, **settings)
        self.authority, self.checker = Authority(self.site), Checker(self.site)
        self.now_s, self.outcomes = 0, {}

    @property
    def now_ms(self):
        return NOW_MS + round(1000 * self.now_s)

    def plan(self, values, changes=None, envelope_id=None, **limits):
        """`values` are by target, or by target and quantity. `limits` narrow the permit, by target."""
        rows = [(key, "p_kw") if isinstance(key, str) else key for key in values]
        anything = {"min_kw": -1e4, "max_kw": 1e4, "min_kvar": -1e4, "max_kvar": 1e4}
        granted = {name: dict(anything) for name in (*(target for target, _ in rows), *limits)}
        draft = Draft(NOW_MS, envelope_id=envelope_id).changed(
            {
                "proposal.created_at_ms": self.now_ms,
                "proposal.payload.series": [
                    series(target, column, quantity)
                    for (target, quantity), column in zip(rows, values.values(), strict=True)
                ],
                "grant.bounds" if envelope_id else "grant.scope.limits": granted,
                "permit.effect_limits": {name: anything | limits.get(name, {}) for name in granted},
            }
            | (changes or {})
        )
        self.authority.apply(self.authority.judge(draft.order(), self.now_ms))
        self.checker.hold(self.authority.plans)
        return draft

    def cycle(self, elapsed_s=1, stopped=False, **readings):
        """A reading is some of a measurement's fields, or None for no reply. Returns the setpoints."""
        self.now_s += elapsed_s
        usual = {name: {"p_kw": 0, "soc_pct": 50} for name in self.site.controlled}
        for name, outcome in self.outcomes.items():
            usual[name]["p_kw"] = outcome.p_kw
        for name in usual:
            usual[name] |= readings.get(name) or {}
        usual["meter"] = {"p_kw": sum(each["p_kw"] for each in usual.values()), "frequency_hz": 50}
        measurements = {
            name: Measurement(self.now_s, **usual.get(name, {}) | readings.get(name, {}))
            if readings.get(name, {}) is not None
            else Measurement(-math.inf)
            for name in self.site.devices
        }
        self.checker.freeze(measurements, self.now_s, self.now_ms, stopped)
        self.checker.step()
        self.outcomes = self.checker.outcomes()
        return {name: round(outcome.p_kw, 6) for name, outcome in self.outcomes.items()}


def found(finding):
    return finding and (finding.rule.name, finding.element, round(finding.limit, 4), round(finding.value, 4))
