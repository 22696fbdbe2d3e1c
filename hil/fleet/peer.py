"""The floor: one bare paho client that signs and publishes the same messages, with no database or checks."""

import time
from collections.abc import Iterable

import paho.mqtt.client as paho

from edge import plane
from edge.authority.checks import CLOCK_SKEW_MS
from edge.plane.keys import sign_bytes
from edge.plane.orders import or_now
from edge.protocol import topics
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Order, Permit, Revocation
from hil.bench import bare_mqtt
from hil.fleet.bursts import Revoking, time_until_ended_s, time_until_held_s
from hil.fleet.fleet import Fleet
from hil.fleet.sites import AGENT, BATTERY, GRANTED_S, LIMITS, STEP_S, VALUES_KW
from hil.fleet.swarm import PATIENCE_S
from hil.processes import RigError

_RUN_S = 300


def time_peer(fleet: Fleet) -> tuple[float, Revoking]:
    """To permit, and to revoke. For a fleet that holds no plan, and whose workers have ended."""
    key, orders = fleet.signers.permit, {site: _order(fleet, site) for site in fleet.sites}
    ids = {site: digest(order.proposal or b"").hex() for site, order in orders.items()}
    client = bare_mqtt.connect(fleet.broker.port)
    client.subscribe(topics.up("+", "receipt"), qos=1)

    started_ms = or_now(None)
    signed = (
        (site, order.model_copy(update={"permit": sign_bytes(Permit.NAME, order.permit.body, key)}))
        for site, order in orders.items()
    )
    _exchange(client, "order", ((site, encode(order)) for site, order in signed))
    permit_s = time_until_held_s(fleet.swarm, ids, started_ms)

    started_ms = or_now(None)
    revocations = ((site, plane.revoke(site, key, reason="A drill.", everything=True)) for site in orders)
    _exchange(client, Revocation.NAME, revocations)
    confirmed_s = (or_now(None) - started_ms) / 1000
    client.disconnect()
    return permit_s, Revoking(time_until_ended_s(fleet.swarm, ids, started_ms), confirmed_s)


def _order(fleet: Fleet, site: str) -> Order:
    """Dated as far ahead as a gateway allows, to be past the cutoff of the plane's revocation."""
    proposal = plane.propose(
        site, {BATTERY: {"p_kw": VALUES_KW}}, agent=AGENT, step_s=STEP_S, now_ms=or_now(None) + CLOCK_SKEW_MS
    )
    grant = plane.approve(proposal, LIMITS, fleet.signers.approver, valid_s=GRANTED_S)
    return decode(Order, plane.permit(proposal, grant, fleet.signers.permit, run_s=_RUN_S))


def _exchange(client: paho.Client, name: str, payloads: Iterable[tuple[str, bytes]]) -> None:
    """Publishes each to its site, and waits for a receipt from each."""
    unanswered: set[str] = set()
    client.on_message = lambda _client, _data, message: unanswered.discard(message.topic)
    for site, payload in payloads:
        unanswered.add(topics.up(site, "receipt"))
        client.publish(topics.down(site, name), payload, qos=1)
    deadline_s = time.monotonic() + PATIENCE_S
    while unanswered:
        if time.monotonic() > deadline_s:
            raise RigError(f"The bare client waited in vain for {len(unanswered)} receipts.")
        bare_mqtt.pump(client)
