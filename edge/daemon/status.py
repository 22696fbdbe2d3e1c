"""The status: in full for the local socket, and in brief for the plane, which gets it every ten seconds."""

import math
from collections.abc import Mapping

from edge.control.image import Cause, Mode
from edge.control.outcome import Outcome
from edge.daemon.control_loop import ControlLoop
from edge.daemon.holdings import describe
from edge.daemon.parts import Parts
from edge.daemon.recorder import mode_fields
from edge.daemon.sequence_book import progress_fields
from edge.daemon.switch_book import position_of
from edge.field.driver import Driver
from edge.protocol.messages import GRID
from edge.site.device import Device

_ENDING_TOLD_FOR_MS = 600_000


def site_mode(loop: ControlLoop, stopped: bool) -> str:
    modes = [outcome.mode for outcome in loop.outcomes.values() if outcome.mode is not Mode.STOP]
    return (Mode.STOP if stopped else min(modes, default=Mode.SAFE)).name


def position_name(device: Device, driver: Driver, now_s: float) -> str:
    position = position_of(driver) if now_s <= driver.read_at_s + device.stale_after_s else None
    return "unknown" if position is None else position.name.lower()


def switch_status(device: Device, driver: Driver, operations_today: int, now_s: float) -> dict[str, object]:
    name = position_name(device, driver, now_s)
    return driver.status() | {"kind": device.kind, "position": name, "operations_today": operations_today}


def device_status(driver: Driver, outcome: Outcome | None) -> dict[str, object]:
    status = driver.status()
    if outcome:
        status |= mode_fields(outcome)
        status |= {"setpoint_kw": round(outcome.p_kw, 3), "setpoint_kvar": round(outcome.q_kvar, 3)}
        status["following"] = outcome.following
        for key, finding in (("verdict", outcome.verdict), ("fallback", outcome.fallback)):
            if finding:
                status[key] = finding.as_fields()
    return status


def gist(parts: Parts) -> object:
    """A change in this is told at once."""
    plans, sequencer = parts.holdings.plans, parts.sequencer
    return (
        [(each.mode, each.cause, each.plan and each.plan.digest) for each in parts.loop.outcomes.values()],
        [plan.permit.digest for plan in plans],
        [(each.proposal_digest, each.state, each.steps_done) for each in sequencer.sequences(plans)],
        (sequencer.switches.moves, dict(parts.tags.hung)),
        (parts.is_stopped_locally, parts.restrictions.changes),
        (parts.disk.writer.problem, parts.clock.source is None, parts.roots.versions()),
    )


def in_full(parts: Parts, state: Mapping[str, object]) -> dict[str, object]:
    loop, plans = parts.loop, parts.holdings.plans
    devices = {
        name: device_status(driver, loop.outcomes.get(name))
        for name, driver in loop.field.drivers.items()
        if not driver.device.is_switchgear
    }
    return {
        **state,
        "devices": {name: status for name, status in devices.items() if name in loop.outcomes},
        "meters": {name: status for name, status in devices.items() if name not in loop.outcomes},
        "switchgear": _switchgear(parts),
        "tags": _tags(parts),
        "sequences": [progress_fields(progress) for progress in parts.sequencer.sequences(plans)],
        "permits": [plan.permit.digest for plan in plans],
        "plans": [describe(plan) for plan in plans],
        "room": parts.room(),
        "network": parts.checker.network_status(),
        "unmet_limits": [finding.as_fields() for finding in loop.unmet_limits],
        "clock_trusted": parts.clock.now_ms() is not None,
        "clock": {"source": parts.clock.source, "floor_ms": parts.clock.floor()[0]},
        "versions": parts.roots.versions(),
        "store_error": store_error(parts),
        "store_lost": parts.holdings.loss.status(),
        "store_bytes": parts.disk.writer.used_bytes,
        "queue": parts.forwarder.status(),
        "advisors": parts.advisors and parts.advisors.status(),
        "captures": parts.captures.status(),
        "link": link_status(parts),
        "cycles": loop.step_us.count,
        "late_cycles": loop.late_cycles,
        "step_us": loop.step_us.summary(),
        "poll_ms": loop.poll_ms.summary(),
    }


def for_plane(parts: Parts, state: Mapping[str, object]) -> dict[str, object]:
    """A key with nothing to tell is left out: each byte here costs 8.6 kB a day."""
    plans, powers_kw, socs_pct = parts.holdings.plans, parts.powers_kw, parts.socs_pct
    cycle = parts.checker.tables.cycles[0]
    ranks = {plan.digest: rank for rank, plan in enumerate(plans)}
    told_from_ms, loss = parts.clock.stamp_ms() - _ENDING_TOLD_FOR_MS, parts.holdings.loss.status()
    if_any = {
        **state,
        "switchgear": {name: {"position": each["position"]} for name, each in _switchgear(parts).items()},
        "tags": _tags(parts),
        "sequences": [
            progress_fields(progress)
            for progress in parts.sequencer.sequences(plans)
            if progress.state in ("waiting", "running") or progress.changed_at_ms >= told_from_ms
        ],
        "unmet_limits": [finding.as_fields() for finding in parts.loop.unmet_limits],
        "clock_untrusted": parts.clock.source is None,
        "versions": {name: version for name, version in parts.roots.versions().items() if version},
        "store_error": store_error(parts),
        "store_lost_at_ms": loss and loss["at_ms"],
    }
    return {
        **{key: value for key, value in if_any.items() if value},
        "devices": {
            name: _brief(outcome, powers_kw[name], socs_pct.get(name), ranks)
            for name, outcome in parts.loop.outcomes.items()
        },
        "permits": [plan.permit.digest for plan in plans],
        "grid_kw": _or_nil(powers_kw.get(GRID, math.nan)),
        "base_kw": float(cycle.base_kw) if cycle.meter.fresh else None,
        "room": parts.room(),
        "waiting": sum(queue["waiting"] for queue in parts.forwarder.status().values()),
    }


def _brief(
    outcome: Outcome, power_kw: float, soc_pct: float | None, ranks: Mapping[bytes, int]
) -> dict[str, object]:
    status: dict[str, object] = {"mode": outcome.mode.name, "p_kw": _or_nil(power_kw)}
    if soc_pct is not None:
        status["soc"] = round(soc_pct)
    if outcome.plan and (rank := ranks.get(outcome.plan.digest)):
        status["plan"] = rank
    if outcome.cause not in (Cause.NONE, Cause.NO_PLAN):
        status["cause"] = outcome.cause.name.lower()
    if finding := outcome.verdict or outcome.fallback:
        status["rule"] = finding.rule.name.lower()
    return status


def _or_nil(power_kw: float) -> float | None:
    return None if math.isnan(power_kw) else power_kw


def _switchgear(parts: Parts) -> dict[str, dict[str, object]]:
    drivers, switches = parts.loop.field.drivers, parts.sequencer.switches
    return {
        name: switch_status(device, drivers[name], switches.operations_today(name), parts.clock.monotonic_s())
        for name, device in parts.site.switchgear.items()
    }


def _tags(parts: Parts) -> dict[str, object]:
    return {name: tag._asdict() for name, tag in parts.tags.hung.items()}


def link_status(parts: Parts) -> dict[str, object]:
    uplink = parts.uplink
    return {
        "connected": uplink.connected,
        "error": uplink.problem,
        "restarts": uplink.restarts,
        "dropped": uplink.dropped,
    }


def store_error(parts: Parts) -> str | None:
    return parts.disk.writer.problem or (None if parts.holdings.is_restored else "it has not been opened yet")
