"""Writes docs/vectors.md, with the sender that was written from the protocol alone: `make vectors`."""

import zlib
from pathlib import Path
from textwrap import fill

import msgpack

from tests.wire.messages import (
    ALICE,
    PLANE,
    ROOT,
    SITE_ID,
    Draft,
    Signer,
    digest,
    key_set,
    signed,
    statement,
    upkeep,
)

PAGE = Path(__file__).parents[2] / "docs" / "vectors.md"
NOW_MS = 1_800_000_000_000
GATEWAY = Signer("gateway", "gateway")
LINES = [
    b'{"seq": 1, "at_ms": 1800000000000, "kind": "stop", "saved": true}',
    b'{"seq": 2, "at_ms": 1800000001000, "kind": "release", "saved": true}',
]


def vectors():
    """By name: what it is, and its bytes."""
    draft = Draft(NOW_MS).changed({"proposal.id": "p1"})
    order = msgpack.unpackb(draft.order())
    permit, head = order["permit"], {"site": SITE_ID, "run": 1, "at_ms": NOW_MS}
    first_hash = digest(bytes(32) + LINES[0])
    last_hash = digest(first_hash + LINES[1])
    checkpoint = upkeep("checkpoint", [GATEWAY], journal=bytes(range(16)), last_seq=2, head=last_hash)
    records = zlib.compress(b"\n".join(LINES), level=0)
    chain = {"journal": bytes(range(16)), "previous": bytes(32), "records": records, "checkpoint": checkpoint}
    batch = upkeep("journal", [GATEWAY], **head, seq=2, **chain)
    receipt = upkeep("receipt", [GATEWAY], **head, seq=1, subject=digest(draft.order()), result="accepted")
    forged = order | {"permit": signed("permit", permit["body"], [Signer("plane", "permit", forged=True)])}
    return {
        **{
            f"{each.id}_key": (f"The public key of the {each.role}.", each.public_key)
            for each in (ALICE, PLANE, ROOT, GATEWAY)
        },
        "proposal": ("30 kW from `battery` for two hours.", order["proposal"]),
        "proposal_digest": ("Its digest.", draft.digest),
        "approval_body": ("By `alice`.", order["grant"]["body"]),
        "grant_digest": ("Its digest.", digest(order["grant"]["body"])),
        "permit_body": ("Live for 10 minutes, and held for 10 more.", permit["body"]),
        "permit_statement": ("What `plane` signs.", statement(permit["type"], permit["body"])),
        "permit_signature": ("The signature.", permit["sigs"][0]["sig"]),
        "order": ("The payload for `down/order`. It is `accepted`.", draft.order()),
        "receipt": ("The answer. Its `subject` is the digest of `order`.", receipt),
        "forged_renewal": (
            "It names the key of `plane`, but another signed: `bad_signature`.",
            msgpack.packb({"permit": forged["permit"]}),
        ),
        "revocation": ("For `down/revocation`. After it, `order` is `revoked`.", draft.revocation()),
        "keys": ("For `down/keys`: version 1, without `alice`.", key_set(NOW_MS, 1, (PLANE, ROOT))),
        "curves": (
            "For `down/curves`.",
            upkeep("curves", [ROOT], issued_at_ms=NOW_MS, version=1, curves={"battery": [[0, 1], [2.5, 0]]}),
        ),
        "time_reset": (
            "For `down/time_reset`.",
            upkeep("time_reset", [ROOT], issued_at_ms=NOW_MS, version=1),
        ),
        "time": (
            "For `down/time`, answering a nonce of zeros.",
            upkeep("time", [PLANE], nonce=bytes(16), now_ms=NOW_MS),
        ),
        "first_hash": (f"The hash of the first record, `{LINES[0].decode()}`.", first_hash),
        "checkpoint": (f"Over that and the second, `{LINES[1].decode()}`.", checkpoint),
        "journal": ("The payload of `up/journal` with both.", batch),
        "ack": (
            "For `down/ack`, acknowledging it.",
            upkeep("ack", [PLANE], issued_at_ms=NOW_MS, subject=digest(batch)),
        ),
    }


def page():
    introduction = f"""# Test vectors

One worked exchange in [the protocol](protocol.md), for checking an implementation in another language.
The site is `{SITE_ID}`, and the time {NOW_MS}.
Each key's 32-byte seed is the SHA-256 of its id: `alice`, `plane`, `root` or `gateway`.
Everyone knows these keys, so never trust them on a site.

Bytes are in hexadecimal; ignore the line breaks.
Another valid encoding of a body gives other digests and signatures, so start from these bodies.
"""
    blocks = (
        f"\n## {name}\n\n{text}\n\n```\n{fill(data.hex(), 112)}\n```\n"
        for name, (text, data) in vectors().items()
    )
    return introduction + "".join(blocks)


if __name__ == "__main__":
    PAGE.write_text(page())
