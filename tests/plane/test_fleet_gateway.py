"""A light gateway, with no server."""

import pytest

from edge import plane
from edge.plane.keys import sign_body
from edge.protocol.codec import decode, digest, encode
from edge.protocol.messages import Receipt, Signed
from edge.protocol.upkeep import Ack
from hil.fleet.gateway import LightGateway
from hil.fleet.sites import AGENT, BATTERY, LIMITS, make_site
from hil.site_file import Signers

START_MS = 1_800_000_000_000


class Bench:
    def __init__(self, folder):
        self.signers, self.sent = Signers(), []
        make_site(folder / "one.toml", self.signers, "mqtt://127.0.0.1")
        self.gateway = LightGateway(folder / "one.toml", lambda *each: self.sent.append(each), START_MS)
        values = {BATTERY: {"p_kw": [10]}}
        self.proposal = plane.propose("one", values, agent=AGENT, step_s=900, now_ms=START_MS)
        self.grant = plane.approve(self.proposal, LIMITS, self.signers.approver, valid_s=900, now_ms=START_MS)

    def permit(self, after_ms, key=None):
        key, now_ms = key or self.signers.permit, START_MS + after_ms
        order = plane.permit(self.proposal, self.grant, key, run_s=10, hold_s=60, now_ms=now_ms)
        self.gateway.take("order", order, now_ms)

    def payloads(self, name):
        return [payload for each, payload in self.sent if each == name]


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.mark.parametrize(("renewed_after_ms", "lapsed_ms"), [(10_000, 0), (10_250, 250)])
def test_a_gateway_counts_the_time_for_which_a_renewal_is_withheld(bench, renewed_after_ms, lapsed_ms):
    bench.permit(0)
    bench.gateway.tend(START_MS + renewed_after_ms - 100)
    bench.permit(renewed_after_ms)
    [holding] = bench.gateway.testimony.holdings.values()
    assert (holding.renewals, holding.lapsed_ms) == (1, lapsed_ms)


def test_a_gateway_refuses_a_permit_by_the_wrong_key(bench):
    bench.permit(0, bench.signers.approver)
    [receipt] = bench.payloads("receipt")
    assert decode(Receipt, decode(Signed, receipt).body).reason == "not_approved"
    assert not bench.gateway.holds_a_plan


def test_a_gateway_repeats_a_batch_until_it_is_acknowledged(bench):
    for after_ms in (0, 4999, 5000):
        bench.gateway.tend(START_MS + after_ms)
    first, _ = bench.payloads("journal")
    ack = Ack(site="one", issued_at_ms=START_MS, subject=digest(first))
    bench.gateway.take("ack", encode(sign_body(ack, bench.signers.permit)), START_MS + 6000)
    bench.gateway.tend(START_MS + 60_000)
    assert (len(bench.payloads("journal")), bench.gateway.waiting) == (2, 0)
