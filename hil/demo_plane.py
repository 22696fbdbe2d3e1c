"""The central side of `edge demo`: a `Plane`, with `edge plane serve` running beside it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from edge.plane import Dossier, Limit, Plane, State, grant_envelope
from edge.plane.orders import or_now
from edge.protocol.messages import Timescale
from hil.processes import EDGE, Program, RigError, wait_for
from hil.rig import Rig

_AGENT = "optimiser"
_PLAN_S = 600
_PATIENCE_S = 40
# Permits last seconds, so that one is seen to lapse, and none is issued before its plan starts.
_SETTINGS = """
[mqtt]
url = "{broker_url}"

[permits]
run_s = 2
hold_s = 600
lead_s = 0

[originators.{agent}]
"""


class _Serve(Program):
    def __init__(self, folder: Path, is_site_online: Callable[[], bool]) -> None:
        super().__init__([*EDGE, "plane", "serve", "--plane", str(folder)], folder / "serve.log")
        self._is_site_online = is_site_online

    def start(self) -> None:
        self._launch(self._is_site_online, "the plane", timeout_s=60)


class DemoPlane:
    """What an optimiser and a dispatcher do. Only the `serve` process signs permits."""

    def __init__(self, plane: Plane, serve: _Serve, rig: Rig) -> None:
        self.serve = serve
        self._plane, self._site_id, self._approver = plane, rig.site_id, rig.signers.approver

    def propose(
        self, target: str, p_kw: float, timescale: Timescale = "REALTIME", start_in_s: float = 0
    ) -> Dossier:
        series = [{"target": target, "quantity": "p_kw", "values": [float(p_kw)]}]
        return self._propose(or_now(None) + round(1000 * start_in_s), timescale, series=series)

    def propose_steps(self, target: str, steps_kw: Sequence[float], step_s: int) -> Dossier:
        series = [{"target": target, "quantity": "p_kw", "values": list(map(float, steps_kw))}]
        return self._propose(or_now(None), "REALTIME", series=series, step_ms=1000 * step_s)

    def propose_strategy(self, name: str, battery: str) -> Dossier:
        now_ms = or_now(None)
        strategy = {"name": name, "targets": [battery], "from_ms": now_ms, "to_ms": now_ms + 1000 * _PLAN_S}
        return self._propose(now_ms, "INTRADAY", series=[], strategies=[strategy])

    def _propose(self, start_ms: int, timescale: Timescale, **parts: object) -> Dossier:
        output = {"site": self._site_id, "plan": {"start_ms": start_ms, "step_ms": 1000 * _PLAN_S, **parts}}
        call = self._plane.record_call("demo", "1", agent=_AGENT, inputs={}, output=output)
        return self._plane.propose(self._site_id, call.id, agent=_AGENT, timescale=timescale)

    def approve(self, proposal_id: str) -> None:
        self._plane.approve(self._plane.approval_request(proposal_id).sign(self._approver))

    def grant_envelope(self, envelope_id: str, limits: dict[str, Limit]) -> None:
        self._plane.add_envelope(
            grant_envelope(
                self._site_id, envelope_id, limits, self._approver, timescales=["REALTIME"], valid_s=3600
            )
        )

    def revoke(self, proposal_id: str) -> Dossier:
        """Returns once the gateway's report has come."""
        self._plane.revoke(proposal_id, actor="dispatcher", reason="end of demo")
        wait_for(lambda: self._plane.dossier(proposal_id).reports, "the gateway's report", _PATIENCE_S)
        return self.await_state(proposal_id, State.ROLLED_BACK)

    def await_state(self, proposal_id: str, state: State) -> Dossier:
        def if_there() -> Dossier | None:
            dossier = self._plane.dossier(proposal_id)
            if dossier.state is State.REJECTED:
                raise RigError(f"The plan was rejected. {dossier.history[-1].grounds}")
            return dossier if dossier.state is state else None

        return wait_for(if_there, f"the plan to be {state}", _PATIENCE_S)

    def await_device(self, name: str, is_so: Callable[[dict[str, Any]], bool], what: str) -> None:
        """The plane judges by the last status, which lags the plant."""

        def has_heard() -> bool:
            status = self._plane.site(self._site_id).status
            return status is not None and is_so(status["devices"][name])

        wait_for(has_heard, f"the plane to hear of {what}", _PATIENCE_S)

    def histories(self) -> list[list[State]]:
        """Of every proposal, oldest first."""
        dossiers = (self._plane.dossier(each.id) for each in self._plane.proposals())
        return [[step.state for step in dossier.history] for dossier in dossiers]


@contextmanager
def open_plane(rig: Rig) -> Iterator[DemoPlane]:
    """For a rig whose broker and daemon have been started."""
    folder = rig.site_path.with_name("plane")
    folder.mkdir()
    (folder / "plane.toml").write_text(_SETTINGS.format(broker_url=rig.broker.url, agent=_AGENT))
    rig.signers.permit.save(folder / "permit.key")
    with ExitStack() as cleanup:
        plane = cleanup.enter_context(Plane(folder))
        plane.add_site(rig.site_path, (rig.daemon.state_dir / "gateway.pub").read_text())
        serve = _Serve(folder, lambda: plane.site(rig.site_id).is_online)
        cleanup.callback(serve.kill)
        serve.start()
        yield DemoPlane(plane, serve, rig)
