"""The `[console]` table: where the read-only page, the metrics and the health check are served."""

import re
from ipaddress import ip_address
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import Field, PlainValidator

from edge.site.section import Address, Section

_PORT = 8480
_NAME_OR_ADDRESS = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?|[0-9a-f:.]+", re.ASCII)


def _listen_address(text: Any) -> Address:
    """An address and not a name, so that nothing is looked up. Port 0 is any free one."""
    try:
        url = urlsplit(f"//{str(text).strip().removeprefix('http://').removesuffix('/')}")
        if url.path or url.query or url.fragment or "@" in url.netloc:
            raise ValueError
        host = ip_address("127.0.0.1" if url.hostname == "localhost" else url.hostname or "")
        return Address("http", str(host), _PORT if url.port is None else url.port)
    except ValueError:
        mend = f'give one of this machine\'s addresses and a port, such as "127.0.0.1:{_PORT}"'
        raise ValueError(f"is not an address to listen on; {mend}") from None


def _host_name(text: Any) -> str:
    """It may be pasted from a browser's address bar."""
    name = re.sub(r"^https?://|/$", "", text.strip().lower()) if isinstance(text, str) else ""
    if not _NAME_OR_ADDRESS.fullmatch(name):
        mend = 'give one whole name in ASCII, or an address, such as "depot.example.net"'
        raise ValueError(f"is not a host that a browser could ask for; {mend}")
    return name


class Console(Section):
    enabled: bool = True
    listen: Annotated[Address, PlainValidator(_listen_address)] = Address("http", "127.0.0.1", _PORT)
    hosts: Annotated[list[Annotated[str, PlainValidator(_host_name)]], Field(max_length=16)] = Field(
        default_factory=list
    )
