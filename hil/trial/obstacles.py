"""Why a bench cannot run a scenario. It is known before anything starts, and is never a pass."""

from collections.abc import Collection, Iterator

from edge.site.bus import SerialAddress
from hil.trial import events
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario

WRITE_FLAG = "--write-to-real-devices"
UNDONE_BY = {
    "fill_disk": "free_disk",
    "cut_link": "mend_link",
    "kill_broker": "start_broker",
    "set": "restore",
}


def is_real(event: events.AtPlant, scenario: Scenario) -> bool:
    """A real grid meter sees nothing of the simulated site's own conditions."""
    rigged = scenario.rigged
    return (event.device or rigged.grid_meter) in rigged.real


def obstacles(scenario: Scenario, bench: Bench, signals: Collection[str]) -> Iterator[str]:
    site, real = scenario.site, scenario.rigged.real
    written = [name for name in real if site.devices[name].written_quantities]
    if written and not bench.writes_real_devices:
        yield f"The gateway would write to real equipment ({', '.join(written)}); {WRITE_FLAG} allows that."
    if missing := sorted(set(_hooks_needed(scenario, bench)) - bench.table.hooks.keys()):
        hooks = "hooks" if len(missing) > 1 else "hook"
        yield f"Some events are out of the rig's reach; give the rig file the {hooks} {', '.join(missing)}."
    if unseen := sorted({each.signal for each in scenario.expectations if not each.signals_among(signals)}):
        yield f"The rig cannot measure {', '.join(unseen)} on real equipment."
    for name, device in site.devices.items():
        if not isinstance(url := device.url, SerialAddress):
            continue
        if name in real and name not in bench.witnesses:
            yield f"The rig cannot share the gateway's serial port to read {name}; give it a witness."
        elif name not in real and bench.is_remote and url.path not in bench.table.serial_ports:
            yield f"{name} is on the gateway's {url.path}; name in serial_ports the port that is wired to it."


def _hooks_needed(scenario: Scenario, bench: Bench) -> Iterator[str]:
    for event in scenario.timeline:
        is_out_of_reach = (
            (event.do in events.GATEWAY_ACTS and bench.is_remote)
            or (event.do in events.LINK_ACTS and (bench.table.broker or _is_hooked(event.do, bench)))
            or (isinstance(event, events.AtPlant) and is_real(event, scenario))
        )
        if is_out_of_reach:
            yield from (event.do, UNDONE_BY.get(event.do, event.do))
        if is_out_of_reach and event.do in ("kill", "terminate") and scenario.rigged.real:
            yield "start"  # to leave the equipment safe


def _is_hooked(act: str, bench: Bench) -> bool:
    """What a hook has done, only a hook can undo."""
    pair = next(pair for pair in UNDONE_BY.items() if act in pair)
    return any(each in bench.table.hooks for each in pair)
