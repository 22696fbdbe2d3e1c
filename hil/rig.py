"""A plant, a broker and the unmodified daemon, wired together on free loopback ports."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edge import plane
from hil.plant import Plant
from hil.processes import Broker, Daemon
from hil.servers import serve_plant
from hil.site_file import Signers, wire_up, write_site


@dataclass
class Rig:
    site_id: str
    site_path: Path
    plant: Plant
    signers: Signers
    broker: Broker
    daemon: Daemon

    def link(self) -> plane.Link:
        """For a daemon that has been started."""
        return plane.Link(self.broker.url, self.site_id, (self.daemon.state_dir / "gateway.pub").read_text())


@contextmanager
def open_rig(
    folder: Path, site: Mapping[str, Any], plant: Plant, broker: Broker | None = None
) -> Iterator[Rig]:
    """The plant runs at once. The caller starts the broker and the daemon; both are ended on exit."""
    with ExitStack() as cleanup:
        broker, signers, site_path = broker or Broker(folder), Signers(), folder / "site.toml"
        cleanup.callback(broker.kill)
        ports = cleanup.enter_context(serve_plant(plant))
        write_site(site_path, wire_up(site, signers, broker.url, ports))
        daemon = Daemon(site_path)
        cleanup.callback(daemon.kill)
        yield Rig(site["id"], site_path, plant, signers, broker, daemon)
