"""Floods the benchmark's own broker: `python -m hil.bench.flood PORT SECONDS ORDER_FILE`.

It sends forgeries, junk and repeats of that true order in turn, and prints how much it sent.
"""

import json
import random
import sys
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

from edge import plane
from edge.protocol import topics
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Order
from hil.bench.bare_mqtt import pour
from hil.reference import SITE_ID

_MESSAGES_PER_S = 3000
_FORGERY_COUNT = 200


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


if __name__ == "__main__":
    messages = zip(repeat(topics.down(SITE_ID, "order")), noise(Path(sys.argv[3]).read_bytes()))
    print(json.dumps(pour(int(sys.argv[1]), float(sys.argv[2]), messages, _MESSAGES_PER_S, qos=0)))
