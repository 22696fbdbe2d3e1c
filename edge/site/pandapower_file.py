"""Reads the JSON that `pandapower.to_json` writes, as data only: nothing that it names is imported or run."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, Json, ValidationError

from edge.site import pandapower_rows as rows
from edge.site.network import Branch, Network, Source, Switch, transformer
from edge.site.out_of_service import LeftOut, keep_for_interlocks
from edge.site.reading import BadFile
from edge.site.section import Contradiction
from edge.site.sources import look_up

_MAX_FILE_BYTES = 64 * 1024 * 1024
_INJECTION_SIGNS = {"load": -1, "storage": -1, "sgen": 1}
_MODELLED = {"bus", "ext_grid", "line", "trafo", "shunt", "switch", *_INJECTION_SIGNS}
_LOADS = {"load", "asymmetric_load"}

R = TypeVar("R", bound=rows.Row)


class _File(BaseModel):
    entries: Annotated[dict[str, Any], Field(alias="_object")]


class _Frame(BaseModel):
    columns: list[Any]
    index: list[Any]
    data: list[list[Any]]


class _Table(BaseModel):
    frame: Annotated[Json[_Frame], Field(alias="_object")]


class _Settings(rows.Row):
    f_hz: rows.Size


def read_pandapower(path: Path) -> tuple[Network, list[str]]:
    """Also returns the file's own buses: the network has one more for each end that a switch can open."""
    try:
        text = look_up(f"text of {path.absolute()}", lambda: _read_text(path))
        reader = _Reader(path, _File.model_validate_json(text).entries)
    except OSError as error:
        raise BadFile(f"{path}: cannot be read ({error.strerror}); give the path of a JSON file.") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BadFile(
            f"{path}: is not a whole pandapower network; save it with pandapower.to_json."
        ) from error
    return reader.read(), reader.all_buses


def _read_text(path: Path) -> str:
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise BadFile(f"{path}: is larger than 64 MiB; check that this is the right file.")
    return path.read_text(encoding="utf-8-sig")


def _rows_of(path: Path, table: str, entry: Any) -> dict[Any, dict[Any, Any]]:
    """Empty cells are left out."""
    frame = _Table.model_validate(entry).frame
    if "in_service" in frame.columns or "closed" in frame.columns:
        if len(set(frame.index)) < len(frame.index):
            raise BadFile(f"{path}: two rows of {table} have the same index; give each its own.")
        for index, cells in zip(frame.index, frame.data, strict=True):
            if not isinstance(dict(zip(frame.columns, cells, strict=True)).get("in_service", True), bool):
                raise BadFile(f"{path}: in_service of {table} {index} is not true or false; correct it.")
    return {
        index: {column: cell for column, cell in zip(frame.columns, cells, strict=True) if cell is not None}
        for index, cells in zip(frame.index, frame.data, strict=True)
    }


