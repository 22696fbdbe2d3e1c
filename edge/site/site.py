"""The whole site file, and the checks that span its tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from edge.protocol.messages import GRID
from edge.site.advisors import Advisors
from edge.site.assembly import assemble
from edge.site.bus import check_buses
from edge.site.connection import Mqtt, Trust
from edge.site.console import Console
from edge.site.device import REFRESHES_PER_TIMEOUT, Device
from edge.site.network_tables import NetworkSection, NominalHz
from edge.site.placement import check_placement, check_without_network
from edge.site.reading import read_toml, suggestion
from edge.site.realtime import Realtime
from edge.site.record_keeping import Deviation, Store, Sync
from edge.site.restrictions import Dispatch, Restriction, RestrictionInput, check_inputs, tightest
from edge.site.section import Contradiction, Location, NotNegative, Section
from edge.site.switchgear import Bay

_MAX_ID_CHARS = 128
_DEADBAND_HZ, _DROOP_DEADBAND_HZ = 0.2, 0.036

StateDir = Annotated[Location, Field(default="state", validate_default=True)]


class Clock(Section):
    has_rtc: bool = True


class PowerLimits(Section):
    max_export_kw: NotNegative | None = None
    max_import_kw: NotNegative | None = None


class Grid(PowerLimits):
    meter: str


class Group(PowerLimits):
    members: Annotated[list[str], Field(min_length=1)]


class Frequency(Section):
    nominal_hz: NominalHz = 50.0
    deadband_hz: Annotated[float, Field(ge=0, le=5)] = _DEADBAND_HZ


class Site(Section):
    id: str
    state_dir: StateDir
    cycle_s: Annotated[float, Field(ge=0.001, le=10)] = 0.1
    restart_hold_s: Annotated[float, Field(ge=1, le=600)] = 30.0
    max_moving: Annotated[int, Field(ge=1, le=2048)] | None = None
    clock: Clock = Field(default_factory=Clock)
    mqtt: Mqtt
    console: Console = Field(default_factory=Console)
    realtime: Realtime = Field(default_factory=Realtime)
    trust: Trust
    store: Store = Field(default_factory=Store)
    sync: Sync = Field(default_factory=Sync)
    deviation: Deviation = Field(default_factory=Deviation)
    advisors: Advisors | None = None
    grid: Grid | None = None
    groups: dict[str, Group] = Field(default_factory=dict)
    dispatch: Dispatch | None = None
    restrictions: dict[str, RestrictionInput] = Field(default_factory=dict)
    frequency: Frequency | None = None
    network: NetworkSection | None = None
    bays: dict[str, Bay] = Field(default_factory=dict)
    devices: Annotated[dict[str, Device], Field(min_length=1, max_length=2048)]

    @property
    def controlled(self) -> dict[str, Device]:
        """The devices that take a setpoint."""
        return {name: device for name, device in self.devices.items() if device.takes_setpoint}

    @property
    def switchgear(self) -> dict[str, Device]:
        """The devices that have a position: switches and door locks."""
        return {name: device for name, device in self.devices.items() if device.is_switchgear}

    @property
    def longest_curve_s(self) -> float:
        return max((device.safe_curve[-1][0] for device in self.controlled.values()), default=0)

    @property
    def longest_timeout_s(self) -> float:
        return max(device.timeout_s for device in self.devices.values())

    @property
    def strictest_restriction(self) -> Restriction:
        """The most that its centre and its inputs could ask for."""
        of_centre = [Restriction(0.0, 0.0, stop=True)] if self.dispatch else []
        return tightest([*of_centre, *(each.strictest for each in self.restrictions.values())])

    def devices_in(self, member: str) -> list[str]:
        """The devices in a group, at any depth; a device stands for itself."""
        if member not in self.groups:
            return [member]
        return [name for inner in self.groups[member].members for name in self.devices_in(inner)]

    def safe_reach_kw(self, names: Iterable[str]) -> dict[str, float]:
        """By the key of a limit. Unwatched, PV may give its whole cap or nothing, a load draw all or none."""
        devices = [self.devices[name] for name in names]
        return {
            "max_export_kw": sum(device.safe_kw for device in devices if device.kind != "load"),
            "max_import_kw": -sum(device.safe_kw for device in devices if device.kind != "pv"),
        }

    def hands_back(self, name: str) -> bool:
        """Left to its own mode, a device could break any limit that covers it."""
        if (choice := self.devices[name].hand_back) is not None:
            return choice
        is_limited = self.grid and (self.grid.max_export_kw, self.grid.max_import_kw) != (None, None)
        is_in_group = any(name in group.members for group in self.groups.values())
        return not (is_limited or is_in_group or self.network or self.dispatch or self.restrictions)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_ids()
        check_buses(self.devices)
        self._check_stale_times()
        self._check_reversion_times()
        self._check_registers()
        self._check_groups()
        if self.grid:
            self._check_meter(self.grid)
            self._check_safe_values(GRID, self.grid, list(self.controlled))
        for name, group in self.groups.items():
            self._check_safe_values(f"groups.{name}", group, self.devices_in(name))
        if self.advisors and self.grid is None:
            raise Contradiction("advisors", "learns from the grid meter; add a [grid] table that names it")
        self._check_restrictions()
        self._check_frequency()
        self._connect_network()
        return self

    def _check_ids(self) -> None:
        ids = {"id": self.id}
        ids |= {f"devices.{name}": name for name in self.devices}
        ids |= {f"groups.{name}": name for name in self.groups}
        ids |= {f"bays.{name}": name for name in self.bays}
        ids |= {f"restrictions.{name}": name for name in self.restrictions}
        for table, elements in self.network or ():
            if isinstance(elements, dict):
                ids |= {f"network.{table}.{name}": name for name in elements}
        for key, name in ids.items():
            if not 0 < len(name) <= _MAX_ID_CHARS or set(name) & set("/+#") or not name.isprintable():
                mend = f"use 1 to {_MAX_ID_CHARS} printable characters without /, + or #"
                raise Contradiction(key, f"is not a usable id; {mend}")
            if name == GRID and not key.startswith("network."):
                raise Contradiction(key, "is reserved for the connection point; choose another id")
        for name in sorted(self.groups.keys() & self.devices.keys()):
            raise Contradiction(f"groups.{name}", "is also the id of a device; choose another id")

    def _check_stale_times(self) -> None:
        """Devices that share a url share a connection, so each waits out the others' lost replies too."""
        by_timeout = sorted(self.devices.values(), key=lambda device: device.timeout_s)
        longest_timeout_s = {device.url: device.timeout_s for device in by_timeout}
        for name, device in self.devices.items():
            one_lost_reply_s = longest_timeout_s[device.url] + 2 * self.cycle_s
            device.stale_after_s = device.stale_after_s or max(1.5, 2 * one_lost_reply_s)
            if device.stale_after_s < one_lost_reply_s - 1e-9:
                mend = (
                    f"make it at least {one_lost_reply_s:g}: two cycles and the longest timeout_s on its url"
                )
                raise Contradiction(f"devices.{name}.stale_after_s", f"cannot outlast one lost reply; {mend}")

    def _check_reversion_times(self) -> None:
        """It is the cycle that keeps a device's timer from running out."""
        for name, device in self.controlled.items():
            if self.cycle_s > (longest_s := device.reverts_after_s / REFRESHES_PER_TIMEOUT):
                complaint = (
                    f"is too long for devices.{name}, which reverts after {device.reverts_after_s:g} s"
                )
                raise Contradiction("cycle_s", f"{complaint}; make it at most {longest_s:.3g}")

    def _check_registers(self) -> None:
        writers: dict[object, str] = {}
        for name, device in self.devices.items():
            for place in device.profile.written_places(device.written_quantities):
                if (other := writers.setdefault((device.url, device.unit, place), name)) != name:
                    complaint = f"would write {place} of devices.{other}"
                    raise Contradiction(f"devices.{name}", f"{complaint}; correct its url or unit")

    def _check_meter(self, grid: Grid) -> None:
        meters = [name for name, device in self.devices.items() if device.kind == "meter"]
        if grid.meter not in meters:
            mend = suggestion(grid.meter, meters) if meters else 'add a device with kind = "meter"'
            raise Contradiction("grid.meter", f'names "{grid.meter}", which is not a meter here; {mend}')
        self._check_point(grid.meter, "p_kw", "the grid meter")

    def _check_point(self, name: str, point: str, user: str) -> None:
        if point not in self.devices[name].profile.points:
            complaint = f"has no [points.{point}], which {user} needs; add it there"
            raise Contradiction(f"devices.{name}.profile", complaint)

    def _check_restrictions(self) -> None:
        check_inputs(self.restrictions, self.devices)
        limiting = [f"restrictions.{name}" for name, each in self.restrictions.items() if each.limits_power]
        limiting += ["dispatch"] if self.dispatch else []
        if limiting and self.grid is None:
            complaint = "restricts the power at the grid meter; add a [grid] table that names it"
            raise Contradiction(limiting[0], complaint)

    def _check_frequency(self) -> None:
        drooping = [name for name, device in self.devices.items() if device.droop_pct]
        if self.frequency is None:
            for name in drooping:
                complaint = "needs the frequency; add a [frequency] table, or remove it"
                raise Contradiction(f"devices.{name}.droop_pct", complaint)
            return
        if self.grid is None:
            raise Contradiction("frequency", "is read from the grid meter; add a [grid] table that names it")
        self._check_point(self.grid.meter, "frequency_hz", "[frequency]")
        if drooping and "deadband_hz" not in self.frequency.model_fields_set:
            self.frequency.deadband_hz = _DROOP_DEADBAND_HZ

    def _connect_network(self) -> None:
        if self.network is None:
            check_without_network(self.devices, self.bays)
            return
        if self.grid is None:
            raise Contradiction("network", "is tied to the grid meter; add a [grid] table that names it")
        nominal_hz = self.frequency.nominal_hz if self.frequency else self.network.nominal_hz or 50.0
        if self.network.nominal_hz not in (None, nominal_hz):
            complaint = f"is not frequency.nominal_hz ({nominal_hz:g}); make them the same"
            raise Contradiction("network.nominal_hz", complaint)
        self.network.model = assemble(self.network, self.devices, nominal_hz)
        check_placement(self.network, self.devices, self.bays)

    def _check_groups(self) -> None:
        known = self.controlled.keys() | self.groups.keys()
        parents: dict[str, str] = {}
        for name, group in self.groups.items():
            key = f"groups.{name}.members"
            if group.max_export_kw is None and group.max_import_kw is None:
                raise Contradiction(f"groups.{name}", "limits nothing; add max_export_kw or max_import_kw")
            for member in group.members:
                if member not in known:
                    what = "which is neither a group nor a device that takes a setpoint"
                    raise Contradiction(key, f'names "{member}", {what}; {suggestion(member, known)}')
                if member in parents:
                    mend = "list it once, and nest one group in the other"
                    raise Contradiction(key, f'names "{member}", which is in {parents[member]} too; {mend}')
                parents[member] = name
                outer: str | None = name
                while outer is not None:
                    if outer == member:
                        raise Contradiction(key, f'puts "{member}" inside itself; remove it here')
                    outer = parents.get(outer)

    def _check_safe_values(self, key: str, limits: PowerLimits, names: list[str]) -> None:
        for limit, reach_kw in self.safe_reach_kw(names).items():
            limit_kw = getattr(limits, limit)
            if limit_kw is not None and reach_kw > limit_kw:
                complaint = f"is {limit_kw:g}, but at their safe values the devices could reach {reach_kw:g}"
                raise Contradiction(f"{key}.{limit}", f"{complaint}; correct the limit or their safe_kw")


def load_site(path: Path) -> Site:
    """Raises BadFile. A folder stands for the site.toml in it."""
    return read_toml(Site, site_file(path))


class _StateDirOnly(Section):
    model_config = ConfigDict(extra="ignore")
    state_dir: StateDir


def state_dir_of(path: Path) -> Path:
    """Ignores the rest of the file: a mistake elsewhere in it must not stand in the way of a stop."""
    return read_toml(_StateDirOnly, site_file(path)).state_dir


def site_file(path: Path) -> Path:
    return path / "site.toml" if path.is_dir() else path
