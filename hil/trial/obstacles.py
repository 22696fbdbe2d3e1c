"""Why a bench cannot run a scenario. It is known before anything starts, and is never a pass."""

from collections.abc import Collection, Iterator

from edge.site.bus import SerialAddress
from hil.trial import events
from hil.trial.events import UNDONE_BY
from hil.trial.rig_file import Bench
from hil.trial.scenario import Scenario

WRITE_FLAG = "--write-to-real-devices"


def is_real(event: events.AtPlant, scenario: Scenario) -> bool:
    """A real grid meter sees nothing of the simulated site's own conditions."""
    rigged = scenario.rigged
    return (event.device or rigged.grid_meter) in rigged.real


def moves_real_equipment(scenario: Scenario, bench: Bench) -> list[str]:
    """A simulated device on a real serial port counts, since the device itself may still be on that line."""
    return [
        name
        for name, device in scenario.site.devices.items()
        if device.written_quantities
        and (name in scenario.rigged.real or getattr(device.url, "path", None) in bench.table.serial_ports)
    ]


def obstacles(scenario: Scenario, bench: Bench, unmeasured: Collection[str]) -> Iterator[str]:
    """`unmeasured` are the signals that only a simulated device would have."""
    site, real = scenario.site, scenario.rigged.real
    if (written := moves_real_equipment(scenario, bench)) and not bench.writes_real_devices:
        yield f"The gateway could write to real equipment ({', '.join(written)}); {WRITE_FLAG} allows that."
    if missing := sorted(set(_hooks_needed(scenario, bench)) - bench.table.hooks.keys()):
        hooks = "hooks" if len(missing) > 1 else "hook"
        yield f"The rig cannot do all of it here; give the rig file the {hooks} {', '.join(missing)}."
    if unseen := sorted({name for each in scenario.expectations for name in each.signals_used(unmeasured)}):
        yield f"The rig cannot measure {', '.join(unseen)} on real equipment."
    for name, device in site.devices.items():
        if not isinstance(url := device.url, SerialAddress):
            continue
        if name in real and name not in bench.witnesses:
            yield f"The rig cannot share the gateway's serial port to read {name}; give it a witness."
        elif name not in real and bench.is_remote and url.path not in bench.table.serial_ports:
            yield f"{name} is on the gateway's {url.path}; name in serial_ports the port that is wired to it."


def _hooks_needed(scenario: Scenario, bench: Bench) -> Iterator[str]:
    if bench.is_remote and moves_real_equipment(scenario, bench):
        yield from ("start", "status", "terminate")  # to leave it safe
    for event in scenario.timeline:
        is_out_of_reach = (
            (event.do in events.GATEWAY_ACTS and bench.is_remote)
            or (event.do in events.LINK_ACTS and (bench.table.broker or _is_hooked(event.do, bench)))
            or (isinstance(event, events.AtPlant) and is_real(event, scenario))
        )
        if is_out_of_reach:
            yield from (event.do, UNDONE_BY.get(event.do, event.do))


def _is_hooked(act: str, bench: Bench) -> bool:
    """What a hook has done, only a hook can undo."""
    pair = next(pair for pair in UNDONE_BY.items() if act in pair)
    return any(each in bench.table.hooks for each in pair)
