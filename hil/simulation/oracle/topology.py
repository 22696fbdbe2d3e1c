"""Which buses are joined, live and isolated, by a search of the site file's network."""

from collections.abc import Collection, Iterable

from hil.simulation.messages import Fields


class Topology:
    """`closed` is always the switchgear that is closed, or for a door, locked."""

    def __init__(self, tables: Fields) -> None:
        network, self.devices = tables["network"], tables["devices"]
        self._lines = [line["buses"] for line in network["lines"].values()]
        self._switches = {name: device for name, device in self.devices.items() if "buses" in device}
        self._grid = {source["bus"] for source in network["sources"].values()}
        self.sources = self._grid | {
            each["bus"] for each in self.devices.values() if each["kind"] in ("battery", "pv")
        }
        self.plant = self.sources | {each["bus"] for each in network["loads"].values()}

    def section(self, buses: Iterable[str], closed: Collection[str]) -> set[str]:
        links = [
            *self._lines,
            *(switch["buses"] for name, switch in self._switches.items() if name in closed),
        ]
        reached = set(buses)
        while news := {bus for link in links if not reached.isdisjoint(link) for bus in link} - reached:
            reached |= news
        return reached

    def zone(self, buses: Iterable[str], closed: Collection[str]) -> set[str]:
        """An open breaker isolates nothing."""
        return self.section(
            buses, {*closed, *(name for name, each in self._switches.items() if each["kind"] == "breaker")}
        )

    def de_energised(self, closed: Collection[str], after: Collection[str]) -> set[str]:
        """Those that lose the grid, and those off it that lose their last other source."""
        return {
            bus
            for feeds in (self._grid, self.sources)
            for bus in self.section(feeds, closed) - self.section(feeds, after)
        }
