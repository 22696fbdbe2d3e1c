"""What the sites of a fleet have in common: one battery, and an hour's plan for it."""

from pathlib import Path
from typing import Any

from nacl.signing import SigningKey

from edge.protocol.messages import Limit
from edge.site.keyfile import write_key
from hil.site_file import Signers, wire_up, write_site

AGENT = "planner"
BATTERY = "battery"
LIMITS = {BATTERY: Limit(min_kw=-50, max_kw=50)}
STEP_S = 900
VALUES_KW = [10.0, -10.0, 20.0, -20.0]
GRANTED_S = 86_400

_DEVICES = {BATTERY: {"kind": "battery", "min_kw": -100, "max_kw": 100, "capacity_kwh": 200}}
_UNUSED_PORT = 502  # a light gateway talks to no device


def make_site(path: Path, signers: Signers, broker_url: str) -> str:
    """Writes a site file, named for its id, and its gateway's key. Returns the public key."""
    site = {"id": path.stem, "devices": _DEVICES}
    write_site(path, wire_up(site, signers, broker_url, {BATTERY: _UNUSED_PORT}))
    key = SigningKey.generate()
    write_key(key_file(path), key)
    return bytes(key.verify_key).hex()


def key_file(site_file: Path) -> Path:
    return site_file.with_suffix(".key")


def plan_from(start_ms: int) -> dict[str, Any]:
    series = {"target": BATTERY, "quantity": "p_kw", "values": VALUES_KW}
    return {"start_ms": start_ms, "step_ms": 1000 * STEP_S, "series": [series]}
