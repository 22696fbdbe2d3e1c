"""The reference site is what it is said to be, and is no easy case."""

import pandapower as pp
import pandapower.networks
import pytest
from pytest import approx

from hil import baran_wu
from hil.bench.audit import Audit
from hil.bench.linearised_peer import LinearisedPeer
from hil.bench.stopwatch import Stopwatch
from hil.feeder import Feeder
from hil.processes import RigError
from hil.reference import Reference
from hil.virtual import VirtualSite


@pytest.fixture(scope="module")
def virtual():
    return VirtualSite(Reference().site(), Reference().plant())


def test_at_peak_load_and_without_the_transformer_it_is_the_published_feeder():
    site = Reference().site()
    network = site["network"] | {"sources": {"utility": {"bus": "busbar"}}, "transformers": {}, "heat": {}}
    feeder = Feeder(network, site["devices"])
    feeder.load_scale = 2
    flow = feeder.solve({})
    voltages_pu = [flow.voltages_pu[f"f0_{number}"] for number in range(2, 34)]
    assert min(voltages_pu) == approx(0.91309, abs=5e-6)
    assert -flow.grid_kva.real - sum(span.p_kw for span in baran_wu.SPANS) == approx(202.68, abs=0.005)

    net = pandapower.networks.case33bw()
    pp.runpp(net, tolerance_mva=1e-10, numba=False)
    assert voltages_pu == approx(list(net.res_bus.vm_pu[1:]), abs=1e-9)


def test_each_group_is_all_that_one_breaker_cuts_off(virtual):
    site, feeder = virtual.site, Reference().plant().feeder
    assert len(site.groups) == 8
    for group in site.groups:
        breaker = feeder.switchgear[group.replace("from_", "") + "_breaker"]
        breaker.closed = False
        assert feeder.dead_devices() & site.controlled.keys() == set(site.devices_in(group))
        breaker.closed = True


def test_the_audit_tells_the_cases_apart(virtual):
    audit = Audit(virtual.site, virtual.plant.feeder)
    small, large = (Reference().requests_kva(breaks_limits)[0] for breaks_limits in (False, True))
    near_the_substation = small | {name: large[name] * 3 for name in virtual.site.devices_in("f0_from_23")}
    reactive = small | {"unit32": 1000j}
    for request_kva, breaks_limits, complaint in (
        (small, True, "no group"),
        (large, False, "a group"),
        (near_the_substation, True, "no voltage"),
        (reactive, False, "a voltage"),
    ):
        with pytest.raises(RigError, match=complaint):
            audit.check_request(request_kva, breaks_limits)
    with pytest.raises(RigError, match="passes a group limit"):
        audit.check_written(large)


def test_the_voltage_limit_binds_at_daqps_answer_in_every_step(virtual):
    """So the groups alone do not mend it, and daqp's rows are true to the feeder."""
    reference, feeder = Reference(), virtual.plant.feeder
    audit = Audit(virtual.site, feeder)
    peer, last_kva = LinearisedPeer(virtual.site, feeder, audit), dict.fromkeys(reference.kinds, 0j)
    for step, request_kva in enumerate(reference.requests_kva(breaks_limits=True)):
        answer = list(peer.compare(Stopwatch(1), step, request_kva, last_kva))
        last_kva = dict(zip(reference.kinds, answer[:64], strict=True))
        for name, q_kvar in zip(reference.ratings_kvar, answer[64:], strict=True):
            last_kva[name] += 1j * q_kvar
        audit.check_written(last_kva)
        if step >= 4:  # past the ramp from rest
            assert -2e-3 < audit.excess_pu(feeder.solve(last_kva)) <= 0
