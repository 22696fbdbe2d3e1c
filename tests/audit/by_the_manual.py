"""An auditor's verifier, written from docs/journal.md alone. It must import nothing from the product."""

import json
from hashlib import sha256

import msgpack
from nacl.signing import VerifyKey

from tests.wire.messages import statement


def verified_records(export, public_key):
    heading, *lines = export.splitlines()
    heading = json.loads(heading)
    signed = msgpack.unpackb(bytes.fromhex(heading["checkpoint"]))
    VerifyKey(public_key).verify(statement("edge.v1.checkpoint", signed["body"]), signed["sigs"][0]["sig"])
    checkpoint = msgpack.unpackb(signed["body"])
    seq, head, records = heading["base_seq"], bytes.fromhex(heading["base_hash"]), []
    for line in lines:
        text = line[:-78] + b"}"
        seq, head = seq + 1, sha256(head + text).digest()
        records.append(json.loads(text))
        assert (records[-1]["seq"], json.loads(line)["chain"]) == (seq, head.hex())
    assert (checkpoint["last_seq"], checkpoint["head"]) == (seq, head)
    assert checkpoint["journal"].hex() == heading["journal"]
    bases = [(each["through_seq"], each["hash"]) for each in records if each["kind"] == "trimmed"]
    assert (heading["base_seq"], heading["base_hash"]) in [(0, "0" * 64), *bases]
    return records
