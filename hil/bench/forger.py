"""Floods the benchmark's own broker: `python -m hil.bench.forger PORT SECONDS SITE TRUSTED_KEY_HEX`.

Every message is a new forgery in the name of that key, so each costs a whole verification.
"""

import json
import sys
from collections.abc import Iterator
from itertools import cycle

from edge import plane
from edge.protocol import topics
from edge.protocol.codec import decode, encode
from edge.protocol.messages import Order, Signed
from edge.protocol.signing import wire_type
from edge.protocol.upkeep import UPKEEP
from hil.bench.bare_mqtt import pour

_MESSAGES_PER_S = 2020  # so that rounding at the ends of a run leaves 2,000
_SCALAR_AT, _COUNT_BYTES = 32, 4  # with other low bytes, a signature is still well-formed


def forgeries(site_id: str, trusted_key: bytes) -> Iterator[tuple[str, bytes]]:
    """Two in five are orders, two are revocations, and the rest take the other topics in turn."""
    forger = plane.Key()
    proposal = plane.propose(site_id, {"battery0": {"p_kw": [1.0]}}, agent="forger", step_s=900)
    grant = plane.approve(proposal, {"battery0": plane.Limit(min_kw=0, max_kw=1)}, forger, valid_s=3600)
    order = decode(Order, plane.permit(proposal, grant, forger, run_s=900))
    revocation = decode(Signed, plane.revoke(site_id, forger, reason="forged", everything=True))
    claim = order.permit.sigs[0].model_copy(update={"key": trusted_key})
    payloads = {
        name: encode(revocation.model_copy(update={"type": wire_type(name), "sigs": [claim]}))
        for name in ("revocation", *UPKEEP)
    }
    permit = order.permit.model_copy(update={"sigs": [claim]})
    payloads["order"] = encode(order.model_copy(update={"permit": permit}))
    names = [name for other in UPKEEP for name in ("order", "revocation", "order", "revocation", other)]
    for count, name in enumerate(cycle(names)):
        sig = claim.sig[:_SCALAR_AT] + count.to_bytes(_COUNT_BYTES) + claim.sig[_SCALAR_AT + _COUNT_BYTES :]
        yield topics.down(site_id, name), payloads[name].replace(claim.sig, sig)


if __name__ == "__main__":
    messages = forgeries(sys.argv[3], bytes.fromhex(sys.argv[4]))
    print(json.dumps(pour(int(sys.argv[1]), float(sys.argv[2]), messages, _MESSAGES_PER_S, qos=1)))
