"""The story that `edge demo` tells. Each act is judged at the simulated devices."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from edge import plane
from edge.plane import Key, Limit
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Order, Timescale
from hil.plant import Battery, Load, Plant, Pv
from hil.processes import RigError, wait_for
from hil.rig import Rig, open_rig

_EXPORT_LIMIT_KW = 120
_CORRECTED_KW = 70
_NEAR_KW = 3.5  # the checker keeps a small margin for the sun to rise into
_STEADY_S = 0.3
_INVERTER = {"ramp_kw_per_s": 200, "settle_s": 0.2, "safe_curve": [[0, 1.0], [0.5, 0.0]]}
_SITE = {
    "id": "demo",
    "cycle_s": 0.05,
    "grid": {"meter": "meter", "max_export_kw": _EXPORT_LIMIT_KW, "max_import_kw": 200},
    "devices": {
        "meter": {"kind": "meter", "settle_s": 0.2},
        "battery": {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 200, **_INVERTER},
        "pv": {"kind": "pv", "max_kw": 150, "default_kw": "free", **_INVERTER},
        "load": {"kind": "load", "min_kw": -40, "max_kw": -10, "default_kw": "free", **_INVERTER},
    },
}
_LIMITS = {"battery": Limit(min_kw=-100, max_kw=100), "grid": Limit(min_kw=-200, max_kw=_EXPORT_LIMIT_KW)}


def run_demo(say: Callable[[str], None], pause_s: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="edge-demo-") as folder:
        battery = Battery(dead_s=0.05, lag_s=0.02)
        pv = Pv(sun_kw=100, setpoint_kw=150, dead_s=0.05, lag_s=0.02)
        load = Load(demand_kw=20, setpoint_kw=-40)
        plant = Plant({"battery": battery, "pv": pv, "load": load}, base_load_kw=30, meter_delay_s=0.1)
        with open_rig(Path(folder), _SITE, plant) as rig:
            say(f"A 100 kW battery, 150 kW of PV and a load, behind a {_EXPORT_LIMIT_KW} kW export limit.")
            say(f"Starting {rig.broker.name} and the daemon. A first start takes a while, to compile.")
            rig.broker.start()
            rig.daemon.start()
            rig.daemon.wait_for_link()
            return _Story(rig, battery, pv, say).tell(pause_s)


class _Story:
    def __init__(self, rig: Rig, battery: Battery, pv: Pv, say: Callable[[str], None]) -> None:
        self._rig, self._battery, self._pv, self._say = rig, battery, pv, say
        self._export_plan = self._approved("battery", 100)

    def tell(self, pause_s: float) -> dict[str, Any]:
        acts = {
            "plan_tracked": self._track_a_plan,
            "forgery_refused": self._refuse_a_forgery,
            "export_corrected": self._correct_a_request,
            "link_cut_hold": self._hold_without_link,
            "killed_resumed": self._resume_after_kill,
            "revoked_safe": self._revoke,
        }
        results: list[dict[str, Any]] = []
        for number, (name, act) in enumerate(acts.items(), 1):
            time.sleep(pause_s)
            self._say("")
            self._say(f"{number}. {act.__doc__}")
            try:
                act()
            except (RigError, TimeoutError) as error:
                self._show(f"FAILED: {error}")
                return {"ok": False, "acts": [*results, {"name": name, "ok": False, "error": str(error)}]}
            results.append({"name": name, "ok": True})
        status = self._rig.daemon.status()
        step_us = status["step_us"]
        self._say("")
        self._say(
            f"Every act happened at the devices. step() took {step_us['p50']:.0f} µs at the median and "
            f"{step_us['p99']:.0f} µs at p99, over the daemon's last {status['cycles']} cycles."
        )
        return {"ok": True, "acts": results, "broker": self._rig.broker.name, "step_us": step_us}

    def _track_a_plan(self) -> None:
        """A dispatcher approves a plan: export exactly 20 kW."""
        self._send(self._order(self._approved("grid", 20)), expected=None)
        self._settle("PLAN", grid_kw=20, battery_kw=-30)
        self._say("   A cloud takes 40 kW from the PV.")
        self._pv.sun_kw = 60
        self._settle("PLAN", grid_kw=20, battery_kw=10)

    def _refuse_a_forgery(self) -> None:
        """Someone on the broker forges a permit, in the plane's name, to charge at full power."""
        order = decode(Order, self._order(self._approved("battery", -100), Key()))
        claimed = order.permit.sigs[0].model_copy(
            update={"key": bytes.fromhex(self._rig.signers.permit.public_hex)}
        )
        forgery = order.model_copy(update={"permit": order.permit.model_copy(update={"sigs": [claimed]})})
        self._battery.writes_kw.clear()
        self._send(encode(forgery), expected="bad_signature")
        self._settle("PLAN", grid_kw=20, battery_kw=10)
        if min(self._battery.writes_kw.copy(), default=0) < 0:
            raise RigError("The battery was told to charge.")

    def _correct_a_request(self) -> None:
        """The sun returns, and an approved plan asks the battery for 100 kW: that would export 150 kW."""
        self._pv.sun_kw = 100
        self._settle("PLAN", grid_kw=20, battery_kw=-30, quietly=True)
        self._send(self._order(self._export_plan), expected=None)
        self._settle("PLAN", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)
        verdict = self._rig.daemon.status()["devices"]["battery"].get("verdict")
        if verdict is None:
            raise RigError("The correction has no verdict.")
        self._say(f"   Verdict: {verdict['detail']}")

    def _hold_without_link(self) -> None:
        """The broker dies. The last permit lapses, and its signed allowance keeps the plan going."""
        self._send(self._order(self._export_plan, run_s=1), expected=None)
        self._rig.broker.kill()
        self._settle("HOLD", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)

    def _resume_after_kill(self) -> None:
        """kill -9 on the daemon, and the battery forgets its setpoint. A restart, still with no broker."""
        self._rig.daemon.kill()
        self._battery.setpoint_kw = 0
        self._settle(None, grid_kw=50, battery_kw=0)
        self._rig.daemon.start()
        self._settle("HOLD", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)

    def _revoke(self) -> None:
        """The broker is back, and the plane revokes everything."""
        self._rig.broker.start()
        self._rig.daemon.wait_for_link()
        self._battery.writes_kw.clear()
        with self._rig.link() as link:
            revocation = plane.revoke("demo", self._rig.signers.permit, reason="end of demo", everything=True)
            self._expect(link.send_revocation(revocation), expected=None)
        self._settle("DEFAULT", grid_kw=50, battery_kw=0)
        curve_kw = [kw for kw in self._battery.writes_kw.copy() if _NEAR_KW < kw < _CORRECTED_KW - _NEAR_KW]
        if len(curve_kw) < 3 or curve_kw != sorted(curve_kw, reverse=True):
            raise RigError(f"The battery did not follow its safe curve: it was sent {curve_kw}.")
        self._say(f"   The battery's safe curve: {', '.join(f'{kw:.0f}' for kw in curve_kw)}, 0 kW.")

    def _approved(self, target: str, p_kw: float) -> tuple[bytes, bytes]:
        timescale: Timescale = "DAY_AHEAD" if target == "grid" else "REALTIME"  # the shorter one governs
        proposal = plane.propose(
            "demo", {target: {"p_kw": [p_kw]}}, agent="optimiser", step_s=3600, timescale=timescale
        )
        return proposal, plane.approve(proposal, _LIMITS, self._rig.signers.approver, valid_s=3600)

    def _order(self, approved: tuple[bytes, bytes], key: Key | None = None, run_s: float = 600) -> bytes:
        return plane.permit(*approved, key or self._rig.signers.permit, run_s=run_s, hold_s=600)

    def _send(self, order: bytes, expected: str | None) -> None:
        with self._rig.link() as link:
            self._expect(link.send_order(order), expected)

    def _expect(self, receipt: plane.Receipt, expected: str | None) -> None:
        self._say(f"   Signed receipt: {receipt.result}" + (f", {receipt.reason}" if receipt.reason else ""))
        if receipt.reason != expected:
            raise RigError(f"The answer should have been {expected or 'accepted'}. {receipt.detail or ''}")

    def _settle(self, mode: str | None, grid_kw: float, battery_kw: float, quietly: bool = False) -> None:
        """Waits until the plant has stood at these values for a while."""
        plant, since_s = self._rig.plant, time.monotonic()

        def is_steady() -> bool:
            nonlocal since_s
            error_kw = max(abs(plant.grid_kw - grid_kw), abs(self._battery.p_kw - battery_kw))
            over_limit = plant.grid_kw > _EXPORT_LIMIT_KW + 0.1
            if error_kw > _NEAR_KW or over_limit or self._rig.daemon.status().get("mode") != mode:
                since_s = time.monotonic()
            return time.monotonic() - since_s >= _STEADY_S

        wait_for(
            is_steady,
            f"{mode or 'no daemon'}, with the grid at {grid_kw:g} kW and the battery at {battery_kw:g} kW",
        )
        if not quietly:
            self._show(mode or "(down)")

    def _show(self, label: str) -> None:
        powers_kw = {name: unit.p_kw for name, unit in self._rig.plant.units.items()} | {
            "grid": self._rig.plant.grid_kw
        }
        self._say(
            f"   {label:<8}"
            + "".join(f"  {name} {power_kw:6.1f}" for name, power_kw in powers_kw.items())
            + " kW"
        )
