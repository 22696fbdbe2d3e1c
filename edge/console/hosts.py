"""Which Host headers are answered. Any other may be a page elsewhere, whose name now resolves to us."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address

_HOST_AND_PORT = re.compile(r"(?:\[(?P<bracketed>[0-9a-f:.]+)\]|(?P<plain>[\w.-]+))(?::\d*)?", re.ASCII)

Host = str | IPv4Address | IPv6Address


def is_ours(header: str, arrived_on: str, listed: Iterable[str]) -> bool:
    """The port is not checked, since a tunnel or a container changes it."""
    host = _named_in(header)
    if host is None:
        return False
    if not isinstance(host, str) and host.is_loopback:
        return True
    return host in {"localhost", _host(arrived_on), *(_named_in(each) or _host(each) for each in listed)}


def _named_in(header: str) -> Host | None:
    match = _HOST_AND_PORT.fullmatch(header.strip().lower())
    return _host(match["bracketed"] or match["plain"]) if match else None


def _host(text: str) -> Host:
    """One form for each way to spell it."""
    try:
        address = ip_address(text.partition("%")[0])
    except ValueError:
        return text.removesuffix(".")
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
