"""Floods the benchmark's own broker: `python -m hil.bench.flood PORT SECONDS ORDER_FILE`.

It sends forgeries, junk and repeats of that true order in turn, and prints how much it sent.
"""

import json
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion

from edge import plane
from edge.protocol import topics
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Order
from hil.reference import SITE_ID

_MESSAGES_PER_S = 3000
_FORGERY_COUNT = 200
_KEEPALIVE_S = 3600


def _forgeries(order: bytes) -> list[bytes]:
    """Small, and in the name of the true permit key, so each costs the uplink a verification."""
    forger, true_key = plane.Key(), decode(Order, order).permit.sigs[0].key
    proposal = plane.propose(SITE_ID, {"unit00": {"p_kw": [1.0]}}, agent="forger", step_s=900)
    grant = plane.approve(proposal, {"unit00": plane.Limit(min_kw=0, max_kw=1)}, forger, valid_s=3600)
    forgeries = []
    for _ in range(_FORGERY_COUNT):
        forged = decode(Order, plane.permit(proposal, grant, forger, run_s=900, hold_s=900))
        permit = forged.permit.model_copy(
            update={"sigs": [forged.permit.sigs[0].model_copy(update={"key": true_key})]}
        )
        forgeries.append(encode(forged.model_copy(update={"permit": permit})))
    return forgeries


def noise(order: bytes) -> Iterator[bytes]:
    forgeries, draw = _forgeries(order), random.Random(0)
    while True:
        for forgery in forgeries:
            yield from (forgery, draw.randbytes(draw.randrange(1, 2000)), order)


def _pump(client: paho.Client) -> None:
    if error := client.loop():
        raise ConnectionError(paho.error_string(error))


def flood(port: int, duration_s: float, order: bytes) -> dict[str, float]:
    client = paho.Client(CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", port, _KEEPALIVE_S)
    while not client.is_connected():
        _pump(client)
    count, sent_bytes, started_s = 0, 0, 0.0
    for payload in noise(order):
        if not count:
            print("flooding", flush=True)
            started_s = time.monotonic()
        if (elapsed_s := time.monotonic() - started_s) >= duration_s:
            break
        time.sleep(max(count / _MESSAGES_PER_S - elapsed_s, 0))
        client.publish(topics.down(SITE_ID, "order"), payload)
        while client.want_write():  # a message counts once it has left
            _pump(client)
        count, sent_bytes = count + 1, sent_bytes + len(payload)
    client.disconnect()
    return {
        "sent": count,
        "sent_per_s": round(count / elapsed_s),
        "sent_mb_per_s": round(sent_bytes / elapsed_s / 1e6, 1),
    }


if __name__ == "__main__":
    print(json.dumps(flood(int(sys.argv[1]), float(sys.argv[2]), Path(sys.argv[3]).read_bytes())))
