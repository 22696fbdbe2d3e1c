"""Every address that the daemon and its children reach for, as the kernel sees it."""

import os
import re
import shutil
import signal

import pytest

from edge.site.site import load_site
from hil.advised_rig import advised_rig, await_backend, peak_shaving_order, weeks_until_now
from hil.made_models import last_week_model
from hil.processes import EDGE, Daemon
from tests.operating.support import send, wait_for

pytestmark = pytest.mark.lasts(20)


def test_it_connects_only_to_its_broker_and_devices_and_listens_only_on_loopback(mosquitto, tmp_path):
    """With a model running, as onnxruntime would by default send telemetry."""
    strace = shutil.which("strace") or pytest.skip("strace is not on PATH")
    log = tmp_path / "calls"
    tracing = [strace, "--follow-forks", "--seccomp-bpf", "--trace=connect,getsockname,sendto,sendmsg"]
    with advised_rig(tmp_path, weeks_until_now(), last_week_model(), every_s=1) as rig:
        rig.daemon = Daemon(rig.site_path, edge=[*tracing, "--string-limit=0", "--output", str(log), *EDGE])
        rig.broker.start()
        rig.daemon.start()
        pid = rig.daemon.status()["pid"]
        try:
            await_backend(rig)
            assert send(rig, peak_shaving_order(rig)).result == "accepted"
            wait_for(
                lambda: "'backend': 'model'" in str(rig.daemon.status()["advisors"]), "the model's advice"
            )
        finally:
            os.kill(pid, signal.SIGTERM)
            rig.daemon.process.wait()
    calls = [line for line in log.read_text().splitlines() if "AF_INET" in line]
    own = {address_in(line) for line in calls if "getsockname" in line}  # paho wakes itself through one
    reached = {address_in(line) for line in calls} - own
    site = load_site(rig.site_path)
    assert reached == {
        (url.host, url.port) for url in (site.mqtt.url, *(each.url for each in site.devices.values()))
    }
    assert {host for host, _ in own} == {"127.0.0.1"}


def address_in(call):
    return re.search(r'"([0-9a-f.:]+)"', call)[1], int(re.search(r"htons\((\d+)\)", call)[1])
