"""The gateway's real parts on its real state folder, with no link, in virtual time that ends before now."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

from edge.control.checker import Checker
from edge.daemon.clock import Clock
from edge.daemon.host import Host
from edge.daemon.parts import Disk, Parts
from edge.site.site import load_site
from tests.wire.messages import HOUR_MS
from tests.wire.sender import PATIENCE_S


def settle(writer):
    """Lets the disk catch up, as it would have long since in real time."""
    before = None
    while before != (before := (writer.used_bytes, writer.queues)) or writer._is_trimming:
        assert writer.attempt().result(PATIENCE_S)


class Offline:
    """Devices do as they are told. `readings` has what each of them, and the meter, showed in each cycle."""

    def __init__(self, site_path, hours_ago, random):
        self.site, self.readings, self._random = load_site(site_path), [], random
        self.site.state_dir.mkdir(exist_ok=True)
        self.now_ms = self.start_ms = (time.time_ns() // 10**6 // HOUR_MS - hours_ago) * HOUR_MS
        self._lead_ms = self.now_ms - time.monotonic_ns() // 10**6
        self._powers_kw = dict.fromkeys(self.site.devices, 0.0)
        self._drivers = {
            name: SimpleNamespace(
                values=dict.fromkeys(device.profile.points),
                is_asleep=False,
                read_error=None,
                write_error=None,
            )
            for name, device in self.site.devices.items()
        }

    def monotonic_s(self):
        return (self.now_ms - self._lead_ms) / 1000

    @contextmanager
    def running(self):
        """Within an event loop. One run of the daemon."""
        clock = Clock(True, lambda: self.now_ms * 10**6, lambda: (self.now_ms - self._lead_ms) * 10**6)
        field = SimpleNamespace(drivers=self._drivers, observes=False, memory={}, write=self._write)
        disk = Disk(self.site, clock, Host())
        try:
            self.parts = Parts(self.site, Checker(self.site), field, disk, clock, Host())
            self.parts.begin(bytes(32))
            self.cycle(0)
            yield self.parts
            self.parts.close_books()
            settle(disk.writer)
        finally:
            disk.close()

    def cycle(self, elapsed_ms):
        self.now_ms += elapsed_ms
        shown_kw = {name: p_kw + self._random.uniform(-0.5, 0.5) for name, p_kw in self._powers_kw.items()}
        shown_kw["meter"] = sum(shown_kw.values()) - self._random.uniform(0, 40)
        self.readings.append((self.now_ms, elapsed_ms, shown_kw))
        for name, driver in self._drivers.items():
            driver.values = {point: 0.0 for point in driver.values if point in ("q_kvar", "soc_pct")}
            driver.values |= {"p_kw": shown_kw[name]} | ({} if name == "meter" else {"soc_pct": 50.0})
            driver.read_at_s = self.monotonic_s()
        now_ms = self.parts.prepare_cycle()
        self.parts.loop.decide(now_ms, stopped=False)
        self.parts.keep_books(now_ms)

    def _write(self, commands):
        for name, command in commands.items():
            if self._powers_kw[name] != command.p_kw:
                self._powers_kw[name] = command.p_kw
                self.parts.recorder.note_write(name, self.parts.loop.outcomes[name])

    def pile_up(self, count):
        """Records that compress as badly as real ones, which are mostly digests."""
        for _ in range(count):
            self.parts.recorder.record("refusal", subject=self._random.randbytes(32), reason="malformed")
