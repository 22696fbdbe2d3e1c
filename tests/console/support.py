"""A small feeder whose names are hostile, run by the real daemon, and a client for its console."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from edge import plane
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Proposal
from edge.site.toml_text import inline
from hil.feeder import Feeder
from hil.plant import Battery, Plant
from hil.processes import Daemon
from hil.rig import open_rig
from tests.operating.support import PATIENT_LINK, send, wait_for


def hostile(label):
    """Markup, a template's field, and all that could end a metric's label."""
    return f'<img src=x onerror=alert(1)>"}} \\n{{span}}$& {label}'


BATTERY, APPROVER, PROPOSAL_ID, BUS = map(hostile, ("battery", "approver", "proposal", "W" * 60))
EXPORT_LIMIT_KW, STEPS_KW, STEP_S = 40, [90, -20, 10], 3600
_CABLE = {"length_km": 0.1, "r_ohm_per_km": 0.2, "x_ohm_per_km": 0.08, "max_current_a": 300}
_STORAGE = {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 5000, "ramp_kw_per_s": 200}
_QUICK = {"safe_curve": [[0, 1.0], [0.2, 0.0]], **PATIENT_LINK}
_SITE = {
    "id": "yard",
    "cycle_s": 0.1,
    "restart_hold_s": 120,
    "console": {"listen": "127.0.0.1:0", "hosts": ["Gateway.example"]},
    "grid": {"meter": "meter", "max_export_kw": EXPORT_LIMIT_KW},
    "network": {
        "buses": {name: {"kv": 0.4} for name in ("bar", "terminal", BUS, "spur")},
        "sources": {"utility": {"bus": "bar"}},
        "lines": {"cable": {"buses": ["terminal", BUS], **_CABLE}},
        "loads": {"works": {"bus": BUS, "p_kw": -30}},
    },
    "devices": {
        "meter": {"kind": "meter", **PATIENT_LINK},
        BATTERY: {**_STORAGE, "bus": BUS, **_QUICK},
        "mute": {**_STORAGE, "min_kw": -1, "max_kw": 1, "bus": "spur", "timeout_s": 0.2},
        "main": {"kind": "breaker", "buses": ["bar", "terminal"], "timeout_s": 5, "stale_after_s": 20},
        "spare": {
            "kind": "breaker",
            "buses": ["bar", "spur"],
            "normally": "open",
            "timeout_s": 5,
            "stale_after_s": 20,
        },
    },
}


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    text: str


def fetch(url, path, method="GET", host=None):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=30)) as connection:
        connection.request(method, path, headers={} if host is None else {"Host": host})
        response = connection.getresponse()
        return Reply(response.status, dict(response.headers), response.read().decode())


def answered(url, path):
    """On a busy machine, control may miss its turn."""
    return wait_for(lambda: (reply := fetch(url, path)).status == 200 and reply, f"an answer at {path}")


def snapshot(url, chart=""):
    return json.loads(answered(url, f"/snapshot.json?{urlencode({'chart': chart})}").text)


def console_url(daemon):
    return wait_for(lambda: daemon.status().get("console", {}).get("url"), "the console")


def proposal_for(rig):
    proposal = plane.propose(rig.site_id, {BATTERY: {"p_kw": STEPS_KW}}, agent="optimiser", step_s=STEP_S)
    return encode(decode(Proposal, proposal).model_copy(update={"id": PROPOSAL_ID}))


def order_for(rig, proposal):
    limits = {BATTERY: plane.Limit(min_kw=-95, max_kw=95)}
    grant = plane.approve(proposal, limits, rig.signers.approver, valid_s=86_400)
    return plane.permit(proposal, grant, rig.signers.permit, run_s=900, hold_s=3600)


@contextmanager
def watched_site(folder, *flags):
    """Its plan asks for more than the export limit allows, and `mute` has never answered."""
    units = {BATTERY: Battery(capacity_kwh=5000), "mute": Battery()}
    units["mute"].online = False
    with open_rig(folder, _SITE, Plant(units, feeder=Feeder(_SITE["network"], _SITE["devices"]))) as rig:
        rig.site_path.write_text(rig.site_path.read_text().replace('"dispatcher"', inline(APPROVER)))
        rig.daemon = Daemon(rig.site_path, *flags)
        try:
            rig.broker.start()
            rig.daemon.start()
            rig.proposal = proposal_for(rig)
            rig.proposal_digest = digest(rig.proposal).hex()
            assert send(rig, order_for(rig, rig.proposal)).result == "accepted"
            rig.url = console_url(rig.daemon)
            wait_for(lambda: _has_settled(snapshot(rig.url, "grid")), "the plan to be corrected")
            yield rig
        finally:
            rig.daemon.kill()


def _has_settled(seen):
    return abs((seen["chart"]["actual_kw"][-1] or 0) - EXPORT_LIMIT_KW) < 2
