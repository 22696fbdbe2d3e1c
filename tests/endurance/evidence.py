"""Reads a store and verifies its journal. It must import nothing from the product."""

import json
import sqlite3
from contextlib import closing
from typing import NamedTuple

import msgpack

from tests.wire.messages import digest, opened
from tests.wire.sender import PATIENCE_S


def query(path, text, *values):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", PATIENCE_S, uri=True)) as database:
        return database.execute(text, values).fetchall()


def verified_lines(state_dir):
    """Each record's text by its number. The last must be the one that the gateway has signed for."""
    store = state_dir / "store.db"
    ((journal, sealed, seq, head),) = query(
        store, "SELECT journal, checkpoint, base_seq, base_hash FROM seal"
    )
    lines = {}
    for number, text, stored_hash in query(store, "SELECT seq, record, hash FROM journal ORDER BY seq"):
        seq, head = seq + 1, digest(head + text.encode())
        assert (number, json.loads(text)["seq"], stored_hash) == (seq, seq, head)
        lines[seq] = text.encode()
    if seq:
        checkpoint = opened("checkpoint", sealed, bytes.fromhex((state_dir / "gateway.pub").read_text()))
        assert (checkpoint["journal"], checkpoint["last_seq"], checkpoint["head"]) == (journal, seq, head)
    return lines


def of_kind(lines, *kinds):
    return [record for record in map(json.loads, lines.values()) if record["kind"] in kinds]


class Stored(NamedTuple):
    journal: dict
    telemetry: dict
    report: dict


def stored(state_dir):
    """Of a gateway that is not running, in the form that a `Collector` keeps."""
    store = state_dir / "store.db"
    intervals = query(store, "SELECT seq, first_seq, record FROM telemetry")
    return Stored(
        verified_lines(state_dir),
        {seq: {"seq": seq, "first_seq": first_seq, **json.loads(text)} for seq, first_seq, text in intervals},
        {seq: msgpack.unpackb(fields) for seq, fields in query(store, "SELECT seq, fields FROM reports")},
    )
