"""What a benchmark needs of its daemon. Without it there are no figures, so each raises a RigError."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from edge import plane
from edge.protocol import topics
from edge.site.section import Address
from edge.uplink.mqtt import MqttConnection
from hil.processes import Broker, Daemon, RigError, wait_for


def status_of(daemon: Daemon) -> dict[str, Any]:
    if not (status := daemon.status()):
        raise RigError(f"The daemon stopped answering: {daemon.last_words()}")
    return status


def put_in_force(link: plane.Link, order: bytes) -> None:
    try:
        receipt = link.send_order(order)
    except TimeoutError as error:
        raise RigError(str(error)) from error
    if receipt.reason:
        raise RigError(f"The daemon refused the benchmark's plan: {receipt.detail}")


@contextmanager
def listening(broker: Broker, site_id: str, hear: Callable[[str, bytes], None]) -> Iterator[None]:
    """Another thread calls `hear` with the name and payload of all that the daemon publishes."""
    listener = MqttConnection(
        Address("mqtt", "127.0.0.1", broker.port),
        None,
        "",
        [topics.up(site_id, "+")],
        lambda topic, payload: hear(topic.rpartition("/")[2], payload),
    )
    listener.start()
    try:
        wait_for(listener.subscribed.is_set, "the benchmark to reach its broker")
        yield
    finally:
        listener.stop()
