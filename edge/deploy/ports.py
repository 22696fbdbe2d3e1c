"""Examines the addresses in a site file, and no others. It connects and listens, but sends no request."""

import os
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from edge.deploy.findings import Finding
from edge.site.bus import SerialAddress
from edge.site.reading import BadFile
from edge.site.section import Address
from edge.site.site import Site
from edge.uplink.tls import client_context

_TIMEOUT_S = 3.0
_AT_ONCE = 32


def examine_ports(site: Site) -> Iterator[Finding]:
    """With no daemon running."""
    yield _finding(f"The broker, {site.mqtt.url},", _try_broker(site))
    names_by_url = defaultdict(list)
    for name, device in site.devices.items():
        names_by_url[device.url].append(name)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for (url, names), problem in zip(names_by_url.items(), pool.map(_try_bus, names_by_url), strict=True):
            yield _finding(f"{', '.join(names)} at {url}", problem)
    listeners = {"The console": site.console.enabled and site.console.listen}
    listeners["The outstation"] = site.dispatch.listen if site.dispatch else False
    for what, address in listeners.items():
        if isinstance(address, Address):
            yield _finding(f"{what}'s port, {address},", _try_listening(address))


def ports_as_seen_by(status: Mapping[str, Any]) -> Iterator[Finding]:
    """A running daemon is asked, since many devices take only one connection."""
    link = status["link"]
    yield _finding("The broker", None if link["connected"] else link["error"] or "not connected")
    for name, device in (status["meters"] | status["devices"] | status["switchgear"]).items():
        yield _finding(name, device["read_error"])
    for what, key in (("The console's port", "console"), ("The outstation's port", "dispatch")):
        if listener := status.get(key):
            yield _finding(what, listener["error"])


def _finding(what: str, problem: str | None) -> Finding:
    if problem:
        return Finding("ports", "failed", f"{what} cannot be used: {problem.rstrip('.')}.")
    return Finding("ports", "ok", f"{what} can be used.")


def _try_broker(site: Site) -> str | None:
    url = site.mqtt.url
    try:
        with socket.create_connection((url.host, url.port), _TIMEOUT_S) as connection:
            if site.mqtt.tls_files:
                client_context(*site.mqtt.tls_files).wrap_socket(connection, server_hostname=url.host).close()
    except (OSError, BadFile, UnicodeError) as error:
        return str(error)
    return None


def _try_bus(url: Address | SerialAddress) -> str | None:
    if isinstance(url, SerialAddress):
        if not Path(url.path).exists():
            return "there is no such port"
        return None if os.access(url.path, os.R_OK | os.W_OK) else "add this user to the port's group"
    try:
        socket.create_connection((url.host, url.port), _TIMEOUT_S).close()
    except (OSError, UnicodeError) as error:
        return str(error)
    return None


def _try_listening(address: Address) -> str | None:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        socket.create_server((address.host, address.port), family=family).close()
    except OSError as error:
        return os.strerror(error.errno or 0)
    return None
