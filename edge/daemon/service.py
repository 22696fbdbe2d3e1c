"""What the daemon tells systemd. Without NOTIFY_SOCKET it does nothing, and it never waits."""

import socket
import time
from collections.abc import Mapping
from contextlib import suppress

from edge.site.site import Site

_FEEDS_A_TIMEOUT = 4
_CLOSING_S = 10.0


def longest_stop_s(site: Site) -> float:
    """A change of restriction starts a curve anew, once. Then come the last writes, and handing back."""
    return 2 * (site.longest_curve_s + site.cycle_s + site.longest_timeout_s) + _CLOSING_S


class ServiceManager:
    def __init__(self, site: Site, environment: Mapping[str, str]) -> None:
        self._site = site
        address = environment.get("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        self._watchdog_s = int(environment.get("WATCHDOG_USEC", "0")) / 1e6
        self._feed_at_s = 0.0

    def ready(self) -> None:
        self._tell("READY=1", *self._watchdog_of(self._watchdog_s))

    def feed(self) -> None:
        """Only the cycle calls this, so a process that lives but does not control is killed."""
        if self._watchdog_s and (now_s := time.monotonic()) >= self._feed_at_s:
            self._feed_at_s = now_s + self._watchdog_s / _FEEDS_A_TIMEOUT
            self._tell("WATCHDOG=1")

    def finishing(self) -> None:
        """Before a restart, the last writes may wait for a dead device, with no cycle."""
        self._tell(*self._watchdog_of(self._watchdog_s + self._site.longest_timeout_s))

    def restarting(self) -> None:
        """The guard watches instead, until the successor is ready."""
        self._tell(*self._watchdog_of(self._watchdog_s + self._site.restart_hold_s))

    def stopping(self) -> None:
        self._tell("STOPPING=1", f"EXTEND_TIMEOUT_USEC={round(1e6 * longest_stop_s(self._site))}")

    def _watchdog_of(self, timeout_s: float) -> list[str]:
        return [f"WATCHDOG_USEC={round(1e6 * timeout_s)}"] if self._watchdog_s else []

    def _tell(self, *lines: str) -> None:
        if self._address and lines:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto("\n".join(lines).encode(), socket.MSG_DONTWAIT, self._address)
