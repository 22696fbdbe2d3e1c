"""Sums readings up by interval: mean, minimum, maximum and energy."""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from edge.daemon.clock import Clock
from edge.daemon.recorder import Recorder
from edge.daemon.reports.samples import Samples
from edge.site.site import Site
from edge.store import outbox
from edge.store.intervals import DECIMALS, ENERGY_DECIMALS
from edge.store.writer import Writer

_HOURS_PER_S = 1 / 3600


class _Interval:
    def __init__(self, size: int, from_ms: int) -> None:
        self.from_ms = self.to_ms = from_ms
        self.clock_trusted = True
        self.lows, self.highs = np.full(size, np.nan), np.full(size, np.nan)
        self.spans_s, self.sums, self.positive_sums = np.zeros((3, size))

    def add(self, samples: Samples) -> None:
        np.fmin(self.lows, samples.values, out=self.lows)
        np.fmax(self.highs, samples.values, out=self.highs)
        is_known = ~np.isnan(samples.values)
        areas = np.where(is_known, samples.values * samples.elapsed_s, 0.0)
        self.spans_s += is_known * samples.elapsed_s
        self.sums += areas
        self.positive_sums += np.maximum(areas, 0.0)

    def by_device(self, samples: Samples) -> dict[str, dict[str, object]]:
        devices: dict[str, dict[str, object]] = defaultdict(dict)
        columns = np.array([self.sums, self.positive_sums, self.lows, self.highs, self.spans_s]).T.tolist()
        for (name, point), (area, positive, low, high, span_s) in zip(samples.series, columns, strict=True):
            if round(span_s, DECIMALS):
                devices[name][point] = [round(each, DECIMALS) for each in (area / span_s, low, high, span_s)]
                if point == "p_kw":
                    devices[name]["export_kwh"] = round(positive * _HOURS_PER_S, ENERGY_DECIMALS)
                    devices[name]["import_kwh"] = round((positive - area) * _HOURS_PER_S, ENERGY_DECIMALS)
        return devices


class Telemetry:
    """Intervals end on multiples of their length, or early, where the clock steps or the daemon ends."""

    def __init__(
        self,
        site: Site,
        samples: Samples,
        room: Callable[[], Mapping[str, object]],
        writer: Writer,
        recorder: Recorder,
        clock: Clock,
    ) -> None:
        self._length_ms, self._grid_meter = 1000 * site.sync.interval_s, site.grid and site.grid.meter
        self._samples, self._room = samples, room
        self._writer, self._recorder, self._clock = writer, recorder, clock
        self._open: _Interval | None = None
        self._dropped = 0

    def follow(self) -> None:
        """After the samples have been taken."""
        stamp_ms, elapsed_ms = self._clock.stamp_ms(), round(1000 * self._samples.elapsed_s)
        if self._open and abs(stamp_ms - elapsed_ms - self._open.to_ms) > self._length_ms:
            self.close()
        interval = self._open = self._open or _Interval(len(self._samples.series), stamp_ms - elapsed_ms)
        interval.add(self._samples)
        interval.to_ms = stamp_ms
        interval.clock_trusted &= self._clock.source is not None
        if stamp_ms // self._length_ms != interval.from_ms // self._length_ms:
            self.close()
            self._open = _Interval(len(self._samples.series), stamp_ms)

    def close(self) -> None:
        """Its commit takes along all that could wait."""
        interval, self._open = self._open, None
        self._recorder.flush()
        if interval is None or interval.to_ms == interval.from_ms:
            return
        fields = {
            "from_ms": interval.from_ms,
            "to_ms": interval.to_ms,
            "clock_trusted": interval.clock_trusted,
        }
        figures = {"grid_meter": self._grid_meter, "devices": interval.by_device(self._samples)}
        statements = outbox.save_interval({**fields, **figures, "room": self._room()})
        count, entries = self._dropped, []
        if count:
            statements += outbox.save_dropped("telemetry", count)
            entries.append(self._recorder.entry("dropped", stream="telemetry", count=count))
        self._dropped = 0 if self._writer.offer(statements, *entries) else count + 1
