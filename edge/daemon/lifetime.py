"""The control process from its start to its exit or restart, and the safe curve should it fail."""

import asyncio
import gc
import logging
import os
from contextlib import closing
from pathlib import Path

from edge.control.checker import Checker
from edge.daemon import realtime, restart
from edge.daemon.clock import Clock
from edge.daemon.control_loop import Setpoints, make_safe
from edge.daemon.exit_request import ExitRequest
from edge.daemon.gateway import Gateway, Pilot
from edge.daemon.host import Host
from edge.daemon.parts import Disk, Parts
from edge.daemon.restrictions.saved import saved_restriction
from edge.daemon.service import ServiceManager
from edge.daemon.state_dir import DAEMON_PATIENCE_S, take_lock
from edge.field.field import open_field
from edge.protocol.codec import digest
from edge.site.restrictions import Restriction
from edge.site.site import Site, site_file

log = logging.getLogger(__name__)


def run_daemon(site_path: Path, site: Site, observes: bool = False, pilot: Pilot | None = None) -> None:
    """Returns after the safe curve that follows SIGTERM. It runs that curve on a failure too."""
    handover, site_digest = restart.Handover.received(), digest(site_file(site_path).read_bytes())
    checker = Checker(site)
    checker.resume_setpoints(handover.setpoints if handover else {})
    if pilot:  # to ramp from a battery's reading is to trust the sign and scale that are about to be tested
        batteries = [name for name, device in site.devices.items() if device.kind == "battery"]
        checker.resume_setpoints({name: (site.devices[name].safe_kw, 0.0) for name in batteries})

    gateway: Gateway | None = None
    manager = ServiceManager(site, os.environ)

    def restriction() -> Restriction:
        return gateway.restriction if gateway else saved_restriction(site)

    async def serve(exit_request: ExitRequest) -> Setpoints | None:
        nonlocal gateway
        clock, host = Clock(site.clock.has_rtc), Host()
        with closing(Disk(site, clock, host)) as disk:
            async with open_field(site, observes) as field:
                parts = Parts(site, checker, field, disk, clock, host)
                parts.begin(site_digest, is_test_move=pilot is not None)
                gateway = Gateway(site_path, parts, exit_request)
                gc.freeze()  # a full collection of all that was imported would take a cycle's time
                gc.enable()
                with realtime.claimed(site.realtime) as refusals:
                    gateway.note_refusals(refusals)
                    return await gateway.run(handover, pilot)

    with take_lock(site.state_dir, DAEMON_PATIENCE_S):
        exit_request = ExitRequest()
        try:
            held_setpoints = asyncio.run(serve(exit_request))
        except Exception:
            gc.enable()
            if not observes:
                log.error("The daemon cannot go on; running the safe curve.")
                manager.stopping()
                asyncio.run(make_safe(site, checker.setpoints(), restriction()))
            raise
    if held_setpoints is not None:
        manager.restarting()
        restart.hand_over(site_path, site, held_setpoints, restriction(), exit_request)
