"""The story that `edge demo` tells. Each act is judged at the simulated devices."""

import math
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from edge import plane
from edge.advisors.forecast import errors_kw, seasonal
from edge.advisors.history import DAY_MS, DAY_STEPS
from edge.advisors.history_store import read_history
from edge.advisors.models.runtime import Session
from edge.plane import Dossier, Key, Limit, PlaneError, State
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Order
from edge.site.site import load_site
from edge.training.fitting import train
from hil.demo_plane import DemoPlane, open_plane
from hil.past import give_history, simulated_history
from hil.plant import Battery, Load, Plant, Pv
from hil.processes import RigError, free_port, wait_for
from hil.rig import Rig, open_rig
from hil.stand_in import describe_powers

_EXPORT_LIMIT_KW = 120
_CORRECTED_KW = 70
_NEAR_KW = 3.5  # the checker keeps a small margin for the sun to rise into
_STEADY_S = 0.3
_DROPOUT_LEAD_S = 4  # enough for the gateway to miss the battery, and to say so
_HISTORY_DAYS, _UNSEEN_DAYS = 42, 7
# On average it exports what the sun leaves over, so the battery lasts. One step is past the export limit.
_LINGER_KW, _LINGER_STEP_S = [20, 60, -30, 130, 0, 40, -20, 40] * 4, 15
_CLOUD_S = 47
_INVERTER = {"ramp_kw_per_s": 200, "settle_s": 0.2, "safe_curve": [[0, 1.0], [0.5, 0.0]]}
_SITE = {
    "id": "demo",
    "cycle_s": 0.05,
    "advisors": {"backends": ["model"]},
    "grid": {"meter": "meter", "max_export_kw": _EXPORT_LIMIT_KW, "max_import_kw": 200},
    "devices": {
        "meter": {"kind": "meter", "settle_s": 0.2},
        "battery": {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 200, **_INVERTER},
        "pv": {"kind": "pv", "max_kw": 150, "default_kw": "free", **_INVERTER},
        "load": {"kind": "load", "min_kw": -40, "max_kw": -10, "default_kw": "free", **_INVERTER},
    },
}


