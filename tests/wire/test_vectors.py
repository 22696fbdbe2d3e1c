"""The gateway and the plane's library, on the bytes that the manual prints."""

import re
import subprocess

import pytest

from edge.authority.roots import Roots
from edge.plane.backlog import open_batch
from edge.protocol.codec import decode, digest
from edge.protocol.messages import Receipt, Signed
from edge.protocol.signing import verified_keys
from edge.protocol.upkeep import ROOT_UPDATES, Ack, JournalBatch, Time
from tests.wire.vectors_page import NOW_MS, PAGE, page

ED25519_KEY_INFO = bytes.fromhex("302a300506032b6570032100")  # RFC 8410


@pytest.fixture(scope="module")
def vectors():
    blocks = re.findall(r"^## (\w+)\n.*?```(.*?)```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return {name: bytes.fromhex(text) for name, text in blocks}


def test_the_page_is_current():
    assert PAGE.read_text() == page(), "run: make vectors"


def test_openssl_verifies_the_permits_signature(vectors, tmp_path):
    for name, data in (vectors | {"key": ED25519_KEY_INFO + vectors["plane_key"]}).items():
        (tmp_path / name).write_bytes(data)
    command = "openssl pkeyutl -verify -rawin -pubin -keyform DER -inkey key -in permit_statement"
    command += " -sigfile permit_signature"
    assert subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=False).returncode == 0


def test_the_gateway_answers_as_the_page_says(vectors, site, gateway):
    assert gateway.order(vectors["order"]) == "accepted"
    (plan,) = gateway.authority.plans
    assert (plan.digest, plan.grant.digest) == (vectors["proposal_digest"], vectors["grant_digest"])
    assert gateway.order(vectors["forged_renewal"]) == "bad_signature"
    assert (gateway.revoke(vectors["revocation"]), gateway.order(vectors["order"])) == ("accepted", "revoked")

    roots = Roots(site, {})
    assert [roots.judge(shape, vectors[name]).body.version for name, shape in ROOT_UPDATES.items()] == [1] * 3
    assert roots.keyring.verify_upkeep(Time, vectors["time"]).body.now_ms == NOW_MS
    assert roots.keyring.verify_upkeep(Ack, vectors["ack"]).body.subject == digest(vectors["journal"])


def test_the_plane_reads_what_the_page_has_the_gateway_send(vectors):
    def opened(shape):
        signed = decode(Signed, vectors[shape.NAME])
        verified_keys(signed, {vectors["gateway_key"]})
        return decode(shape, signed.body)

    assert opened(Receipt).subject == digest(vectors["order"])
    batch = open_batch(opened(JournalBatch), vectors["journal"], vectors["gateway_key"])
    assert ([record["kind"] for record in batch.records], batch.fault) == (["stop", "release"], None)
