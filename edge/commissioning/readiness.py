"""What must hold before anything is moved. Nothing here writes to a device."""

from collections.abc import Collection
from contextlib import closing

from edge.authority.authority import Authority
from edge.authority.roots import Roots
from edge.commissioning.readings import read_once
from edge.daemon.clock import Clock
from edge.daemon.recorder import MAX_QUOTED_CHARS
from edge.daemon.state_dir import is_in_use
from edge.site.restrictions import DISPATCH
from edge.site.site import Site
from edge.store import latches, tables, trust


class NotReady(Exception):
    pass


def check_gateway(site: Site) -> None:
    if is_in_use(site.state_dir):
        raise NotReady("A daemon is running, and the test needs the devices to itself; end it first.")
    clock = Clock(site.clock.has_rtc)
    if site.state_dir.is_dir():
        clock.resume(trust.load_time(site.state_dir))
    if (now_ms := clock.now_ms()) is None:
        why = "it is behind the last run's" if site.clock.has_rtc else "[clock] has_rtc is false"
        raise NotReady(f"No order can run until NTP has set the clock, since {why}.")
    if not site.state_dir.is_dir():
        return
    if latches.is_stopped(site.state_dir):
        raise NotReady("The site is stopped. If it may move, run `edge release` first.")
    if (dispatch := latches.load_restrictions(site.state_dir).get(DISPATCH)) and dispatch.restriction.stop:
        raise NotReady("The dispatch centre has stopped the site, and must lift that first.")
    authority = Authority(site, Roots(site, trust.load_root_updates(site.state_dir)).keyring)
    for ban in trust.load_bans(site.state_dir):
        authority.revoke(ban)
    with closing(tables.open_store(site.state_dir)), tables.reading_store(site.state_dir) as database:
        authority.restore(tables.load_memory(database))
    for plan in authority.plans:
        if not plan.is_over(now_ms):
            left_s = (min(plan.permit.body.hold_until_ms, plan.proposal.payload.end_ms) - now_ms) / 1000
            raise NotReady(
                f"The plan {plan.proposal.id[:MAX_QUOTED_CHARS]!r} holds for another {left_s:.0f} s, "
                "and would resume during the test. Wait, or have it revoked while `edge run --observe` runs."
            )


def check_readings(site: Site, names: Collection[str]) -> None:
    needed = [*names, *([site.grid.meter] if site.grid else [])]
    faults = [f"{name}: {fault}" for name, fault in read_once(site).faults.items() if name in needed]
    if faults:
        raise NotReady(f"{'; '.join(faults)}. Mend that first, with `edge read`.")