@contextmanager
def open_demo(say: Callable[[str], None]) -> Iterator["Story"]:
    """All that it starts is ended on exit."""
    listen = f"127.0.0.1:{free_port()}"  # not port 0, since the address must outlast the daemon's death
    with tempfile.TemporaryDirectory(prefix="edge-demo-") as folder:
        battery = Battery(dead_s=0.05, lag_s=0.02)
        pv = Pv(sun_kw=100, setpoint_kw=150, dead_s=0.05, lag_s=0.02)
        load = Load(demand_kw=20, setpoint_kw=-40)
        plant = Plant({"battery": battery, "pv": pv, "load": load}, base_load_kw=30, meter_delay_s=0.1)
        with open_rig(Path(folder), _SITE | {"console": {"listen": listen}}, plant) as rig:
            say(f"A 100 kW battery, 150 kW of PV and a load, behind a {_EXPORT_LIMIT_KW} kW export limit.")
            say(f"Starting {rig.broker.name}, the daemon and the plane. A first start compiles for a while.")
            past = simulated_history(time.time_ns() // 1_000_000, _HISTORY_DAYS, load_kw=50, pv_kw=100)
            give_history(load_site(rig.site_path), past)
            rig.broker.start()
            rig.daemon.start()
            rig.daemon.wait_for_link()
            url = wait_for(lambda: rig.daemon.status().get("console", {}).get("url"), "the console")
            say(f"Watch it at {url}")
            with open_plane(rig) as central:
                yield Story(rig, central, battery, pv, url, say)


class Story:
    def __init__(
        self, rig: Rig, central: DemoPlane, battery: Battery, pv: Pv, url: str, say: Callable[[str], None]
    ) -> None:
        self._rig, self._central, self._battery, self._pv, self._say = rig, central, battery, pv, say
        self.url = url
        self._running_ids: list[str] = []  # the one that governs is last

    def tell(self, pause_s: float) -> dict[str, Any]:
        acts = {
            "plan_tracked": self._track_a_plan,
            "forgery_refused": self._refuse_a_forgery,
            "export_corrected": self._correct_a_request,
            "link_cut_hold": self._hold_without_link,
            "killed_resumed": self._resume_after_kill,
            "revoked_safe": self._revoke,
            "dropout_stale": self._withhold_a_permit,
            "model_in_shadow": self._send_a_model,
            "strategy_advised": self._follow_a_strategy,
        }
        results: list[dict[str, Any]] = []
        for number, (name, act) in enumerate(acts.items(), 1):
            time.sleep(pause_s)
            self._say("")
            self._say(f"{number}. {act.__doc__}")
            try:
                act()
            except (PlaneError, RigError, TimeoutError) as error:
                self._show(f"FAILED: {error}")
                results.append({"name": name, "ok": False, "error": str(error)})
                return {"ok": False, "acts": results, "console": self.url}
            results.append({"name": name, "ok": True})
        status = self._rig.daemon.status()
        step_us = status["step_us"]
        self._say("")
        self._say(
            f"Every act happened at the devices. step() took {step_us['p50']:.0f} µs at the median and "
            f"{step_us['p99']:.0f} µs at p99, over the daemon's last {status['cycles']} cycles."
        )
        return {
            "ok": True,
            "acts": results,
            "console": self.url,
            "plans": self._central.histories(),
            "broker": self._rig.broker.name,
            "step_us": step_us,
        }

    def linger(self) -> NoReturn:
        """Clouds come and go, and the dispatcher approves a new plan as each one ends."""
        started_s = time.monotonic()
        while True:
            self._central.approve(self._central.propose_steps("grid", _LINGER_KW, _LINGER_STEP_S).id)
            ends_s = time.monotonic() + len(_LINGER_KW) * _LINGER_STEP_S
            while (now_s := time.monotonic()) < ends_s:
                self._pv.sun_kw = 80 + 30 * math.cos(math.tau * (now_s - started_s) / _CLOUD_S)
                time.sleep(0.1)

    def _track_a_plan(self) -> None:
        """An optimiser proposes to export exactly 20 kW."""
        self._approve_and_run(self._central.propose("grid", 20, timescale="DAY_AHEAD"))
        self._settle("PLAN", grid_kw=20, battery_kw=-30)
        self._say("   A cloud takes 40 kW from the PV.")
        self._pv.sun_kw = 60
        self._settle("PLAN", grid_kw=20, battery_kw=10)

    def _refuse_a_forgery(self) -> None:
        """Someone on the broker forges a permit, in the plane's name, to charge at full power."""
        self._battery.writes_kw.clear()
        with self._rig.link() as link:
            receipt = link.send_order(_forged_order(self._rig))
        self._say(f"   Signed receipt: {receipt.result}" + (f", {receipt.reason}" if receipt.reason else ""))
        if receipt.reason != "bad_signature":
            raise RigError(f"The answer should have been bad_signature. {receipt.detail or ''}")
        self._settle("PLAN", grid_kw=20, battery_kw=10)
        if min(self._battery.writes_kw.copy(), default=0) < 0:
            raise RigError("The battery was told to charge.")

    def _correct_a_request(self) -> None:
        """The sun returns, and a real-time plan asks the battery for 100 kW: that would export 150 kW."""
        self._pv.sun_kw = 100
        self._settle("PLAN", grid_kw=20, battery_kw=-30, quietly=True)
        self._central.await_device("pv", lambda pv: pv["p_kw"] > 100 - _NEAR_KW, "the sun")
        self._approve_and_run(self._central.propose("battery", 100))
        self._settle("PLAN", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)
        verdict = self._rig.daemon.status()["devices"]["battery"].get("verdict")
        if verdict is None:
            raise RigError("The correction has no verdict.")
        self._say(f"   Verdict: {verdict['detail']}")

    def _hold_without_link(self) -> None:
        """The broker and the plane die. The permit lapses, and its signed allowance keeps the plan going."""
        self._rig.broker.kill()
        self._central.serve.kill()
        self._settle("HOLD", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)

    def _resume_after_kill(self) -> None:
        """kill -9 on the daemon, and the battery forgets its setpoint. A restart, still with no broker."""
        self._rig.daemon.kill()
        self._battery.setpoint_kw = 0
        self._settle(None, grid_kw=50, battery_kw=0)
        self._rig.daemon.start()
        self._settle("HOLD", grid_kw=_EXPORT_LIMIT_KW, battery_kw=_CORRECTED_KW)

    def _revoke(self) -> None:
        """The broker and the plane are back, and the dispatcher revokes both plans."""
        self._rig.broker.start()
        self._central.serve.start()
        self._rig.daemon.wait_for_link()
        self._battery.writes_kw.clear()
        revoked = [self._central.revoke(each) for each in self._running_ids]
        self._settle("DEFAULT", grid_kw=50, battery_kw=0)
        curve_kw = [kw for kw in self._battery.writes_kw.copy() if _NEAR_KW < kw < _CORRECTED_KW - _NEAR_KW]
        if len(curve_kw) < 3 or curve_kw != sorted(curve_kw, reverse=True):
            raise RigError(f"The battery did not follow its safe curve: it was sent {curve_kw}.")
        self._say(f"   The battery's safe curve: {', '.join(f'{kw:.0f}' for kw in curve_kw)}, 0 kW.")
        for dossier in revoked:
            self._tell_report(dossier)

    def _withhold_a_permit(self) -> None:
        """An envelope approves a plan with no person. Before it starts, the battery drops out."""
        self._central.grant_envelope("routine", {"battery": Limit(min_kw=-50, max_kw=50)})
        proposed = self._central.propose("battery", -30, start_in_s=_DROPOUT_LEAD_S)
        self._tell_states(proposed)
        self._battery.online = False
        self._battery.writes_kw.clear()
        dossier = self._central.await_state(proposed.id, State.PENDING_HUMAN)
        self._tell_states(dossier, after=proposed)
        grounds = [step.grounds for step in dossier.history if step.state is State.STALE]
        if not grounds or dossier.deliveries:
            raise RigError("The plan should have turned stale, and got no permit.")
        self._say(f"   No permit: {grounds[0]}")
        self._say("   The battery returns, and the plan waits for a person.")
        self._battery.online = True
        self._central.await_device("battery", lambda battery: "cause" not in battery, "the battery's return")
        self._settle("DEFAULT", grid_kw=50, battery_kw=0)
        if any(self._battery.writes_kw.copy()):
            raise RigError("The battery was told to move.")

    def _send_a_model(self) -> None:
        """A forecaster is trained on the gateway's history, here a simulated one. The dispatcher signs it."""
        history = read_history(self._rig.daemon.state_dir, time.time_ns() // 1_000_000)
        unseen_from_ms = history.end_ms - _UNSEEN_DAYS * DAY_MS
        model = train(history.before(unseen_from_ms, len(history) - _UNSEEN_DAYS * DAY_STEPS))
        days_ms = range(unseen_from_ms, history.end_ms, DAY_MS)
        own_kw, rules_kw = (errors_kw(each, history, days_ms)["load"] for each in (Session(model), seasonal))
        self._say(
            f"   On a week that it never saw, its load is {own_kw:.1f} kW off; the rules', {rules_kw:.1f}."
        )
        approver = self._rig.signers.approver
        with self._rig.link() as link:
            receipt = link.send_model(plane.offer_model(self._rig.site_id, model, approver), model, approver)
        if getattr(receipt, "state", None) != "shadow":
            raise RigError(f"The model should have gone into shadow. {receipt.detail or ''}")
        self._say(
            "   Signed receipt: accepted. It stays in shadow until it has done better for a week there."
        )

    def _follow_a_strategy(self) -> None:
        """A plan names no power for the battery, but a strategy: self-consumption."""
        self._approve_and_run(self._central.propose_strategy("self_consumption", "battery"))
        self._settle("PLAN", grid_kw=0, battery_kw=-50)
        piece = self._rig.daemon.status()["advisors"]["advice"][0]
        self._say(f"   Advice by the {piece['backend']}: {piece['output']['explanation']}")

    def _approve_and_run(self, proposed: Dossier) -> None:
        self._tell_states(proposed)
        found = "warns" if proposed.warnings else "finds no fault"
        self._say(f"   The simulation {found}, and no envelope covers the plan. A dispatcher signs it.")
        self._central.approve(proposed.id)
        self._tell_states(self._central.await_state(proposed.id, State.EXECUTING), after=proposed)
        self._running_ids.append(proposed.id)

    def _tell_states(self, dossier: Dossier, after: Dossier | None = None) -> None:
        steps = dossier.history[len(after.history) if after else 0 :]
        self._say(f"   {' > '.join(step.state for step in steps)}")

    def _tell_report(self, dossier: Dossier) -> None:
        report, target = dossier.reports[-1], dossier.proposal.payload.series[0].target
        if (report["outcome"], report.get("cause")) != ("ROLLED_BACK", "revoked"):
            raise RigError(f"The report says {report['outcome']} ({report.get('cause')}), and not revoked.")
        held_s = (report["to_ms"] - report["from_ms"]) / 1000
        self._say(f"   Verified report on the {target} plan: ROLLED_BACK, revoked after {held_s:.0f} s.")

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
        self._say(f"   {label:<8}  {describe_powers(self._rig.plant)}")


def _forged_order(rig: Rig) -> bytes:
    """Sound in all but the permit's signature, which is a stranger's under the plane's key id."""
    proposal = plane.propose(
        rig.site_id, {"battery": {"p_kw": [-100]}}, agent="optimiser", step_s=3600, timescale="REALTIME"
    )
    limits = {"battery": Limit(min_kw=-100, max_kw=100)}
    grant = plane.approve(proposal, limits, rig.signers.approver, valid_s=3600)
    order = decode(Order, plane.permit(proposal, grant, Key(), run_s=600))
    claimed = order.permit.sigs[0].model_copy(update={"key": bytes.fromhex(rig.signers.permit.public_hex)})
    return encode(order.model_copy(update={"permit": order.permit.model_copy(update={"sigs": [claimed]})}))
