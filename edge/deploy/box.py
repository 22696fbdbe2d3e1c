"""Examines what a gateway rests on: its build, its clock, its disk and its certificates."""

import os
import shutil
import ssl
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from edge.control import built
from edge.daemon.clock import kernel_clock_is_synchronised, wall_ms
from edge.deploy.findings import Finding
from edge.site.reading import BadFile
from edge.site.site import Site
from edge.store import latches, trust
from edge.store.database import StoreError
from edge.uplink.tls import check_tls_files

_CLOCK_SKEW_S = 30
_SYNCS, _SLOW_SYNC_S = 5, 0.5
_LEAST_FREE_BYTES = 4 * 2**20
_VOLATILE = {"tmpfs", "ramfs"}
_SOON_DAYS = 30


def examine_kernel(site: Site, in_daemon: str | None) -> Finding:
    if not (path := built.find(site.network is not None)):
        return Finding(
            "kernel", "warning", "No build fits this code, so Numba is loaded; run `edge compile`."
        )
    try:
        built.load(path)
    except OSError as error:
        return Finding("kernel", "warning", f"The build cannot be loaded, so Numba is: {error}.")
    if in_daemon == "jit":
        return Finding("kernel", "warning", "The daemon has loaded Numba, not the build; run `edge restart`.")
    return Finding("kernel", "ok", f"Built ahead of time: {path.name}.")


def examine_clock(site: Site) -> Finding:
    try:
        floor_ms = trust.load_time(site.state_dir).floor_ms if latches.exist(site.state_dir) else 0
    except (StoreError, OSError) as error:
        return Finding("clock", "failed", str(error))
    if (behind_s := (floor_ms - wall_ms()) / 1000) > _CLOCK_SKEW_S:
        complaint = f"It is {behind_s:.0f} s behind a time that this gateway has seen"
        return Finding("clock", "failed", f"{complaint}; set it, or have the root keys reset the time.")
    if site.clock.has_rtc and not any(Path("/sys/class/rtc").glob("rtc*")):
        complaint = "Linux knows no hardware clock, so the time may be wrong after a boot"
        return Finding("clock", "warning", f"{complaint}; set has_rtc = false in [clock].")
    if not kernel_clock_is_synchronised():
        return Finding("clock", "warning", "NTP has not set it; run an NTP client, such as chrony.")
    return Finding("clock", "ok", "NTP keeps it.")


def examine_disk(site: Site) -> Finding:
    """It makes no state folder, which could then belong to the wrong user."""
    folder = next(each for each in (site.state_dir, *site.state_dir.parents) if os.path.lexists(each))
    try:
        free_bytes, sync_s = shutil.disk_usage(folder).free, _slowest_sync_s(folder)
        used_bytes = sum(each.stat().st_size for each in site.state_dir.rglob("*") if each.is_file())
    except OSError as error:
        return Finding("disk", "failed", f"{folder} cannot be written ({error.strerror}).")
    facts = f"{folder} has {free_bytes / 1e6:.0f} MB free, and a commit takes up to {1000 * sync_s:.0f} ms"
    if free_bytes < _LEAST_FREE_BYTES:
        return Finding("disk", "failed", f"{facts}; make room.")
    if _file_system_of(folder) in _VOLATILE:
        complaint = "is in memory, so a power cut would lose revocations and the stop"
        return Finding("disk", "failed", f"{folder} {complaint}; move state_dir to a disk.")
    if free_bytes + used_bytes < site.store.max_mb * 1e6:
        return Finding("disk", "warning", f"{facts}. It fills before the cap; lower max_mb in [store].")
    if sync_s > _SLOW_SYNC_S:
        return Finding("disk", "warning", f"{facts}. Each order and switching step waits for that.")
    return Finding("disk", "ok", f"{facts}.")


def _slowest_sync_s(folder: Path) -> float:
    slowest_s = 0.0
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        for _ in range(_SYNCS):
            started_s = time.monotonic()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            slowest_s = max(slowest_s, time.monotonic() - started_s)
    return slowest_s


def _file_system_of(folder: Path) -> str | None:
    device = folder.stat().st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    number = f"{os.major(device)}:{os.minor(device)}"
    return next((fields[fields.index("-") + 1] for fields in mounts if fields[2] == number), None)


def examine_certificates(site: Site) -> Iterator[Finding]:
    if not site.mqtt.tls_files:
        if site.mqtt.allow_plaintext:
            yield Finding("certificates", "warning", "The broker is reached without TLS; use mqtts://.")
        else:
            yield Finding("certificates", "ok", "None are needed for a broker on this machine.")
        return
    try:
        check_tls_files(site.mqtt)
    except BadFile as error:
        yield Finding("certificates", "failed", str(error))
        return
    ca_file, cert_file, key_file = site.mqtt.tls_files
    yield from map(_examine_dates, (ca_file, cert_file))
    if key_file.stat().st_mode & 0o007:
        yield Finding("certificates", "warning", f"Any user may read {key_file}; run chmod o= on it.")


def _examine_dates(path: Path) -> Finding:
    """Of its first certificate. The standard library has no public way to read one."""
    fields = ssl._ssl._test_decode_cert(str(path))  # type: ignore[attr-defined]
    from_s, to_s = (ssl.cert_time_to_seconds(fields[key]) for key in ("notBefore", "notAfter"))
    first, last = (f"{datetime.fromtimestamp(each, UTC):%Y-%m-%d}" for each in (from_s, to_s))
    if not from_s <= time.time() <= to_s:
        return Finding("certificates", "failed", f"{path} is valid from {first} to {last}, and so not now.")
    is_soon = to_s - time.time() < _SOON_DAYS * 86_400
    return Finding("certificates", "warning" if is_soon else "ok", f"{path} expires on {last}.")