class _Reader:
    def __init__(self, path: Path, entries: dict[str, Any]) -> None:
        self._path, self._entries = path, entries
        self._tables = {
            name: _rows_of(path, name, entry)
            for name, entry in entries.items()
            if isinstance(entry, dict) and entry.get("_class") == "DataFrame" and not name.startswith("res_")
        }
        for table in sorted(_MODELLED - self._tables.keys()):
            raise BadFile(
                f"{path}: has no {table} table, not even an empty one; save it with pandapower.to_json."
            )
        self.all_buses = [str(index) for index in self._tables["bus"]]
        self._network = Network()
        self._end_switches: dict[tuple[str, str], list[tuple[str, bool]]] = {}
        self._loose_ends: dict[str, str] = {}  # of branches in service whose other bus is not

    def read(self) -> Network:
        self._refuse_unmodelled()
        network = self._network
        network.buses_kv = {name.removeprefix("bus "): bus.vn_kv for name, bus in self._each("bus", rows.Bus)}
        for name, grid in self._each("ext_grid", rows.ExternalGrid):
            if self._in_service(name, grid.bus):
                network.sources.append(Source(name, str(grid.bus), grid.vm_pu))
        if not network.sources:
            raise BadFile(f"{self._path}: has no ext_grid in service; add one where the grid connects.")
        self._read_switches()
        self._read_lines()
        self._read_transformers()
        self._read_powers()
        for (element, bus), switches in self._end_switches.items():
            raise BadFile(f"{self._path}: {switches[0][0]} is at bus {bus}, no end of {element}; move it.")
        keep_for_interlocks(network, self._left_out())
        return network

    def _refuse_unmodelled(self) -> None:
        """Whatever can be in service is an element, so a table that a later version adds is refused too."""
        for table in sorted(self._tables.keys() - _MODELLED):
            for index, cells in self._tables[table].items():
                if cells.get("in_service"):
                    mend = "take it out of service, or replace it with lines, trafos, shunts, loads and sgens"
                    raise BadFile(f"{self._path}: {table} {index} is not modelled; {mend}.")

    def _each(self, table: str, shape: type[R]) -> Iterator[tuple[str, R]]:
        for index, cells in self._tables[table].items():
            if cells.get("in_service", True):
                yield f"{table} {index}", self._validate(f"{table} {index}", shape, cells)

    def _validate(self, name: str, shape: type[R], cells: dict[Any, Any]) -> R:
        try:
            return shape.model_validate(cells)
        except ValidationError as error:
            fault = error.errors()[0]
            if isinstance(cause := fault.get("ctx", {}).get("error"), Contradiction):
                raise BadFile(f"{self._path}: {cause.key} of {name} {cause}.") from error
            complaint = "is empty" if fault["type"] == "missing" else f"is {fault['input']!r:.40}"
            raise BadFile(f"{self._path}: {fault['loc'][0]} of {name} {complaint}; correct it.") from error

    def _in_service(self, name: str, index: int, table: str = "bus") -> bool:
        if index not in self._tables.get(table, {}):
            raise BadFile(f"{self._path}: {name} names {table} {index}, which does not exist; correct it.")
        return bool(self._tables[table][index].get("in_service", True))

    def _read_switches(self) -> None:
        for name, switch in self._each("switch", rows.Switch):
            table = {"b": "bus", "l": "line", "t": "trafo", "t3": "trafo3w"}[switch.et]
            if not (self._in_service(name, switch.bus) & self._in_service(name, switch.element, table)):
                continue
            if table == "bus":
                self._add_switch(name, str(switch.bus), str(switch.element), switch.closed)
            else:
                end = f"{table} {switch.element}", str(switch.bus)
                self._end_switches.setdefault(end, []).append((name, switch.closed))

    def _add_switch(self, name: str, bus: str, other: str, closed: bool) -> None:
        buses_kv = self._network.buses_kv
        if buses_kv.setdefault(other, buses_kv[bus]) != buses_kv[bus]:
            raise BadFile(f"{self._path}: {name} joins buses of different vn_kv; correct one of them.")
        self._network.switches.append(Switch(name, (bus, other), closed))

    def _end(self, element: str, index: int) -> str:
        """An end that is open still draws its charging current from the other, so it is a bus of its own."""
        bus = str(index)
        for name, closed in self._end_switches.pop((element, bus), []):
            self._add_switch(name, bus, f"beyond {name}", closed)
            bus = f"beyond {name}"
            self._network.stubs[bus] = str(index)
        return bus

    def _read_lines(self) -> None:
        radians_per_s = 2 * math.pi * self._validate("the network", _Settings, self._entries).f_hz
        buses_kv = self._network.buses_kv
        for name, line in self._each("line", rows.Line):
            indices = line.from_bus, line.to_bus
            ends = [self._end(name, index) for index in indices if self._in_service(name, index)]
            if len(ends) == 1:
                ends.append(f"end of {name}")
                buses_kv[ends[1]] = buses_kv[ends[0]]
                self._network.stubs[ends[1]] = self._network.stubs.get(ends[0], ends[0])
                self._loose_ends[name] = ends[1]
            if not ends:
                continue
            if buses_kv[ends[0]] != buses_kv[ends[1]]:
                raise BadFile(f"{self._path}: {name} joins buses of different vn_kv; correct one of them.")
            series_ohm = complex(line.r_ohm_per_km, line.x_ohm_per_km) * line.length_km / line.parallel
            siemens_per_km = complex(1e-6 * line.g_us_per_km, 1e-9 * radians_per_s * line.c_nf_per_km)
            shunt_siemens = siemens_per_km * line.length_km * line.parallel / 2
            rating_a = 1000 * line.max_i_ka * line.df * line.parallel or math.inf
            self._network.branches.append(
                Branch(name, (ends[0], ends[1]), series_ohm, shunt_siemens, 1.0, (rating_a, rating_a))
            )

    def _read_transformers(self) -> None:
        for name, trafo in self._each("trafo", rows.Transformer):
            buses = self._end(name, trafo.hv_bus), self._end(name, trafo.lv_bus)
            if self._in_service(name, trafo.hv_bus) & self._in_service(name, trafo.lv_bus):
                branch = transformer(
                    name,
                    buses,
                    rating_kva=1000 * trafo.sn_mva * trafo.parallel,
                    rated_kv=(trafo.vn_hv_kv, trafo.vn_lv_kv),
                    tapped_kv=trafo.tapped_kv,
                    short_circuit_pu=trafo.short_circuit_pu,
                    no_load_pu=trafo.no_load_pu,
                    allowed_share=trafo.df,
                )
                self._network.branches.append(branch)
                self._network.transformers.append(name)
            elif ends := [bus for bus in buses if bus in self._network.buses_kv]:
                self._loose_ends[name] = ends[0]

    def _read_powers(self) -> None:
        network = self._network
        for table, sign in _INJECTION_SIGNS.items():
            for name, power in self._each(table, rows.Power):
                if self._in_service(name, power.bus):
                    power_kva = 1000 * sign * power.scaling * complex(power.p_mw, power.q_mvar)
                    network.inject(name, str(power.bus), power_kva, feeds=table != "load" or power.p_mw < 0)
        for name, shunt in self._each("shunt", rows.Shunt):
            if self._in_service(name, shunt.bus):
                rated_kv = shunt.vn_kv or network.buses_kv[str(shunt.bus)]
                siemens = shunt.step * complex(shunt.p_mw, -shunt.q_mvar) / rated_kv**2
                network.shunts_siemens.append((str(shunt.bus), siemens))

    def _left_out(self) -> Iterator[LeftOut]:
        """Of every table, so that an element which a later version adds counts as one that can feed."""
        inside = self._network.buses_kv
        for name, switch in self._each("switch", rows.Switch):
            buses = [str(switch.bus), str(switch.element)]
            if switch.et == "b" and not all(bus in inside for bus in buses):
                yield LeftOut(name, buses, feeds=False)
        for table in sorted(self._tables.keys() - {"bus", "switch"}):
            for index, cells in self._tables[table].items():
                if table not in _MODELLED and "in_service" not in cells:
                    continue
                name = f"{table} {index}"
                row = self._validate(name, rows.Terminals, cells)
                if cells.get("in_service", True) and all(bus in inside for bus in row.buses):
                    continue
                buses = [self._loose_ends.get(name, bus) if bus in inside else bus for bus in row.buses]
                only_draws = table == "shunt" or (table in _LOADS and not row.has_negative_power)
                yield LeftOut(name, buses, feeds=len(buses) == 1 and not only_draws)
